import { AgentError, type ErrorCode, messageOf } from './errors.ts'
import type { Json } from './json.ts'

export type Failure = { ok: false; error: string; code: ErrorCode }

/** The envelope that every door answers with. */
export type Reply = { ok: true; result: Json } | Failure

export function failureOf(error: unknown): Failure {
  return { ok: false, error: messageOf(error), code: error instanceof AgentError ? error.code : 'internal' }
}

/** Never rejects. */
export async function replyOf(work: () => Json | Promise<Json>): Promise<Reply> {
  try {
    return { ok: true, result: await work() }
  } catch (error) {
    return failureOf(error)
  }
}

/** The result, or the failure thrown again as an `AgentError`. */
export function resultOf(reply: Reply): Json {
  if (reply.ok) return reply.result
  throw new AgentError(reply.code, reply.error)
}
