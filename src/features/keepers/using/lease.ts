import * as z from 'zod'
import { DAY_MS, HOUR_MS } from '../../../base/async/clock.ts'
import type { Caller } from '../../../base/values/caller.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { resultOf } from '../../../base/values/reply.ts'
import type { Core } from '../../../core/gate/core.ts'
import { isTerminal, STATES } from '../../tasks/protocol/wire.ts'
import { KEEP_SKILL } from '../keeping/keeping.ts'
import { LEASE_MS, priceOf, type Rate } from '../wire.ts'
import type { Lease, Order } from './copy-table.ts'
import type { Keeper } from './keeper.ts'

const LEAST_BYTES = 16 * 2 ** 20
const RENEW_BEFORE_MS = LEASE_MS / 2
/** A keeper works out its price a little later than this agent does. */
const QUOTE_WITHIN_MS = HOUR_MS

/** It pays as a schedule does: within the limits, and on a tab if there is one. */
const BUYER: Caller = { kind: 'delegate', role: 'schedule', name: 'keepers', grant: ['agent.task'], tainted: false }

const outcomeSchema = z.object({ state: z.enum(STATES).optional(), approval_id: z.string().optional() })

/** Hires room from another agent if more or longer is needed. No second task begins while one is open. */
export async function hireRoom({ clock, gate, background }: Core, keeper: Keeper, neededBytes: number): Promise<void> {
  const { place, order: last } = keeper.state
  const next = last?.isOpen ? last : orderFor(keeper, neededBytes, Math.floor(clock.now()))
  if (!next) return
  const order = next.key === last?.key ? last : next
  keeper.update({ order: { ...order, isOpen: true } })
  const { bytes, maxPrice, key, isPaidFor } = order
  const task = { agent_address: place.address, skill: KEEP_SKILL, params: { bytes } }
  const reply = await gate.call(BUYER, 'agent.task', { ...task, max_price: maxPrice, idempotency_key: key })
  background.signal.throwIfAborted()
  const { state, approval_id } = reply.ok ? outcomeSchema.parse(reply.result) : {}
  if (!reply.ok || (state && isTerminal(state))) keeper.update({ order: { ...order, isOpen: false } })
  resultOf(reply)
  if (state === 'completed') {
    const { lease, room } = keeper.state
    const hired = { bytes, untilMs: order.atMs + LEASE_MS }
    return keeper.update({ lease: isPaidFor ? lease : hired, room: room && { ...room, ...hired } })
  }
  if (approval_id) throw new AgentError('unavailable', `Its price waits for the owner, in the request ${approval_id}.`)
  if (isPaidFor) throw new AgentError('forbidden', 'It has forgotten the room that it was paid for.')
  throw new AgentError('unavailable', `The task that hires it is ${state}. See \`agent task list\`.`)
}

/**
 * What is due follows from this agent's own record and from the keeper's first price. So a keeper gains nothing by
 * saying that its time is up, that its quota has grown, or that it costs more.
 */
function orderFor(keeper: Keeper, neededBytes: number, nowMs: number): Order | undefined {
  const { room, place, lease = { bytes: 0, untilMs: 0 } } = keeper.state
  if (!room || keeper.isDevice) return undefined
  // A keeper promises no less than it holds, and it drops nothing for an agent whose time is up.
  const heldBytes = Math.min(room.usedBytes, lease.bytes)
  const doubled = 2 ** Math.ceil(Math.log2(Math.max(LEAST_BYTES, neededBytes, heldBytes)))
  const bytes = Math.min(doubled, room.mostBytes)
  const covers = (given: Lease): boolean => given.bytes >= bytes && given.untilMs > nowMs + RENEW_BEFORE_MS
  if (room.mostBytes === 0 && room.untilMs < nowMs + RENEW_BEFORE_MS) {
    throw new AgentError('forbidden', `It does not offer ${KEEP_SKILL}, or has no room left.`)
  }
  if (room.mostBytes === 0 || covers(room)) return undefined
  const isPaidFor = covers(lease)
  // The two clocks may differ a little.
  if (isPaidFor && room.bytes >= bytes && room.untilMs > nowMs) return undefined
  const unused = BigInt(lease.bytes) * BigInt(Math.max(0, Math.floor(lease.untilMs) - nowMs - QUOTE_WITHIN_MS))
  const rate = isPaidFor ? undefined : acceptedRate(keeper)
  return {
    // Nothing that the keeper says is in the key, so it cannot bring about a second task on one day.
    key: `${place.address} ${doubled} ${isPaidFor} ${Math.floor(nowMs / DAY_MS)}`,
    bytes,
    maxPrice: String(rate ? priceOf(rate, BigInt(bytes) * BigInt(LEASE_MS) - unused) : 0n),
    atMs: nowMs,
    isPaidFor,
    isOpen: true,
  }
}

function acceptedRate(keeper: Keeper): Rate {
  const asked = keeper.state.room?.rate ?? { price: '0', bytes: 1 }
  const { firstRate = asked } = keeper.state
  keeper.update({ firstRate })
  if (BigInt(asked.price) * BigInt(firstRate.bytes) <= BigInt(firstRate.price) * BigInt(asked.bytes)) return asked
  const advice = 'To pay it, take it out of `keepers` and then name it again.'
  throw new AgentError('forbidden', `It has raised its price. ${advice}`)
}
