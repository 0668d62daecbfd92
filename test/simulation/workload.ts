import { signApproval } from '../../src/core/gate/approval-terms.ts'
import { LIMITS } from './homes.ts'
import type { Machine } from './machine.ts'
import type { Random } from './random.ts'
import { TRADES } from './trades.ts'
import type { World } from './world.ts'

const MAX_TRIES = 4
/** Lower than any other, so an operator may always set it. */
const TIGHTEST = 25
const range = (low, high) => Array.from({ length: high - low + 1 }, (_, index) => low + index)

/** The people of a run: what they ask for, and their own record of what they asked, signed and were told. */
export class Workload {
  /** Sends and task payments. No two have the same amount. */
  readonly spends = []
  readonly messages = []
  readonly files = []
  readonly limits = []
  readonly #world: World
  readonly #random: Random
  readonly #group: string | undefined
  readonly #amounts = { under: range(17, 40), over: range(50, 80) }
  readonly #trades = [...TRADES]

  constructor(world: World, random: Random, group: string | undefined) {
    this.#world = world
    this.#random = random
    this.#group = group
  }

  /** Begins some errands within `withinMs`, and resolves once all have ended. */
  run(withinMs: number) {
    const { pick, between } = this.#random
    const [send, hire, write, store, limit] = [this.#send, this.#hire, this.#write, this.#store, this.#changeLimit]
    const menu = pick([
      [send, send, send, send, send, limit],
      [hire, hire, send],
      [write, write, write, store],
      [send, send, hire, hire, write, write, store, limit],
    ])
    const spreadMs = pick([100, 3000, withinMs])
    const errands = range(1, between(3, 5)).map(async () => {
      const errand = pick(menu)
      const [agent, other] = pick([this.#world.agents, this.#world.agents, this.#world.agents.toReversed()])
      await this.#world.timeline.sleep(between(0, spreadMs))
      await errand.call(this, agent, other)
    })
    return Promise.all(errands)
  }

  async #send(agent: Machine, other: Machine) {
    const { pick, take, chance } = this.#random
    const { npk, vpk, deposit } = this.#world.profiles[other.name]
    const amount = take(chance(0.7) ? this.#amounts.under : this.#amounts.over)
    const params = { amount, recipient: pick([other.address, other.address, `${npk}:${vpk}`, `Public/${deposit}`]) }
    const spend = this.#spend(agent, other, amount, { authorised: chance(0.15) })
    if (spend.authorised) {
      spend.reply = await this.#asOwner(agent, 'wallet.send', params)
      return
    }
    const send = () => this.#insist(agent, 'wallet.send', { idempotency_key: `send-${amount}`, ...params })
    if (chance(0.2)) void send()
    spend.reply = await send()
    await this.#decide(agent, spend, spend.reply)
    if (chance(0.3)) spend.reply = await send()
  }

  async #hire(agent: Machine, other: Machine) {
    const { pick, take, between, chance } = this.#random
    const { timeline } = this.#world
    const trade = take(this.#trades)
    const [buyer, seller] = trade.seller === other.name ? [agent, other] : [other, agent]
    const params = { course: pick(['complete', 'complete', 'fail', 'ask', 'hang']), ms: pick([0, 500, 8000]) }
    const spend = this.#spend(buyer, seller, trade.price, { trade, ...params })
    const order = {
      ...{ agent_address: seller.address, skill: trade.skill, params },
      ...{ idempotency_key: trade.skill, timeout_seconds: pick([10, 60, 300, 300]) },
    }
    const task_id = (await this.#insist(buyer, 'agent.task', { ...order, wait: false }))?.result?.task_id
    if (!task_id) return
    const cancel = async () => {
      await timeline.sleep(between(0, pick([500, 5000, 15_000])))
      await this.#insist(chance(0.8) ? buyer : seller, 'agent.cancel', { task_id })
    }
    const canceling = chance(params.course === 'hang' ? 0.7 : 0.25) && cancel()
    let reply = await this.#insist(buyer, 'agent.task', order)
    if (await this.#decide(buyer, spend, reply)) {
      await timeline.sleep(5000)
      reply = await this.#insist(buyer, 'agent.task', order)
    }
    if (reply?.result?.question && chance(0.85)) {
      await this.#insist(buyer, 'agent.reply', {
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
      const label = `message ${this.messages.length}`
      const text = chance(0.02) ? label.padEnd(70_000, '.') : label
      const message = { from, to, toGroup, label, text, acknowledged: false }
      this.messages.push(message)
      const reply = await from.call('messaging.send', {
        recipient: toGroup ? this.#group : to[0].address,
        message: text,
      })
      message.acknowledged = reply?.ok === true
      await this.#world.timeline.sleep(pick([0, 50, 4000]))
    }
  }

  async #store(agent: Machine, other: Machine) {
    const { pick, chance } = this.#random
    const label = `file ${this.files.length}`
    const file = { agent, label, data: label.repeat(pick([1, 1, 100, 12_000])) }
    this.files.push(file)
    file.address = (await this.#insist(agent, 'storage.upload', { label, data: file.data }))?.result?.address
    if (!file.address) return
    if (chance(0.3)) {
      const reply = await agent.call('storage.share', { address: file.address, recipient: other.address })
      if (reply?.ok) file.sharedWith = other
    } else if (chance(0.2)) {
      file.removal = (await agent.call('storage.remove', { address: file.address }))?.ok ? 'done' : 'unknown'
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
      ? this.#asOwner(agent, 'meta.configure', params)
      : agent.call('meta.configure', params))
    if (!loosens && reply?.result?.status === 'configured') change.byMs = timeline.now()
    await this.#decide(agent, {}, reply, () => {
      change.fromMs = timeline.now()
    })
  }

  #spend(from: Machine, to: Machine, amount: number, more) {
    const spend = { from: from.name, to: to.name, amount, askedAtMs: this.#world.timeline.now(), ...more }
    this.spends.push(spend)
    return spend
  }

  /** The owner's part, if the reply says that a request is held. Returns whether they signed its terms. */
  async #decide(agent: Machine, record, reply, onSigning = () => {}) {
    const { pick, between } = this.#random
    const { owner, timeline } = this.#world
    const id = reply?.result?.approval_id
    if (!id) return false
    record.held = true
    const choice = pick(['approve', 'approve', 'approve', 'deny', 'ignore', 'sign other terms for'])
    this.#world.count(`owners who ${choice} a request`)
    await timeline.sleep(between(0, pick([100, 5000, 5000, 100_000])))
    if (choice === 'deny') await this.#asOwner(agent, 'owner.deny', { approval_id: id })
    if (choice === 'deny' || choice === 'ignore') return false
    const shown = (await this.#insist(owner, 'device.terms', { agent: agent.address, id }))?.result
    if (!shown) return false
    if (choice === 'approve') {
      record.authorised = Number(shown.terms.amount) === record.amount
      onSigning()
      await this.#insist(owner, 'device.approve', { agent: agent.address, id })
      return true
    }
    const { identity } = (await owner.running()).core
    const signature = signApproval(identity, agent.address, { ...shown, terms: { ...shown.terms, amount: '1' } })
    await this.#asOwner(agent, 'owner.approve', { approval_id: id, signature })
    return false
  }

  /** A call over the network. After silence it is repeated, under the key that the owner's device names, if any. */
  async #asOwner(agent: Machine, skill: string, params) {
    let key: string | undefined
    for (let tries = 1; ; tries++) {
      const reply = await this.#world.owner.call('device.call', { agent: agent.address, skill, params, key })
      if (!reply?.error?.includes('The agent gave no answer')) return reply
      key = /--key ([\w-]+)/.exec(reply.error)?.[1]
      if (tries === MAX_TRIES) return undefined
    }
  }

  /** Repeats a call that was cut off or timed out. */
  async #insist(machine: Machine, skill: string, params) {
    for (let tries = 1; ; tries++) {
      const reply = await machine.call(skill, params)
      if (reply && (reply.code !== 'timeout' || tries >= MAX_TRIES)) return reply
    }
  }
}
