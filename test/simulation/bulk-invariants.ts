import { Ledger } from '../../src/networks/embedded/chain/ledger.ts'
import type { BulkPlan } from './bulk.ts'
import { type Job, resultOf } from './bulk-jobs.ts'
import { BULK_LIES } from './bulk-lies.ts'
import { LIMITS, NOTES, PERIOD_MS } from './homes.ts'
import type { Machine } from './machine.ts'
import { openQuotes } from './quotes.ts'
import type { World } from './world.ts'

const sum = <Item>(items: Item[], amountOf: (item: Item) => unknown) =>
  items.reduce((total, item) => total + Number(amountOf(item)), 0)
const costOf = (jobs: Job[]) => sum(jobs, ({ cost }) => cost)
const FUNDS = sum(NOTES, (note) => note)

type Trade = { buyer: Machine; seller: Machine; jobs: Job[]; deposits: { amount: number }[] }

/** Holds the ledger against the work that was really done, and against what each side says. */
export class BulkAudit {
  readonly #world: World
  readonly #plan: BulkPlan
  readonly #trade: Trade
  readonly #ledger: Ledger
  /** The purses, the accounts of public invoices and the later keys of a wallet that has grown, each with its agent. */
  readonly #accounts = new Map<string, Machine>()
  #minted = 2 * FUNDS
  #approved = 0

  constructor(world: World, plan: BulkPlan, trade: Trade) {
    const { chain } = world.local
    const { fate } = chain
    this.#world = world
    this.#plan = plan
    this.#trade = trade
    this.#ledger = new Ledger(world.networkDir)
    chain.fate = (transaction) => {
      if (transaction.kind === 'transfer') this.#watch(transaction)
      return fate(transaction)
    }
  }

  addFunds(amount: number) {
    this.#minted += amount
  }

  /** The owner has approved a payment, which may go over the period's limit. */
  allow(amount: number) {
    this.#approved += amount
    this.#world.count('payments approved in spite of a doubt')
  }

  addAccount(agent: Machine, account: string) {
    const { profiles } = this.#world
    this.#accounts.set(account, agent)
    profiles[agent.name] = { ...profiles[agent.name], [account]: account }
  }

  /** Money that goes to an account or a key which nobody is known to have is for the other agent's invoice. */
  #watch({ from, to }) {
    const { agents, profiles } = this.#world
    const ownerOf = ({ note, account }) =>
      agents.find(({ name }) => Object.values(profiles[name]).includes(note?.npk ?? account))
    if (from.note && to.note && ownerOf(from) === ownerOf(to)) this.#world.count('merges of notes')
    if (ownerOf(to)) return
    this.addAccount(
      agents.find((agent) => agent !== ownerOf(from)),
      to.account ?? to.note.npk,
    )
    if (to.account) this.#world.count('public deposits and rests')
  }

  async openWork(): Promise<string[]> {
    const { agents, chain, timeline, losses } = this.#world
    const { buyer, seller } = this.#trade
    const open = { 'transactions on their way': chain.busyUntilMs >= timeline.now() }
    // Like a quote, change waits for a day if its buyer has forgotten the task, or denies that it has the result.
    const mayWithholdWord = losses.of(buyer.name).length > 0 || BULK_LIES[this.#plan.lie]?.by === 'buyer'
    const changes = mayWithholdWord ? (await tasksOf(seller, 'served')).filter(holdsChange).length : 0
    for (const agent of agents) {
      const { tasks, pending_payments } = await agent.ask('meta.status')
      const quotes = tasks.served_open > 0 ? await openQuotes(agent) : 0
      open[`payments of ${agent.name}`] = pending_payments > 0
      open[`tasks of ${agent.name}`] = tasks.hired_open + tasks.served_open > quotes + (agent === seller ? changes : 0)
      open.quotes ||= quotes > 0
    }
    open.change = changes > 0
    const busy = () => Object.keys(open).filter((name) => open[name])
    if (busy().length > 0) return busy()
    const given = await tabsOf(seller, 'seller')
    const isInDoubt = losses.of(seller.name).length > 0 && (await this.#leftToOwner()) > 0
    const mayStayOwed = isInDoubt || this.#mayKeepRests() || this.#haveBothLost()
    open['tabs of the seller'] = given.some(({ state, deposited }) => state !== 'closed' && deposited !== '0')
    open['tabs of the buyer'] = (await tabsOf(buyer, 'buyer')).some(
      ({ state }) => state !== 'closed' && !(state === 'closing' && mayStayOwed),
    )
    open.refunds = !mayStayOwed && (await tasksOf(buyer, 'hired')).some(isOwed)
    for (const agent of agents) {
      const { balance, available } = await agent.ask('wallet.balance')
      open[`unseen money of ${agent.name}`] = Number(balance) !== this.#holdings(agent)
      open[`set-aside money of ${agent.name}`] = available !== balance && !(agent === seller && isInDoubt)
    }
    return busy()
  }

  async check() {
    const world = this.#world
    const { buyer, jobs } = this.#trade
    const views = new Map()
    for (const job of jobs.filter(({ taskId }) => taskId)) {
      views.set(job, (await buyer.call('agent.task_status', { task_id: job.taskId })).result)
    }
    for (const job of jobs) this.#checkJob(job, views.get(job))
    await this.#checkGain(views)
    await this.#checkTabs()
    await this.#checkBooks()
    this.#checkLimits()
    for (const key of world.wire.reusedKeys()) world.violate('keys', `Two messages were sent under the key ${key}.`)
  }

  #checkJob(job: Job, task) {
    const world = this.#world
    const { key, skill, runs, cost, askedAtMs } = job
    const story = `It ran ${runs.length} times: ${JSON.stringify(task)}`
    const sellers = world.losses.ranTwice(this.#trade.seller.name, askedAtMs, Infinity) ? 2 : 1
    if (runs.length > sellers && !this.#haveBothLost()) world.violate('tasks', `${key} ran twice. ${story}`)
    if (skill === 'dear' && runs.length > 0) world.violate('limits', `${key} was over the limit. ${story}`)
    if (task?.receipt && Number(task.receipt.amount) !== cost) {
      world.violate('tasks', `${key} did not cost ${cost}. ${story}`)
    }
    if (task)
      world.count(
        `bulk tasks ${task.tab_id ? 'on a tab' : 'off a tab'} that ${hasResult(job, task) ? 'completed' : 'did not complete'}`,
      )
  }

  /** The seller has gained what the buyer's results cost: no task is charged twice, and none is had for nothing. */
  async #checkGain(views: Map<Job, object>) {
    const world = this.#world
    const { losses } = world
    const { buyer, seller, jobs } = this.#trade
    const payments = world.chain.payments()
    const gain = sum(payments, ({ from, amount }) => (from === buyer.name ? amount : -amount))
    const transfers = new Set(payments.map(({ from, sentAtMs }) => `${from} ${sentAtMs}`))
    world.count('payments', payments.length)
    world.count('transfers saved by coalescing', payments.length - transfers.size)
    if (this.#haveBothLost()) return

    const delivered = jobs.filter((job) => hasResult(job, views.get(job)))
    const done = jobs.filter(({ runs }) => runs.some(({ endedAtMs }) => endedAtMs))
    const wasDoneByLostHome = ({ runs }: Job) =>
      runs.some(
        ({ endedAtMs }) => losses.forgot(seller.name, endedAtMs) || losses.ranTwice(seller.name, endedAtMs, endedAtMs),
      )
    // A restored seller has only the buyer's word for the work that was done since its backup.
    const isDenied = (job: Job) => BULK_LIES[this.#plan.lie]?.by === 'buyer' && wasDoneByLostHome(job)
    // Of two sellers that cannot hear each other, one may complete a task and the other refund it.
    const isDisputed = ({ askedAtMs }: Job) => losses.ranTwice(seller.name, askedAtMs, Infinity)
    const least = costOf(delivered.filter((job) => !isDenied(job) && !isDisputed(job)))
    // A result may have gone to a home that is lost.
    const mayBeLost = (job: Job) => losses.forgot(buyer.name, job.askedAtMs, Infinity)
    const earned = costOf(done.filter((job) => delivered.includes(job) || mayBeLost(job)))
    const owed = this.#mayKeepRests() ? await this.#restsClaimed() : 0
    const inDoubt = losses.of(seller.name).length > 0 ? await this.#leftToOwner() : 0

    const story = `${seller.name} has gained ${gain}, for results that cost ${costOf(delivered)}`
    if (gain < least) world.violate('tasks', `A task was not paid for: ${story}.`)
    if (gain > earned + owed + inDoubt) {
      world.violate(
        'once',
        `The buyer paid too much: ${story}. ${earned} was earned, and ${owed + inDoubt} shows as owed.`,
      )
    }
  }

  /** What a seller that keeps the rests may hold: the buyer must know all of it, unless it has lost a home. */
  async #restsClaimed() {
    const { buyer, seller } = this.#trade
    if (this.#world.losses.of(buyer.name).length === 0) return sum(await tabsOf(buyer, 'buyer'), ({ owed }) => owed)
    return sum(await tabsOf(seller, 'seller'), ({ returned }) => returned)
  }

  /** What a restored seller says that it may owe, and has left to its owner. */
  async #leftToOwner() {
    const { seller, jobs } = this.#trade
    const owed = (await tasksOf(seller, 'served')).filter(({ payment }) => payment?.state === 'owed')
    const priceOf = ({ task_id }) => jobs.find(({ taskId }) => taskId === task_id)?.price ?? 0
    return sum(owed, priceOf) + sum(await tabsOf(seller, 'seller'), (tab) => tab.owed)
  }

  /** A seller can prove each tab's total with the buyer's signature. */
  async #checkTabs() {
    const { buyer, seller } = this.#trade
    for (const tab of await tabsOf(seller, 'seller')) {
      if (tab.deposited === '0') continue
      this.#world.count('tabs')
      const which = { agent_address: buyer.address, role: 'seller', tab_id: tab.tab_id }
      const signed = Number((await seller.ask('tab.statement', which)).voucher?.total ?? 0)
      if (Number(tab.spent) <= Math.min(signed, Number(tab.deposited))) continue
      this.#world.violate('tasks', `The buyer has signed for ${signed} of this tab: ${JSON.stringify(tab)}`)
    }
  }

  async #checkBooks() {
    const world = this.#world
    const found = sum(world.agents, (agent) => this.#holdings(agent))
    if (found !== this.#minted)
      world.violate('conservation', `The agents hold ${found} of the ${this.#minted} that were minted.`)
    for (const agent of world.agents) {
      const { transactions } = await agent.ask('wallet.history', { limit: 1000 })
      const lines = transactions.filter(({ state }) => state === 'executed')
      const history = sum(lines, ({ direction, amount }) => (direction === 'in' ? amount : -amount))
      const ledger = this.#holdings(agent)
      if (history !== ledger)
        world.violate('conservation', `${agent.name} has ${ledger}, and its history says ${history}.`)
    }
  }

  /** The owner approves nothing here for being over a limit. */
  #checkLimits() {
    const world = this.#world
    const { buyer, deposits } = this.#trade
    const paid = world.chain.payments().filter(({ from }) => from === buyer.name)
    const losses = world.losses.of(buyer.name)
    for (const { amount, sentAtMs, atMs } of paid) {
      // No restored home can know of a transaction that the lost one sent, until it lands.
      const isHidden = (other) =>
        losses.some(({ lost }) => {
          const [first, second] = [other, { sentAtMs, atMs }].sort((a, b) => a.sentAtMs - b.sentAtMs)
          return first.sentAtMs <= lost.atMs && lost.atMs < second.sentAtMs && first.atMs > lost.atMs
        })
      const window = paid.filter((other) => other.atMs > atMs - PERIOD_MS && other.atMs <= atMs && !isHidden(other))
      const copies = world.losses.ranTwice(buyer.name, atMs - 2 * PERIOD_MS, atMs) ? 2 : 1
      const total = sum(window, (other) => other.amount)
      if (amount > LIMITS.per_tx_limit) world.violate('limits', `${buyer.name} paid ${amount} unasked.`)
      if (total > copies * LIMITS.per_period_limit + this.#approved)
        world.violate('limits', `${buyer.name} paid ${total} in one period.`)
    }
    for (const { amount } of deposits) {
      const times = paid.filter((payment) => payment.amount === amount).length
      if (times > 1) world.violate('once', `The deposit of ${amount} was paid ${times} times.`)
    }
  }

  #holdings(agent: Machine): number {
    const own = [...this.#accounts].filter(([, owner]) => owner === agent)
    const ledger = this.#ledger
    const notes = new Map(own.flatMap(([npk]) => ledger.notes(npk, 0, ledger.height())).map((note) => [note.id, note]))
    const holdings = [...notes.values(), ...own.map(([id]) => ledger.account(id))]
    return this.#world.chain.holdings(agent.name) + sum(holdings, ({ balance }) => balance)
  }

  /** A seller may lie, or a copy of it that is out of reach may charge for a task that the other has refused. */
  #mayKeepRests(): boolean {
    const ranTwice = this.#world.losses.ranTwice(this.#trade.seller.name, -Infinity, Infinity)
    return ranTwice || BULK_LIES[this.#plan.lie]?.keepsRest === true
  }

  /** Then nobody may be left who knows what a payment was for. */
  #haveBothLost(): boolean {
    return this.#world.agents.every(({ name }) => this.#world.losses.of(name).length > 0)
  }
}

const hasResult = (job: Job, task) => task?.state === 'completed' && task.result === resultOf(job)
const holdsChange = ({ state, payment }) => state === 'completed' && payment?.state === 'received'
const isOwed = ({ refund }) => refund !== undefined && refund.state !== 'received'
const tabsOf = async (agent: Machine, role: string) => (await agent.ask('tab.list', { role })).tabs
const tasksOf = async (agent: Machine, role: string) => (await agent.ask('agent.tasks', { role })).tasks
