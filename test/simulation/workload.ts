import { isoTime, SECOND_MS } from '../../src/base/async/clock.ts'
import { LIMITS } from './homes.ts'
import { beginLie, LIES } from './lies.ts'
import type { Machine } from './machine.ts'
import { insist, Owner } from './people.ts'
import type { Plan } from './plan.ts'
import type { Random } from './random.ts'
import { type Spend, shareKey } from './spends.ts'
import { tillCall } from './till.ts'
import { TRADES } from './trades.ts'
import type { World } from './world.ts'

/** Lower than any other, so an operator may always set it. */
const TIGHTEST = 25
const range = (low, high) => Array.from({ length: high - low + 1 }, (_, index) => low + index)

/** The people of a run: what they ask for, and their own record of what they asked, signed and were told. */
export class Workload {
  readonly spends: Spend[] = []
  readonly messages = []
  readonly files = []
  readonly limits = []
  readonly #world: World
  readonly #random: Random
  readonly #owner: Owner
  readonly #plan: Plan
  readonly #group: string | undefined
  /** The calls with a key, which their callers may make again after a restore. */
  readonly #repeats: { agent: Machine; skill: string; params: object; key?: string; spend?: Spend }[] = []
  readonly #amounts = { under: range(17, 40), over: range(50, 80) }
  readonly #trades = [...TRADES]

  constructor(world: World, random: Random, plan: Plan, group: string | undefined) {
    this.#world = world
    this.#random = random
    this.#owner = new Owner(world, random)
    this.#plan = plan
    this.#group = group
  }

  /** Begins some errands within `withinMs`, and resolves once all have ended. */
  run(withinMs: number) {
    const { pick, between } = this.#random
    const errandsByName = {
      send: this.#send,
      call: this.#callProgram,
      schedule: this.#schedule,
      remind: this.#scheduleMessage,
      hire: this.#hire,
      write: this.#write,
      store: this.#store,
      limit: this.#changeLimit,
    }
    const spreadMs = pick([100, 3000, withinMs])
    const errands = range(1, between(3, 5)).map(async () => {
      const errand = errandsByName[pick(this.#plan.menu)]
      const [agent, other] = pick([this.#world.agents, this.#world.agents, this.#world.agents.toReversed()])
      await this.#world.timeline.sleep(between(0, spreadMs))
      await errand.call(this, agent, other)
    })
    return Promise.all(errands)
  }

  /** After a restore, nobody is sure what has been done: the owner approves what is held, and callers ask again. */
  async carryOn(agent: Machine) {
    const { chance } = this.#random
    const [other] = this.#world.agents.filter((one) => one !== agent)
    await this.#owner.resume(agent)
    const repeats = this.#repeats.filter((call) => call.agent === agent && chance(0.6))
    const isMoneyAtWork = this.spends.length > 0
    await Promise.all([
      ...repeats.map((call) => this.#repeat(call)),
      isMoneyAtWork && chance(0.5) && this.#send(agent, other),
    ])
    if (isMoneyAtWork && chance(0.7)) await this.#owner.approveAll(agent, this.spends)
  }

  async settleDebts() {
    for (const spend of this.spends) {
      await this.#owner.refundForgotten(spend)
      await this.#owner.settleDoubtedRefund(spend)
    }
  }

  /** Each of two copies is asked for nearly a whole period's allowance, and the second for what the first was too. */
  async spendOnBoth(agent: Machine, twin: Machine) {
    const [other] = this.#world.agents.filter((one) => one !== agent)
    const again = this.#repeats.filter((call) => call.agent === agent && this.#random.chance(0.5))
    const fresh = [this.#send(agent, other), this.#sendOnce(twin, other), this.#sendOnce(twin, other)]
    await Promise.all([...fresh, ...again.map(({ skill, params, key }) => twin.call(skill, params, key))])
  }

  /** A copy that stands by must refuse. */
  async tryToSpend(copy: Machine) {
    const [other] = this.#world.agents.filter(({ name }) => name !== copy.name)
    const params = { amount: 7, recipient: `Public/${this.#world.profiles[other.name].deposit}` }
    const reply = await copy.call('wallet.send', params)
    if (reply?.ok) this.#world.violate('copies', `A copy that stands by took a payment: ${JSON.stringify(reply)}`)
  }

  async #sendOnce(agent: Machine, other: Machine) {
    const amount = this.#random.take(this.#amounts.under)
    const spend = this.#spend(agent, other, amount, {})
    spend.reply = await agent.call('wallet.send', { amount, recipient: this.#recipient(other) })
  }

  async #send(agent: Machine, other: Machine) {
    const amount = this.#takeAmount()
    await this.#pay(agent, other, amount, 'wallet.send', { amount, recipient: this.#recipient(other) })
  }

  async #callProgram(agent: Machine, other: Machine) {
    const amount = this.#takeAmount()
    const params = tillCall(amount, this.#world.profiles[other.name].deposit, this.#random.chance(0.25))
    await this.#pay(agent, other, amount, 'program.call', params)
  }

  async #pay(agent: Machine, other: Machine, amount: number, skill: string, params) {
    const { chance } = this.#random
    const spend = this.#spend(agent, other, amount, { authorised: chance(0.15) })
    if (spend.authorised) {
      spend.reply = await this.#owner.call(agent, skill, params)
      return
    }
    // The key is given to the gate, as the library does, or to the skill.
    const [key, idempotency_key] = chance(0.3) ? [`pay-${amount}`] : [undefined, `pay-${amount}`]
    const call = { agent, skill, params: { ...params, ...(idempotency_key && { idempotency_key }) }, key, spend }
    this.#repeats.push(call)
    if (chance(0.2)) void insist(agent, skill, call.params, key)
    await this.#repeat(call)
    await this.#owner.decide(agent, spend, spend.reply)
    if (chance(0.3)) await this.#repeat(call)
    if (skill === 'wallet.send' && spend.reply?.ok && chance(0.2)) await this.#reuseKey(call, other)
  }

  /** The same key with another sum. */
  async #reuseKey({ agent, skill, params, key, spend: first }, other: Machine) {
    const amount = this.#takeAmount()
    await agent.running()
    const spend = this.#spend(agent, other, amount, {})
    shareKey(first, spend)
    spend.reply = await agent.call(skill, { ...params, amount }, key)
    this.#world.count('keys used for other terms')
  }

  async #repeat({ agent, skill, params, key, spend }) {
    const reply = await insist(agent, skill, params, key)
    if (spend) spend.reply = reply
  }

  /** The owner schedules a payment for one time, or for three that are a few seconds apart. */
  async #schedule(agent: Machine, other: Machine) {
    const { pick, between, take } = this.#random
    const { timeline } = this.#world
    const amount = take(this.#amounts.under)
    const { times } = this.#spend(agent, other, amount, { times: pick([1, 1, 3]) })
    const first = new Date(timeline.now() + agent.skewMs + between(2, 12) * SECOND_MS)
    first.setUTCSeconds(Math.min(first.getUTCSeconds(), 50))
    const seconds = [0, 4, 9].map((later) => first.getUTCSeconds() + later)
    const cron = `${seconds} ${first.getUTCMinutes()} ${first.getUTCHours()} ${first.getUTCDate()} ${first.getUTCMonth() + 1} *`
    const timing = times === 1 ? { at: isoTime(first.getTime()) } : { cron }
    const action = { skill: 'wallet.send', params: { amount, recipient: this.#recipient(other) } }
    await this.#addSchedule(agent, { name: `pay-${amount}`, ...timing, ...action })
    await timeline.sleep(22 * SECOND_MS)
  }

  /** Unlike a payment, a message that is sent twice arrives twice. */
  async #scheduleMessage(agent: Machine, other: Machine) {
    const { timeline } = this.#world
    const label = `message ${this.messages.length}.`
    const dueMs = timeline.now() + agent.skewMs + this.#random.between(2, 8) * SECOND_MS
    this.messages.push({ from: agent, to: [other], dueMs, label, text: label, acknowledged: false })
    const at = isoTime(dueMs)
    const action = { skill: 'messaging.send', params: { recipient: other.address, message: label } }
    await this.#addSchedule(agent, { name: `tell-${this.messages.length}`, at, ...action })
    await timeline.sleep(10 * SECOND_MS)
  }

  async #addSchedule(agent: Machine, params) {
    if (!(await this.#owner.call(agent, 'schedule.add', params))?.ok) return
    this.#world.count('schedules')
    this.#world.tookOnWork.emit(agent)
  }

  async #hire(agent: Machine, other: Machine) {
    const { pick, take, between, chance } = this.#random
    const { timeline } = this.#world
    const trade = take(this.#trades)
    const [buyer, seller] = trade.seller === other.name ? [agent, other] : [other, agent]
    const params = { course: pick(['complete', 'complete', 'fail', 'ask', 'hang']), ms: pick([0, 500, 8000]) }
    const lie = this.#plan.mishap === 'lies' && chance(0.8) ? pick(Object.values(LIES)) : undefined
    const spend = this.#spend(buyer, seller, lie?.isShort ? trade.shortPrice : trade.price, { trade, lie, ...params })
    const order = {
      agent_address: seller.address,
      skill: trade.skill,
      params,
      idempotency_key: trade.skill,
      timeout_seconds: pick([10, 60, 300, 300]),
    }
    const task_id = (await insist(buyer, 'agent.task', { ...order, wait: false }))?.result?.task_id
    if (!task_id) return
    Object.assign(spend, { taskId: task_id, orderedAtMs: timeline.now() })
    if (lie) beginLie(this.#world, task_id, { lie, trade })
    this.#repeats.push({ agent: buyer, skill: 'agent.task', params: order })
    const cancel = async () => {
      await timeline.sleep(between(0, pick([500, 5000, 15_000])))
      await insist(chance(0.8) ? buyer : seller, 'agent.cancel', { task_id })
    }
    const canceling = chance(params.course === 'hang' ? 0.7 : 0.25) && cancel()
    let reply = await insist(buyer, 'agent.task', order)
    if (await this.#owner.decide(buyer, spend, reply)) {
      await timeline.sleep(5000)
      reply = await insist(buyer, 'agent.task', order)
    }
    if (reply?.result?.question && chance(0.85)) {
      await insist(buyer, 'agent.reply', {
        task_id,
        answer: 'answered',
        idempotency_key: trade.skill,
        wait: false,
      })
    }
    await canceling
  }

  /** A few messages in a row. One whose call had no answer is not sent again. */
  async #write() {
    const { pick, take, between, chance } = this.#random
    const others = [...this.#world.machines]
    const from = take(others)
    const toGroup = this.#group !== undefined && chance(0.25)
    const to = toGroup ? others : [pick(others)]
    // The messages arrive, but no acknowledgement does. The call's greeting expires, which ends the session.
    if (from === this.#world.owner && chance(0.3)) {
      this.#world.faults.cut([{ to: from.name }], 70_000)
      void from.call('device.pending', { agent: to[0].address })
    }
    for (let left = between(1, 3); left > 0; left--) {
      const label = `message ${this.messages.length}.`
      const text = chance(0.02) ? label.padEnd(70_000, '.') : label
      const message = { from, to, toGroup, label, text, acknowledged: false }
      this.messages.push(message)
      const reply = await from.call('messaging.send', {
        recipient: toGroup ? this.#group : to[0].address,
        message: text,
      })
      message.sentAtMs = this.#world.timeline.now()
      message.acknowledged = reply?.ok === true
      await this.#world.timeline.sleep(pick([0, 50, 4000]))
    }
  }

  async #store(agent: Machine, other: Machine) {
    const { pick, chance } = this.#random
    const label = `file ${this.files.length}.`
    const file = { agent, label, data: label.repeat(pick([1, 1, 100, 12_000])) }
    this.files.push(file)
    file.address = (await insist(agent, 'storage.upload', { label, data: file.data }))?.result?.address
    if (!file.address) return
    if (chance(0.3)) {
      const reply = await agent.call('storage.share', { address: file.address, recipient: other.address })
      if (reply?.ok) Object.assign(file, { sharedWith: other, sharedAtMs: this.#world.timeline.now() })
    } else if (chance(0.2)) {
      file.removal = (await agent.call('storage.remove', { address: file.address }))?.ok ? 'done' : 'unknown'
      file.removedAtMs = this.#world.timeline.now()
    }
  }

  /** `fromMs` is when a value may first be in force, and `byMs` when it is known to have been set. */
  async #changeLimit(agent: Machine) {
    const { pick } = this.#random
    const { timeline } = this.#world
    const key = pick(Object.keys(LIMITS))
    const { byOwner, value } = pick([
      { byOwner: true, value: pick([30, 60, 120]) },
      { value: TIGHTEST },
      { value: 500 },
    ])
    const loosens = !byOwner && value !== TIGHTEST
    const change = { agent: agent.name, key, value, fromMs: loosens ? Infinity : timeline.now(), byMs: Infinity }
    this.limits.push(change)
    this.#world.count('limit changes')
    const params = { key, value }
    const reply = await (byOwner
      ? this.#owner.call(agent, 'meta.configure', params)
      : agent.call('meta.configure', params))
    if (!loosens && reply?.result?.status === 'configured') change.byMs = timeline.now()
    await this.#owner.decide(agent, {}, reply, () => {
      change.fromMs = timeline.now()
    })
  }

  #takeAmount(): number {
    const { take, chance } = this.#random
    return take(chance(0.7) ? this.#amounts.under : this.#amounts.over)
  }

  #recipient({ name, address }: Machine): string {
    const { key, npk, vpk, deposit } = this.#world.profiles[name]
    return this.#random.pick([address, address, key ?? `${npk}:${vpk}`, `Public/${deposit}`])
  }

  #spend(from: Machine, to: Machine, amount: number, more): Spend {
    const spend = { from: from.name, to: to.name, amount, askedAtMs: this.#world.timeline.now(), times: 1, ...more }
    this.spends.push(spend)
    return spend
  }
}
