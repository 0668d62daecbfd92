// What purchases and sales have in common, in memory and as stored JSON.
import * as z from 'zod'
import { formatAmountOf, LEZ } from '../../base/values/amount.ts'
import { isObject } from '../../base/values/json.ts'
import { type Part, STATES, type State } from './protocol/wire.ts'

export const storedTaskSchema = z.object({
  id: z.string(),
  /** The other side: an address, or the URL of an HTTP agent. */
  peer: z.string(),
  contextId: z.string(),
  skill: z.string(),
  /** What its amounts count, unless that is LEZ. */
  asset: z.string().optional(),
  state: z.enum(STATES),
  createdAtMs: z.number(),
  updatedAtMs: z.number(),
  /** When the task fails, if it is still open. */
  deadlineMs: z.number(),
})

/** `stage` is where the task stands on our side, and each stage has the state that A2A shows for it. */
export type TaskRecord = Omit<z.infer<typeof storedTaskSchema>, 'state'> & { stage: { state: State } }

/** A part holds whatever a skill or a peer put in it. */
export const storedPartSchema = z.custom<Part>(isObject)

export const storedArtifactsSchema = z.array(z.object({ artifactId: z.string(), parts: z.array(storedPartSchema) }))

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
