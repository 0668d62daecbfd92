// Work on all of a device's agents at once. One that is away delays the answer by one time-out, and spoils nothing else.
import * as z from 'zod'
import type { Address } from '../../../base/values/address.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { isObject, type JsonObject } from '../../../base/values/json.ts'
import { jsonObjectSchema } from '../../../base/values/schemas.ts'
import { approvalSchema } from '../../../core/gate/approval-terms.ts'
import { knownAgentOutput } from '../results.ts'
import type { KnownAgent } from './agents.ts'

/** An agent that did not answer has `error` in place of the other fields. */
export function fleetOutput() {
  const agent = knownAgentOutput()
  const state = { status: jsonObjectSchema, pending: z.array(approvalSchema), problems: z.array(z.string()) }
  return z.array(z.union([agent.extend(state), agent.extend({ error: z.string() })]))
}
export type Fleet = z.infer<ReturnType<typeof fleetOutput>>

export function onEach<Result extends object>(
  agents: KnownAgent[],
  work: (agent: Address) => Promise<Result>,
): Promise<(KnownAgent & (Result | { error: string }))[]> {
  return Promise.all(
    agents.map(async (agent) => ({
      ...agent,
      ...(await work(agent.address).catch((error: unknown) => ({ error: messageOf(error) }))),
    })),
  )
}

/** What is amiss, by the agent's own status. Its `meta.doctor` says more, but takes long and may call a model. */
export function problemsIn({ paused, wallet, copies, messaging }: JsonObject): string[] {
  return [
    paused === true && 'paused',
    wallet === 'unavailable' && 'the wallet is unavailable',
    wallet === 'opening' && 'the wallet is opening',
    (copies === 'another stands by' || copies === 'standing by') && 'two copies are running',
    isObject(messaging) && messaging.problem !== undefined && 'messaging has a problem',
  ].filter((problem) => problem !== false)
}

/**
 * The agent for which a request with this id waits. `knows` looks at what this device has heard, and `refresh` asks
 * an agent for its requests. Failing all, it is the chosen agent, which can say what became of the request.
 */
export async function holderOf(
  id: string,
  agents: KnownAgent[],
  { knows, refresh }: { knows(agent: Address): boolean; refresh(agent: Address): Promise<unknown> },
): Promise<Address | undefined> {
  const holders = (): KnownAgent[] => agents.filter(({ address }) => knows(address))
  const ask = async ({ address }: KnownAgent): Promise<void> => {
    await refresh(address)
    if (!knows(address)) throw new AgentError('not_found', 'This agent does not hold it.')
  }
  if (holders().length === 0 && agents.length > 1) await Promise.any(agents.map(ask)).catch(() => {})
  if (holders().length > 1) {
    throw new AgentError('conflict', `Several agents have a request with the id ${id.slice(0, 40)}. Add --agent.`)
  }
  return (holders()[0] ?? agents.find(({ current }) => current))?.address
}
