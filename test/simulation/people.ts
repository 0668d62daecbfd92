import { signApproval } from '../../src/core/gate/approval-terms.ts'
import { doubtedRefundIn } from './coalesced.ts'
import type { Machine } from './machine.ts'
import type { Random } from './random.ts'
import { type Spend, withPayments } from './spends.ts'
import type { World } from './world.ts'

const MAX_TRIES = 4

/** An operator's call, which is repeated if it was cut off or timed out. */
export async function insist(machine: Machine, skill: string, params = {}, key?: string) {
  for (let tries = 1; ; tries++) {
    const reply = await machine.call(skill, params, key)
    if (reply && (reply.code !== 'timeout' || tries >= MAX_TRIES)) return reply
  }
}

/** The person at the owner's device. */
export class Owner {
  readonly #world: World
  readonly #random: Random

  constructor(world: World, random: Random) {
    this.#world = world
    this.#random = random
  }

  /** A call over the network. After silence it is repeated, under the key that the owner's device names, if any. */
  async call(agent: Machine, skill: string, params) {
    let key: string | undefined
    for (let tries = 1; ; tries++) {
      const reply = await this.#world.owner.call('device.call', { agent: agent.address, skill, params, key })
      if (!reply?.error?.includes('The agent gave no answer')) return reply
      key = /--key ([\w-]+)/.exec(reply.error)?.[1]
      if (tries === MAX_TRIES) return undefined
    }
  }

  /** Decides on the request, if the reply says that one is held. Returns whether its terms were signed. */
  async decide(agent: Machine, record, reply, onSigning = () => {}) {
    const { pick, between } = this.#random
    const { owner, timeline } = this.#world
    const id = reply?.result?.approval_id
    if (!id) return false
    record.heldAtMs = timeline.now()
    const choice = pick(['approve', 'approve', 'approve', 'deny', 'ignore', 'sign other terms for'])
    this.#world.count(`owners who ${choice} a request`)
    await timeline.sleep(between(0, pick([100, 5000, 5000, 100_000])))
    if (choice === 'deny') await this.call(agent, 'owner.deny', { approval_id: id })
    if (choice === 'deny' || choice === 'ignore') return false
    const shown = (await insist(owner, 'device.terms', { agent: agent.address, id }))?.result
    if (!shown) return false
    if (choice === 'approve') {
      record.authorised ||= Number(shown.terms.amount) === record.amount
      onSigning()
      await insist(owner, 'device.approve', { agent: agent.address, id })
      return true
    }
    const { identity } = (await owner.running()).core
    const signature = signApproval(identity, agent.address, { ...shown, terms: { ...shown.terms, amount: '1' } })
    await this.call(agent, 'owner.approve', { approval_id: id, signature })
    return false
  }

  /** Approves every held payment, as someone does who does not remember which of them were made. */
  async approveAll(agent: Machine, spends: Spend[]) {
    const { owner } = this.#world
    const pending = await insist(owner, 'device.pending', { agent: agent.address })
    for (const { approval_id: id, terms } of pending.result ?? []) {
      const amount = Number(terms.amount ?? terms.params?.amount)
      const spend = spends.find((one) => one.amount === amount && one.from === agent.name)
      if (!spend) continue
      spend.authorised = true
      spend.reply = undefined
      this.#world.count('approvals after a restore')
      await insist(owner, 'device.approve', { agent: agent.address, id })
    }
  }

  /**
   * When buyer and seller have both forgotten a task, or the seller finds its payment spent, the money stays owed until
   * the seller's owner decides.
   */
  async refundForgotten(spend: Spend) {
    const { from, to, taskId, askedAtMs } = spend
    const { owner, agents, losses, spentTasks, chain } = this.#world
    const isSpent = spentTasks.has(taskId)
    if (!taskId || !(isSpent || [from, to].every((name) => losses.forgot(name, askedAtMs, Infinity)))) return
    const seller = agents.find(({ name }) => name === to)
    if ((await seller.call('agent.task_status', { task_id: taskId }))?.result?.payment?.state !== 'owed') return
    // This puts the question to the owner again, if it has expired.
    await seller.call('agent.cancel', { task_id: taskId })
    owner.skewMs = seller.skewMs
    const pending = (await insist(owner, 'device.pending', { agent: seller.address })).result ?? []
    const { approval_id: id, reason } = pending.find(({ terms }) => terms.task_id === taskId) ?? {}
    if (!id) return
    // The owner looks for an earlier refund only if the question gives a reason to.
    const isInDoubt = isSpent || reason.includes('may have refunded it')
    const isRefunded = isInDoubt && withPayments(spend, chain.payments()).refunded.length > 0
    if (isRefunded) await this.call(seller, 'owner.deny', { approval_id: id })
    else await insist(owner, 'device.approve', { agent: seller.address, id })
  }

  /** A restored seller that cannot rule out a coalesced refund asks its owner, who finds out whether it was made. */
  async settleDoubtedRefund(spend: Spend) {
    const { to, taskId } = spend
    const { owner, agents, doubtedRefunds, chain } = this.#world
    if (!doubtedRefunds.has(taskId)) return
    const seller = agents.find(({ name }) => name === to)
    const answer = async (isAboutIt) => {
      owner.skewMs = seller.skewMs
      const pending = (await insist(owner, 'device.pending', { agent: seller.address })).result ?? []
      const id = pending.find(({ terms }) => isAboutIt(terms))?.approval_id
      if (!id) return
      const isRefunded = withPayments(spend, chain.payments()).refunded.length > 0
      if (isRefunded) await this.call(seller, 'owner.deny', { approval_id: id })
      else await insist(owner, 'device.approve', { agent: seller.address, id })
    }
    // Once the question has expired, the money is owed, and the refund must be begun again.
    if ((await seller.call('agent.task_status', { task_id: taskId }))?.result?.payment?.state === 'owed') {
      await seller.call('agent.cancel', { task_id: taskId })
      await answer((terms) => terms.task_id === taskId)
    }
    await answer((terms) => doubtedRefundIn(terms) === taskId)
  }

  /** An agent pauses itself when it cannot rule out that a copy of it is at work. */
  async resume(agent: Machine) {
    while ((await agent.running()).core.config.paused.get()) {
      // The agent takes no request from a device whose clock is far from its own.
      this.#world.owner.skewMs = agent.skewMs
      await this.call(agent, 'meta.configure', { key: 'paused', value: false })
      await this.#world.timeline.sleep(5000)
    }
  }
}
