import { createHash } from 'node:crypto'
import { expect } from 'vitest'
import { resultOf } from '../../src/base/values/reply.ts'

export const PER_TX_LIMIT = 100_000

/** A file's content follows from its label, so any listed file can be checked, answered or not. */
export const contentOf = (label) =>
  createHash('shake256', { outputLength: 100_000 }).update(label).digest().toString('base64')

/** Asks again until the agent answers, as a caller does with a read or with an idempotency key. */
export async function insist(agent, skill, params = {}) {
  for (;;) {
    const reply = await agent.attempt(skill, params)
    if (reply) return resultOf(reply)
  }
}

/**
 * One step of each kind of work that `agent` does with `peer`. `record` takes what was promised: each movement of
 * money, and each answered call. Every send has an amount of its own, so none can hide a repeat of another.
 */
export function stepsOf(agent, peer, owner, record) {
  const { address } = peer
  const moved = (from, to, amount) => record.payments.push({ from: from.name, to: to.name, amount })
  const pay = (amount) => insist(agent, 'wallet.send', { recipient: address, amount, idempotency_key: `${amount}` })
  const hire = (skill, params, key) => insist(agent, 'agent.task', { address, skill, params, idempotency_key: key })

  return {
    async sends(number) {
      const amount = 100 + number
      expect(await pay(amount)).toMatchObject({ status: 'executed', amount: `${amount}` })
      moved(agent, peer, amount)
    },
    async approvals(number) {
      const amount = PER_TX_LIMIT + 1 + number
      const { status, approval_id } = await pay(amount)
      expect(status).toBe('needs_owner_approval')
      const options = { agent: agent.address, timeoutMs: 600_000 }
      if (number % 4 === 3) return void (await owner.deny(approval_id, options))
      await owner.approve(approval_id, options)
      expect(await owner.outcome(approval_id, options)).toMatchObject({ status: 'executed' })
      moved(agent, peer, amount)
    },
    async tasks(number) {
      const task = await hire('agent.echo', `task ${number}`, `task ${number}`)
      expect(task).toMatchObject({ state: 'completed', paid: '5', result: { text: `task ${number}` } })
      record.tasks.push({ buyer: agent.name, task_id: task.task_id, state: 'completed' })
      moved(agent, peer, 5)
    },
    async refunds(number) {
      const { task_id, state } = await hire('storage.read', { address: record.unknownFile }, `refund ${number}`)
      expect(state).toBe('failed')
      record.tasks.push({ buyer: agent.name, task_id, state, refund: { state: 'received', amount: '3' } })
      moved(agent, peer, 3)
      moved(peer, agent, 3)
    },
    async messages(number) {
      const reply = await agent.attempt('messaging.send', { recipient: address, message: `${number}` })
      if (reply) record.messages.push({ to: peer.name, number, ...resultOf(reply) })
      return reply !== undefined
    },
    async uploads(number) {
      const label = `${agent.name} ${number}`
      const reply = await agent.attempt('storage.upload', { label, data: contentOf(label) })
      if (reply) record.files.push({ holder: agent.name, ...resultOf(reply) })
      return reply !== undefined
    },
  }
}
