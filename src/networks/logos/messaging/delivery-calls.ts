import type { Clock } from '../../../base/async/clock.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../../base/values/json.ts'
import type { ModuleBus } from '../bus.ts'
import type { MessagingFinding, RateLimit } from './port.ts'

export const DELIVERY_MODULE = 'delivery_module'
const RLN_MODULE = 'liblogos_rln_module'
/** Builds after 0.3.3 use the second name. */
const RLN_NAMES = [RLN_MODULE, 'rln_module']

/** The module waits up to 30 s for its node. */
const CALL_TIMEOUT_MS = 35_000
const DEFAULT_RATE: RateLimit = { messages: 100, periodMs: 600_000 }

/** Release 0.4 has the methods of 0.3. */
export type ModuleVersion = '0.2' | '0.3'

/** `rate` is the limit to keep to. `granted` is the RLN module's word: 0 without a membership, `NaN` if it gave none. */
export type Membership = { state: string; rate?: RateLimit; granted?: number }

/** Gives the value of the module's result, and throws its failure. */
export async function invoke(bus: ModuleBus, method: string, ...args: unknown[]): Promise<Json | undefined> {
  const reply = await bus.call(DELIVERY_MODULE, method, args, { timeoutMs: CALL_TIMEOUT_MS })
  if (isObject(reply) && reply.success === true) return reply.value
  const cause = isObject(reply) ? reply.error : 'its reply is not a result'
  throw new AgentError('unavailable', `${DELIVERY_MODULE}.${method} failed: ${cause}.`)
}

export async function detectVersion(bus: ModuleBus): Promise<ModuleVersion> {
  const methods = await bus.methods(DELIVERY_MODULE)
  const offered = new Set(methods.map(({ name, argumentCount }) => `${name}/${argumentCount}`))
  // Releases before 0.2 have no channels, and carry payloads as text.
  const needed = ['createNode/1', 'start/0', 'send/2', 'subscribe/1', 'unsubscribe/1', 'channelSend/2']
  const missing = needed.filter((method) => !offered.has(method))
  if (missing.length === 0) return offered.has('getConnectionStatus/0') && offered.has('rlnState/0') ? '0.3' : '0.2'
  throw new AgentError(
    'unsupported',
    `This ${DELIVERY_MODULE} is neither version 0.2 nor 0.3: it lacks ${missing.join(', ')}. Install version 0.3.`,
  )
}

/** A node that reports `Ready` may still have no membership. Only the RLN module knows. */
export async function readMembership(bus: ModuleBus, clock: Clock): Promise<Membership> {
  const { state, registryId, rlnIdentifier, epochSizeSec } = objectOf(await invoke(bus, 'rlnState'))
  if (state === 'Disabled') return { state }
  const args = [registryId ?? '', rlnIdentifier ?? '', String(Math.floor(clock.now() / 1000))]
  const granted = await Promise.any(RLN_NAMES.map((name) => bus.call(name, 'get_epoch_quota', args)))
    .then((reply) => Number(objectOf(isObject(reply) && 'success' in reply ? reply.value : reply).rate_limit))
    .catch(() => Number.NaN)
  const rate = {
    messages: granted || DEFAULT_RATE.messages,
    periodMs: Number(epochSizeSec) * 1000 || DEFAULT_RATE.periodMs,
  }
  return { state: String(state), rate, granted }
}

export function membershipFinding({ state, rate, granted }: Membership, sendError = ''): MessagingFinding {
  const check = 'rate-limit membership'
  if (!rate) return { check, state: 'ok', detail: 'This network needs none.' }
  if (granted) return { check, state: 'ok', detail: `${rate.messages} messages every ${rate.periodMs / 1000} s.` }
  const mend = `Load ${RLN_MODULE} and liblogos_lez_rln_module, and fund their own wallet. They register in a few minutes.`
  return granted === 0 || state === 'Failed' || sendError.includes('no_usable_membership')
    ? { check, state: 'failed', detail: 'The node has no membership, so it cannot send.', mend }
    : { check, state: 'warning', detail: `RLN is ${state}, but ${RLN_MODULE} reports no quota.`, mend }
}

/** Modules give structured values as objects or as JSON text. */
function objectOf(value: unknown): JsonObject {
  const parsed: unknown = typeof value === 'string' ? JSON.parse(value) : value
  return isObject(parsed) ? parsed : {}
}
