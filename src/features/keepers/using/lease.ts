import * as z from 'zod'
import { DAY_MS } from '../../../base/async/clock.ts'
import type { Caller } from '../../../base/values/caller.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { resultOf } from '../../../base/values/reply.ts'
import type { Core } from '../../../core/gate/core.ts'
import { KEEP_SKILL } from '../keeping/keeping.ts'
import { LEASE_DAYS, priceOf } from '../wire.ts'
import type { Keeper } from './keeper.ts'

const LEAST_BYTES = 16 * 2 ** 20
const RENEW_BEFORE_MS = (LEASE_DAYS * DAY_MS) / 2

/** It pays as a schedule does: within the limits, and on a tab if there is one. */
const BUYER: Caller = { kind: 'delegate', role: 'schedule', name: 'keepers', grant: ['agent.task'], tainted: false }

const outcomeSchema = z.object({ state: z.string().optional(), approval_id: z.string().optional() })

/**
 * Hires room from another agent if more or longer is needed. What is due follows from this agent's own record, so a
 * keeper cannot be paid twice by saying that its time is up.
 */
export async function hireRoom({ clock, gate }: Core, keeper: Keeper, neededBytes: number): Promise<void> {
  const { room, place, lease = { bytes: 0, untilMs: 0 } } = keeper.state
  if (!room || keeper.isDevice) return
  const nowMs = clock.now()
  const doubled = 2 ** Math.ceil(Math.log2(Math.max(LEAST_BYTES, neededBytes)))
  const bytes = Math.min(doubled, room.mostBytes)
  const covers = (given: typeof lease): boolean => given.bytes >= bytes && given.untilMs > nowMs + RENEW_BEFORE_MS
  if (room.mostBytes === 0 && room.untilMs < nowMs + RENEW_BEFORE_MS) {
    throw new AgentError('forbidden', `It does not offer ${KEEP_SKILL}, or has no room left.`)
  }
  if (room.mostBytes === 0 || covers(room)) return
  // The two clocks may differ a little.
  if (covers(lease) && room.bytes >= bytes && room.untilMs > nowMs) return
  const isPaidFor = covers(lease)
  const task = {
    agent_address: place.address,
    skill: KEEP_SKILL,
    params: { bytes, days: LEASE_DAYS },
    // A tab sets aside the most that a task may cost, which would otherwise be the price of the whole quota.
    max_price: String(isPaidFor || !room.rate ? 0n : priceOf(room.rate, BigInt(bytes) * BigInt(LEASE_DAYS * DAY_MS))),
    // Nothing that the keeper says is in the key, so it cannot bring about a second task on one day.
    idempotency_key: `${place.address} ${doubled} ${isPaidFor} ${Math.floor(nowMs / DAY_MS)}`,
  }
  const { state, approval_id } = outcomeSchema.parse(resultOf(await gate.call(BUYER, 'agent.task', task)))
  if (state === 'completed') {
    const hired = { bytes, untilMs: nowMs + LEASE_DAYS * DAY_MS }
    return keeper.update({ lease: isPaidFor ? lease : hired, room: { ...room, ...hired } })
  }
  if (approval_id) throw new AgentError('unavailable', `Its price waits for the owner, in the request ${approval_id}.`)
  if (isPaidFor) throw new AgentError('forbidden', 'It has forgotten the room that it was paid for.')
  throw new AgentError('unavailable', `The task that hires it is ${state}. See \`agent task list\`.`)
}
