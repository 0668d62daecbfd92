import { SECOND_MS } from '../../src/base/async/clock.ts'
import { setUpAgent } from './homes.ts'
import { type Image, imageOf, putBack, type Way } from './images.ts'
import type { Machine } from './machine.ts'
import { Owner } from './people.ts'
import type { Random } from './random.ts'
import type { Spend } from './spends.ts'
import { RIVAL, tradesOf } from './trades.ts'
import type { Workload } from './workload.ts'
import type { World } from './world.ts'

/** Long enough for a few payments and messages, one after another. */
const SETTLE_MS = 40 * SECOND_MS

/** The steps of which stories are made. The seed chooses who buys, the pace of chain and network, and how a home comes back. */
export class Stage {
  readonly world: World
  readonly random: Random
  readonly buyer: Machine
  readonly seller: Machine
  /** Its skill must never run twice. */
  readonly trade
  readonly #spends: Spend[]
  readonly #messages: object[]
  readonly owner: Owner

  constructor(world: World, { spends, messages }: Workload, random: Random) {
    this.world = world
    this.random = random
    ;[this.buyer, this.seller] = random.pick([world.agents, world.agents.toReversed()])
    this.trade = tradesOf(this.seller.name).find(({ skill }) => skill.endsWith('-writes'))
    this.#spends = spends
    this.#messages = messages
    this.owner = new Owner(world, random)
  }

  async play(story: (stage: Stage) => Promise<void>) {
    const { pick } = this.random
    const { chain, delivery } = this.world.local
    chain.proofMs = pick([0, 300, 3000])
    chain.blockMs = pick([0, 200, 1000])
    delivery.faults = { repeat: pick([0, 0.3]), reorder: pick([0, 0.5]), delayMs: pick([0, 20, 400]) }
    this.world.count('stories')
    await story(this)
    delivery.faults = {}
  }

  settle() {
    return this.world.timeline.sleep(SETTLE_MS)
  }

  /** Puts a payment on the people's record. */
  expect(from: Machine, to: Machine, amount: number, more = {}): Spend {
    const spend = { from: from.name, to: to.name, amount, askedAtMs: this.world.timeline.now(), times: 1, ...more }
    this.#spends.push(spend)
    return spend
  }

  /** A shielded payment. */
  async send(from: Machine, to: Machine, amount: number) {
    const { npk, vpk } = this.world.profiles[to.name]
    const spend = this.expect(from, to, amount, { isPublic: false })
    spend.reply = await from.call('wallet.send', { amount, recipient: `${npk}:${vpk}` })
    await this.settle()
  }

  /** Sends a message to an address or a group. `readers` says who must get it, and who must not. */
  async write(from: Machine, recipient: string, readers: { to: Machine[]; toGroup?: true; hiddenFrom?: Machine }) {
    const text = `message ${this.#messages.length}.`
    await from.ask('messaging.send', { recipient, message: text })
    const sentAtMs = this.world.timeline.now()
    this.#messages.push({ from, ...readers, label: text, text, sentAtMs, acknowledged: true })
    await this.settle()
  }

  /** Every task is ordered under the same key. Resolves once the work has gone as far as it will. */
  async hire(course: string, seller = this.seller): Promise<Spend> {
    const trade = this.tradeOf(seller)
    const { skill, price } = trade
    const spend = this.expect(this.buyer, seller, price, { trade, course, key: skill })
    const order = { agent_address: seller.address, skill, params: { course, ms: 0 }, idempotency_key: skill }
    spend.reply = await this.buyer.call('agent.task', { ...order, timeout_seconds: 7200, wait: false })
    spend.taskId = spend.reply.result?.task_id
    await this.settle()
    return spend
  }

  tradeOf({ name }: Machine) {
    return tradesOf(name).find(({ skill }) => skill === this.trade.skill)
  }

  /** Starts a second seller of the skill, and lets the buyer find both. */
  async addRival(): Promise<Machine> {
    const rival = this.world.addAgent(RIVAL)
    await setUpAgent(this.world, rival)
    await this.settle()
    await this.buyer.ask('agent.discover')
    return rival
  }

  async save(agent: Machine): Promise<Image> {
    const { promise, resolve } = Promise.withResolvers<Image>()
    const stopListening = agent.committed.on(() => resolve(imageOf(this.world, agent)))
    agent.process.core.store.atomically(() => {})
    await promise
    stopListening()
    this.world.timeline.note(`${agent.name} is saved`)
    return promise
  }

  async restore(
    agent: Machine,
    image: Image,
    way: Way = this.random.pick(['backup', 'copy']),
    { settles = true } = {},
  ) {
    const { world } = this
    agent.shutDown()
    const lost = imageOf(world, agent)
    world.timeline.note(`${agent.name} is lost, and comes back from a ${way}`)
    world.losses.all.push({ agent: agent.name, kept: putBack(world, agent, image, way), lost })
    await world.timeline.sleep(this.random.between(1, 3000))
    await agent.restart()
    await this.owner.resume(agent)
    if (settles) await this.settle()
  }

  /** The seller's owner knows that nothing is owed, and says so if the seller asks. */
  async denyRefund({ taskId }: Spend) {
    const pending = await this.world.owner.ask('device.pending', { agent: this.seller.address })
    const approval_id = pending.find(({ terms }) => terms.task_id === taskId)?.approval_id
    if (approval_id) await this.owner.call(this.seller, 'owner.deny', { approval_id })
  }
}
