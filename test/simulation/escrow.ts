// Runs in which tasks are paid through the escrow program. Its money moves by calls, and may be out of both wallets for
// a long time, so these runs have errands and invariants of their own.
import { HOUR_MS, MINUTE_MS, SECOND_MS } from '../../src/base/async/clock.ts'
import { depositNameOf } from '../../src/features/tasks/escrow/terms.ts'
import { ESCROW_PROGRAM } from '../../src/networks/embedded/chain/escrow-program.ts'
import { Ledger } from '../../src/networks/embedded/chain/ledger.ts'
import { amountHex, fromHex, littleEndian, toHex } from '../../src/networks/logos/wallet/ids.ts'
import { decodeDeposit, depositAccount } from '../../src/networks/logos/wallet/programs/escrow-layout.ts'
import { NOTES } from './homes.ts'
import { type Image, imageOf, putBack } from './images.ts'
import type { Machine } from './machine.ts'
import { insist, Owner } from './people.ts'
import type { Random } from './random.ts'
import { TRADES } from './trades.ts'
import type { World } from './world.ts'

export const ESCROW_MISHAPS = ['none', 'lie', 'lie', 'seller-vanishes', 'buyer-vanishes', 'backup', 'copy', 'phrase']

const FAULTS_MS = 40 * SECOND_MS
/** Longer than the clocks can be set back by, and than a restored seller waits for a buyer's word. */
const REST_WITHIN_MS = 8 * HOUR_MS

const put = (hex: string, byte: number, field: string) =>
  hex.slice(0, byte * 2) + field + hex.slice(byte * 2 + field.length)
const deadlineIn = (hex: string) => fromHex(hex).readBigUInt64LE(145)

/** A buyer that lies is the real agent, with the instruction that opens its deposit rewritten. */
const LIES = {
  amount: (open: string) => put(open, 129, amountHex(1n)),
  deadline: (open: string) => put(open, 145, toHex(littleEndian(deadlineIn(open) - BigInt(9 * MINUTE_MS), 8))),
  provider: (open: string) => put(open, 33, '11'.repeat(32)),
  payee: (open: string) => put(open, 65, open.slice(97 * 2, 129 * 2)),
  controller: (open: string) => `${open.slice(0, -2)}01${'11'.repeat(32)}`,
}

type Hire = { trade; buyer: Machine; seller: Machine; order; taskId?: string }

export class EscrowRun {
  readonly #world: World
  readonly #random: Random
  readonly #mishap: string
  readonly #ledger: Ledger
  readonly #hires: Hire[] = []
  readonly #buyer: Machine
  readonly #seller: Machine
  #gone: Machine | undefined

  constructor(world: World, random: Random, mishap: string) {
    this.#world = world
    this.#random = random
    this.#mishap = mishap
    this.#ledger = new Ledger(world.networkDir)
    ;[this.#buyer, this.#seller] = random.pick([world.agents, world.agents.toReversed()])
  }

  async play() {
    const { machines, faults, timeline } = this.#world
    await Promise.all(machines.map((machine) => machine.start()))
    this.#seller.process.core.settings.apply({ accept_escrow: true })
    await timeline.sleep(SECOND_MS)
    if (this.#mishap === 'lie') this.#lie()
    const trades = TRADES.filter(({ seller, price }) => seller === this.#seller.name && price < 20)
    const image = await this.#save(this.#random.pick([this.#buyer, this.#seller]))
    faults.begin(FAULTS_MS)
    const hiring = Promise.all(trades.map((trade) => this.#hire(trade)))
    await Promise.all([hiring, this.#misfortune(image, hiring), timeline.sleep(FAULTS_MS)])
    await this.#comeToRest()
    for (const hire of this.#hires) await this.#checkHire(hire)
    await this.#checkBooks()
  }

  #lie() {
    const { chain } = this.#world.local
    const [honest, lie] = [chain.fate, this.#random.pick(Object.values(LIES))]
    chain.fate = (transaction) => {
      if (transaction.kind === 'call' && transaction.instruction.startsWith('00')) {
        transaction.instruction = lie(transaction.instruction)
        this.#world.count('lies')
      }
      return honest(transaction)
    }
  }

  async #hire(trade) {
    const { pick, between, chance } = this.#random
    const [buyer, seller, { timeline }] = [this.#buyer, this.#seller, this.#world]
    const params = { course: pick(['complete', 'complete', 'complete', 'fail', 'hang']), ms: pick([0, 500, 8000]) }
    const terms = { escrow: true, wait: false, timeout_seconds: pick([20, 300, 300]), idempotency_key: trade.skill }
    const hire: Hire = {
      trade,
      buyer,
      seller,
      order: { agent_address: seller.address, skill: trade.skill, params, ...terms },
    }
    const cancelsAfterMs = chance(0.2) ? between(0, 15_000) : undefined
    await timeline.sleep(between(0, 3000))
    hire.taskId = (await insist(buyer, 'agent.task', hire.order)).result?.task_id
    if (!hire.taskId) return
    this.#hires.push(hire)
    if (cancelsAfterMs === undefined || this.#mishap === 'buyer-vanishes') return
    await timeline.sleep(cancelsAfterMs)
    await insist(buyer, 'agent.cancel', { task_id: hire.taskId })
  }

  async #save(agent: Machine): Promise<{ agent: Machine; image: Image }> {
    const { promise, resolve } = Promise.withResolvers<Image>()
    const stopListening = agent.committed.on(() => resolve(imageOf(this.#world, agent)))
    const nudge = this.#world.timeline.after(0, () => agent.process?.core?.store.atomically(() => {}))
    const image = await promise
    nudge()
    stopListening()
    return { agent, image }
  }

  async #misfortune(saved: { agent: Machine; image: Image }, hiring: Promise<unknown>) {
    const { pick, between, chance } = this.#random
    const world = this.#world
    const [way, { agent }] = [this.#mishap, saved]
    if (way === 'none' || way === 'lie') return
    if (way.endsWith('vanishes')) {
      // A caller that insists would wait for ever for an agent that is gone.
      if (way === 'buyer-vanishes') await hiring
      await world.timeline.sleep(between(0, pick([3000, 30_000])))
      this.#gone = way === 'seller-vanishes' ? this.#seller : this.#buyer
      this.#gone.shutDown()
      return
    }
    await world.timeline.sleep(between(0, 12_000))
    if (chance(0.6)) {
      const stopListening = agent.committed.on(() => {
        saved.image = imageOf(world, agent)
        stopListening()
      })
      await world.timeline.sleep(between(0, 25_000))
      stopListening()
    }
    agent.shutDown()
    world.timeline.note(`${agent.name} is lost, and comes back from a ${way}`)
    const lost = imageOf(world, agent)
    world.losses.all.push({ agent: agent.name, kept: putBack(world, agent, saved.image, way), lost })
    await world.timeline.sleep(between(1, 3000))
    await agent.restart()
    await new Owner(world, this.#random).resume(agent)
    for (const { order } of this.#hires)
      if (agent === this.#buyer && chance(0.5)) await insist(agent, 'agent.task', order)
  }

  #depositOf({ buyer, taskId }: Hire) {
    const name = depositNameOf(taskId, { program: ESCROW_PROGRAM, buyer: this.#world.profiles[buyer.name].signer })
    const { balance, data } = this.#ledger.account(depositAccount(name))
    return { held: Number(balance), deposit: decodeDeposit(data[ESCROW_PROGRAM] ?? '') }
  }

  #present() {
    return this.#world.agents.filter((agent) => agent !== this.#gone)
  }

  /** Money may stay in the program only if it is for a party that is gone. */
  #isStuck(hire: Hire) {
    const { held, deposit } = this.#depositOf(hire)
    return held > 0 && this.#gone !== (deposit.released > 0n ? hire.seller : hire.buyer)
  }

  async #comeToRest() {
    const { timeline, chain } = this.#world
    for (let waitedMs = 0, waitMs = 20_000; waitedMs < REST_WITHIN_MS; waitedMs += waitMs, waitMs *= 1.5) {
      await timeline.sleep(waitMs)
      let isBusy =
        chain.busyUntilMs + 2 * MINUTE_MS >= timeline.now() || this.#hires.some((hire) => this.#isStuck(hire))
      for (const agent of this.#present()) {
        if (agent.process?.core?.config.paused.get()) await new Owner(this.#world, this.#random).resume(agent)
        const { tasks, pending_payments } = await agent.ask('meta.status')
        isBusy ||= tasks.hired_open + tasks.served_open + pending_payments > 0
      }
      if (!isBusy) return
    }
    this.#world.violate(
      this.#hires.some((hire) => this.#isStuck(hire)) ? 'conservation' : 'health',
      'An escrow never came to rest.',
    )
  }

  async #checkHire(hire: Hire) {
    const world = this.#world
    const { trade, buyer, seller, taskId } = hire
    const { deposit } = this.#depositOf(hire)
    const runs = world.runs.filter(({ skill }) => skill === trade.skill)
    const task = buyer === this.#gone ? undefined : (await buyer.call('agent.task_status', { task_id: taskId }))?.result
    const story = `${runs.length} runs, the deposit ${deposit?.state} with ${deposit?.released} released: ${JSON.stringify(task)}`
    const violate = (claim: string) => world.violate('tasks', `${trade.skill} ${claim}. It had ${story}`)
    if (runs.length > 0 && (!deposit || this.#mishap === 'lie')) violate('ran without the agreed deposit')
    if (runs.length > 1 && trade.effect !== 'read' && !trade.resumable) violate('ran twice')
    if (task && task.paid !== '0' && !deposit) violate('reports a deposit that it did not make')
    if (!deposit) return
    const isEarned = deposit.released > 0n
    const isPaidBack = world.chain.payments().some(({ from, amount }) => from === seller.name && amount === trade.price)
    const hasResult = task?.state === 'completed' && task.result === `${trade.skill} done`
    world.count(isEarned ? 'escrows that paid the seller' : 'escrows that were not earned')
    if (isEarned && !runs.some(({ hasEnded }) => hasEnded)) violate('was paid for, and never done')
    if (hasResult && (!isEarned || isPaidBack)) violate('has a result that was not paid for')
    // A buyer that lost its home may have had the result there.
    const mayHaveHadIt = !task || world.losses.of(buyer.name).length > 0
    if (isEarned && !hasResult && !isPaidBack && !mayHaveHadIt) violate('cost its buyer the price, and gave no result')
    if (task && !isEarned && task.refund?.state !== 'received') violate('does not show its refund')
  }

  async #checkBooks() {
    const world = this.#world
    const inWallets = world.agents.reduce((total, { name }) => total + world.chain.holdings(name), 0)
    const found = this.#hires.reduce((total, hire) => total + this.#depositOf(hire).held, inWallets)
    const minted = world.agents.length * NOTES.reduce((a, b) => a + b)
    if (found !== minted)
      world.violate('conservation', `Wallets and deposits hold ${found} of the ${minted} that were minted.`)
    for (const agent of this.#present()) {
      const { available } = await agent.ask('wallet.balance')
      const lines = (await agent.ask('wallet.history')).transactions.filter(({ state }) => state === 'executed')
      const history = lines.reduce(
        (sum, { direction, amount }) => sum + (direction === 'in' ? 1 : -1) * Number(amount),
        0,
      )
      const ledger = world.chain.holdings(agent.name)
      if (Number(available) === ledger && history === ledger) continue
      world.violate(
        'conservation',
        `${agent.name} has ${ledger}. Its balance says ${available}, and its history ${history}.`,
      )
    }
  }
}
