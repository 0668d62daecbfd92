// What purchases and sales have in common. Each is stored as it is held, with its amounts as text.
import * as z from 'zod'
import { formatAmountOf, LEZ } from '../../base/values/amount.ts'
import { isObject } from '../../base/values/json.ts'
import { messageSchema, type Part, STATES, type State } from './protocol/wire.ts'

export const markSchema = z.literal(true).optional()
export const noResultSchema = z.enum(['failed', 'canceled', 'rejected'])

export const taskRecordSchema = z.object({
  id: z.string(),
  /** The other side: an address, or the URL of an HTTP agent. */
  peer: z.string(),
  contextId: z.string(),
  skill: z.string(),
  /** What its amounts count, unless that is LEZ. */
  asset: z.string().optional(),
  createdAtMs: z.number(),
  updatedAtMs: z.number(),
  /** When the task fails, if it is still open. */
  deadlineMs: z.number(),
  /** Its content was removed after 30 days. */
  archived: markSchema,
})

/** `stage` is where the task stands on our side, and each stage has the state that A2A shows for it. */
export type TaskRecord = z.infer<typeof taskRecordSchema> & { stage: { state: State } }

/** A part holds whatever a skill or a peer put in it. */
export const storedPartSchema = z.custom<Part>(isObject)
export const storedMessageSchema = messageSchema.extend({ parts: z.array(storedPartSchema) })
export const historySchema = z.array(storedMessageSchema)
export const artifactsSchema = z.array(z.object({ artifactId: z.string(), parts: z.array(storedPartSchema) }))

/** What may be large in a task. It is stored apart, so that a change of stage does not write it again. */
export type Content = { history: z.infer<typeof historySchema>; artifacts: z.infer<typeof artifactsSchema> }

/** What the task skills show of a task in either role. */
export const taskViewSchema = z.object({
  task_id: z.string(),
  agent_address: z.string(),
  skill: z.string(),
  context_id: z.string(),
  state: z.enum(STATES),
  paid: z.string(),
  asset: z.string().optional(),
  error: z.string().optional(),
  created_at: z.string(),
  updated_at: z.string(),
})

/** One of the task's amounts, for people. */
export function formatFor({ asset = LEZ.symbol }: Pick<TaskRecord, 'asset'>, amount: bigint | string): string {
  return formatAmountOf(amount, asset)
}

/** The task that a key in the wallet names, if `keyOf` made that key. */
export function taskIdIn(key: string, keyOf: (taskId: string) => string): string | undefined {
  const prefix = keyOf('')
  return key.startsWith(prefix) ? key.slice(prefix.length) : undefined
}
