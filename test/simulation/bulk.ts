// Runs in which one agent buys many small jobs from the other: on a tab, or in bursts whose payments and refunds
// coalesce. A sum on the ledger then names no task, so these runs have errands and invariants of their own.
import { HOUR_MS, SECOND_MS } from '../../src/base/async/clock.ts'
import { parseId } from '../../src/networks/logos/wallet/ids.ts'
import { BulkAudit } from './bulk-invariants.ts'
import { addJobs, JOB_OFFERS, type Job, jobOf } from './bulk-jobs.ts'
import { BURST_LIES, beginBulkLie, endBulkLie, TAB_LIES } from './bulk-lies.ts'
import type { Machine } from './machine.ts'
import { Mishaps } from './mishaps.ts'
import { insist, Owner } from './people.ts'
import { sitOutQuotes } from './quotes.ts'
import type { Random } from './random.ts'
import type { World } from './world.ts'

const FAULTS_MS = 40 * SECOND_MS
/** Longer than the clocks can be set back by, and than a restored seller waits for a buyer's word. */
const REST_WITHIN_MS = 12 * HOUR_MS
/** A wallet merges after a minute's rest, so it then begins just as the faults do. */
const BEFORE_MERGING_MS = 57 * SECOND_MS
/** With these, a wallet has more notes than it leaves alone. */
const SMALL_NOTES = [1, 2, 3, 4]
const PURSE = 100
const FIRST_DEPOSITS = [14, 25, 38]

export type BulkPlan = ReturnType<typeof bulkPlanOf>

/** On the later release a public transfer has a fee, and the simulation has none. */
export function bulkPlanOf({ pick, chance }: Random, release: string) {
  const bulk = pick(['tab', release === '0.4' ? 'public-tab' : 'tab', 'burst'])
  const mishap = chance(0.6) ? pick(['backup', 'backup', 'copy', 'phrase', 'twin', 'absence']) : undefined
  const lie = chance(0.3) ? pick(Object.keys(bulk === 'burst' ? BURST_LIES : TAB_LIES)) : undefined
  return { bulk, mishap, lie, merges: chance(0.25), isRationed: chance(0.05) }
}

export class BulkRun {
  /** `Mishaps` asks for the single payments of a run, and there are none. */
  readonly spends = []
  readonly #world: World
  readonly #random: Random
  readonly #plan: BulkPlan
  readonly #buyer: Machine
  readonly #seller: Machine
  readonly #jobs: Job[] = []
  readonly #deposits: { amount: number; idempotency_key: string }[] = []
  readonly #settings: object
  readonly #audit: BulkAudit

  constructor(world: World, random: Random, plan: BulkPlan) {
    this.#world = world
    this.#random = random
    this.#plan = plan
    ;[this.#buyer, this.#seller] = random.pick([world.agents, world.agents.toReversed()])
    this.#settings = {
      tab_idle_seconds: random.pick([15, 100, 100]),
      tab_budget: plan.bulk === 'tab' ? random.pick([0, 0, 30]) : 0,
      public_payments: world.hasActors || plan.bulk === 'public-tab',
    }
    const parties = { buyer: this.#buyer, seller: this.#seller }
    this.#audit = new BulkAudit(world, plan, { ...parties, jobs: this.#jobs, deposits: this.#deposits })
    const equip = world.equip.bind(world)
    world.equip = (machine, core) => {
      equip(machine, core)
      const onRun = () => world.tookOnWork.emit(random.pick(world.agents))
      if (machine.name === this.#seller.name) addJobs(core, this.#jobs, { now: world.timeline.now, onRun })
    }
  }

  async play() {
    const world = this.#world
    const { bulk, mishap, lie } = this.#plan
    await Promise.all(world.machines.map((machine) => machine.start()))
    await this.#prepare()
    if (lie) beginBulkLie(world, lie, this.#buyer, this.#seller)
    try {
      // Under the faults a deposit can take as long as they last, which would leave few tasks on a tab.
      if (bulk !== 'burst' && this.#random.chance(0.5)) await this.#deposit(this.#random.pick(FIRST_DEPOSITS))
      world.faults.begin(FAULTS_MS)
      if (bulk === 'burst') world.local.chain.proofMs ||= 1000
      const errands = bulk === 'burst' ? this.#hireInBursts() : this.#useTab()
      await Promise.all([errands, new Mishaps(world, this, this.#random).run(mishap), world.timeline.sleep(FAULTS_MS)])
      await this.#comeToRest()
      await this.#audit.check()
    } finally {
      endBulkLie()
    }
  }

  /** After a restore, the owner gives the settings again, and the buyer's callers repeat their keys. */
  async carryOn(agent: Machine) {
    this.#configure(await agent.running(), agent)
    await new Owner(this.#world, this.#random).resume(agent)
    if (agent === this.#buyer) await this.#repeatOn(agent)
    await this.#burst(this.#random.between(0, 2))
    if (agent === this.#buyer && this.#plan.bulk === 'burst') await this.#payInSpiteOfDoubt()
  }

  /** The owner approves the payments that may have been made already. Each that was must come back by itself. */
  async #payInSpiteOfDoubt() {
    const { owner, timeline } = this.#world
    const agent = this.#buyer.address
    await timeline.sleep(20 * SECOND_MS)
    owner.skewMs = this.#buyer.skewMs
    for (const { approval_id: id, terms } of (await insist(owner, 'device.pending', { agent })).result ?? []) {
      if (!terms.doubt) continue
      this.#audit.allow(Number(terms.amount))
      await insist(owner, 'device.approve', { agent, id })
    }
  }

  /** A second copy of the buyer is asked for what the first was. One of the seller just hears the same requests. */
  async spendOnBoth(agent: Machine, twin: Machine) {
    const burst = this.#burst(this.#random.between(2, 3))
    await Promise.all([burst, agent === this.#buyer && this.#repeatOn(twin)])
  }

  async tryToSpend(copy: Machine) {
    const { address } = copy.name === this.#buyer.name ? this.#seller : this.#buyer
    const reply = await copy.call('tab.open', { agent_address: address, amount: 7, wait: false })
    if (reply?.ok) this.#world.violate('copies', `A copy that stands by made a deposit: ${JSON.stringify(reply)}`)
  }

  #configure({ core }, agent: Machine) {
    core.settings.apply({ ...this.#settings, ...(agent === this.#seller && { offers: JOB_OFFERS }) })
  }

  async #prepare() {
    const { agents, timeline, local } = this.#world
    const { bulk, merges } = this.#plan
    for (const agent of agents) this.#configure(agent.process, agent)
    await timeline.sleep(SECOND_MS)
    for (const agent of bulk === 'public-tab' ? agents : []) {
      const purse = parseId((await agent.ask('wallet.address')).public_purse)
      local.chain.mint(purse, BigInt(PURSE))
      this.#audit.addFunds(PURSE)
      this.#audit.addAccount(agent, purse)
    }
    if (!merges) return
    const agent = this.#random.pick([this.#seller, ...agents])
    for (const amount of SMALL_NOTES) {
      await agent.ask('wallet.fund', { amount })
      this.#audit.addFunds(amount)
    }
    await timeline.sleep(this.#random.pick([0, BEFORE_MERGING_MS, BEFORE_MERGING_MS]))
  }

  async #useTab() {
    const { pick, between, chance } = this.#random
    const { timeline } = this.#world
    const [buyer, seller] = [this.#buyer, this.#seller]
    if (this.#deposits.length === 0) await this.#deposit(pick(FIRST_DEPOSITS))
    await this.#burst(between(2, 4))
    await timeline.sleep(between(0, 5000))
    if (chance(0.5)) await this.#deposit(pick([9, 22, 32]))
    if (chance(0.4)) await this.#hire({ ...this.#newJob(), skill: 'dear', price: 41, cost: 41 })
    const last = this.#burst(between(1, 3))
    await timeline.sleep(between(0, pick([300, 10_000])))
    const closer = pick([buyer, buyer, seller, undefined])
    const [role, { address }] = closer === buyer ? ['buyer', seller] : ['seller', buyer]
    if (closer) await insist(closer, 'tab.close', { agent_address: address, role, wait: false })
    if (closer && chance(0.2)) await this.#deposit(11).then(() => this.#burst(1))
    await last
  }

  async #hireInBursts() {
    const { pick, between } = this.#random
    await this.#burst(between(3, 5), pick([undefined, ['fail', 'fail', 'complete']]))
    await this.#world.timeline.sleep(between(0, pick([3000, 20_000])))
    await this.#burst(between(0, 3))
  }

  /** No two deposits have the same amount. */
  async #deposit(amount: number) {
    const deposit = { amount, idempotency_key: `deposit-${amount}` }
    this.#deposits.push(deposit)
    await insist(this.#buyer, 'tab.open', { agent_address: this.#seller.address, ...deposit, wait_seconds: 20 })
  }

  #burst(count: number, courses?: string[]) {
    return Promise.all(Array.from({ length: count }, () => this.#hire(this.#newJob(courses))))
  }

  #newJob(courses = ['complete', 'complete', 'complete', 'fail', 'hang']): Job {
    return jobOf(this.#jobs.length, this.#random, this.#world.timeline.now(), courses)
  }

  async #hire(job: Job) {
    const { pick, between, chance } = this.#random
    this.#jobs.push(job)
    job.taskId = (await insist(this.#buyer, 'agent.task', this.#orderOf(job))).result?.task_id
    if (!job.taskId || !chance(job.params.course === 'hang' ? 0.6 : 0.1)) return
    const canceler = pick([this.#buyer, this.#buyer, this.#seller])
    this.#world.timeline.after(between(0, 12_000), () => canceler.call('agent.cancel', { task_id: job.taskId }))
  }

  #orderOf({ skill, params, key, timeoutSeconds }: Job) {
    const terms = { idempotency_key: key, timeout_seconds: timeoutSeconds, wait: false }
    return { agent_address: this.#seller.address, skill, params, ...terms }
  }

  #repeatOn(copy: Machine) {
    const some = <Item>(items: Item[]) => items.filter(() => this.#random.chance(0.5))
    const agent_address = this.#seller.address
    return Promise.all([
      ...some(this.#deposits).map((deposit) => copy.call('tab.open', { agent_address, ...deposit, wait: false })),
      ...some(this.#jobs).map(async (job) => {
        const taskId = (await copy.call('agent.task', this.#orderOf(job)))?.result?.task_id
        job.taskId ??= taskId
      }),
    ])
  }

  /** Nobody closes a tab that is left open, or decides about a debt. */
  async #comeToRest() {
    const { timeline } = this.#world
    let open: string[]
    for (let waitedMs = 0, waitMs = 20_000; waitedMs < REST_WITHIN_MS; waitedMs += waitMs, waitMs *= 1.5) {
      await timeline.sleep(waitMs)
      open = await this.#audit.openWork()
      if (open.length === 0) return
      const waitsADay = (work: string) => work === 'change' || (work === 'quotes' && this.#world.losses.all.length > 0)
      if (open.every(waitsADay)) await sitOutQuotes(this.#world)
    }
    this.#world.violate('health', `It never came to rest: ${open.join(', ')}.`)
  }
}
