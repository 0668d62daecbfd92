import * as z from 'zod'
import type { ErrorCode } from '../../base/values/errors.ts'
import type { Reply } from '../../base/values/reply.ts'
import { jsonObjectSchema, jsonSchema } from '../../base/values/schemas.ts'
import type { Approval } from '../../core/gate/approval-terms.ts'

/** The kinds of frame between an owner's device and an agent. The channel authenticates both ends. */
export const FRAMES = {
  /** Device to agent. Names the device, and asks for a sign of life. */
  hello: 'owner.hello',
  /** Device to agent. */
  call: 'owner.call',
  /** Device to agent. Answered like a call. */
  pair: 'owner.pair',
  /** Agent to device. The answer to `hello`. */
  welcome: 'owner.welcome',
  /** Agent to device. Progress and streamed chunks of a call. */
  update: 'owner.update',
  /** Agent to device. */
  reply: 'owner.reply',
  /** Agent to device. */
  notices: 'owner.notices',
} as const

/** Notices of these kinds carry an `Approval`, and an `approval_id` with a `verdict`. */
export const APPROVAL_HELD = 'approval_held'
export const APPROVAL_ENDED = 'approval_ended'

/** What happens in the ordinary course of work. Every other kind, also one that is added later, is an alert. */
export const ROUTINE_KINDS: readonly string[] = [
  'income',
  'spend',
  'chat',
  'share',
  'group_invitation',
  'task_ended',
  'refund_received',
  'late_answer',
]

export const datedNoticeSchema = z.object({
  kind: z.string(),
  text: z.string(),
  data: jsonObjectSchema.optional(),
  at: z.string(),
})
export type DatedNotice = z.infer<typeof datedNoticeSchema>

const id = z.uuid()
const name = z.string().max(80)
/** It takes any error code, because the agent may be of a newer release than the device. */
export const receivedReplySchema: z.ZodType<Reply> = z.union([
  z.object({ ok: z.literal(true), result: jsonSchema.default(null) }),
  z.object({ ok: z.literal(false), error: z.string(), code: z.string() as z.ZodType<ErrorCode> }),
])

/** A held request as a device takes it from an agent. Its dates are checked, because the device computes with them. */
export const receivedApprovalSchema: z.ZodType<Approval> = z.object({
  approval_id: name,
  kind: z.string(),
  terms: jsonObjectSchema,
  summary: z.string(),
  reason: z.string(),
  requested_by: z.string(),
  created_at: z.iso.datetime(),
  expires_at: z.iso.datetime(),
})

export const helloFrame = z.object({ name, waiting_for: id.optional() })
/** A device names at most this many earlier requests that a call looks like. */
export const MAX_RESEMBLED = 64
/** `resembles` holds earlier requests with the same terms, whose outcomes the caller has not seen. */
export const callFrame = z.object({
  id,
  skill: z.string(),
  params: jsonSchema,
  deadline_ms: z.number(),
  resembles: z.array(id).max(MAX_RESEMBLED).optional(),
})
export const pairFrame = z.object({ id, code: name })
/** `not_running` repeats `waiting_for` if the agent is not at work on that call. */
export const welcomeFrame = z.object({ name, not_running: id.optional() })
export const updateFrame = z.object({
  id,
  progress: z.object({ stage: z.string(), done: z.number().optional(), total: z.number().optional() }).optional(),
  chunks: z.array(jsonSchema),
})
/** `fleeting` marks a reply as disposable: the call changed nothing, so a device that missed it just asks again. */
export const replyFrame = z.object({ id, reply: receivedReplySchema, fleeting: z.boolean() })
export const noticesFrame = z.array(datedNoticeSchema.extend({ at: z.iso.datetime() }))

/** The start of an outcome, to follow the name of its request in a sentence. */
export function describeOutcome(reply: Reply): string {
  return reply.ok ? `has finished: ${JSON.stringify(reply.result).slice(0, 500)}` : `failed: ${reply.error}`
}
