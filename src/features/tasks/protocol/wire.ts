import { hash } from 'node:crypto'
import * as z from 'zod'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import { isObject } from '../../../base/values/json.ts'
import { jsonSchema } from '../../../base/values/schemas.ts'

export const PROTOCOL_VERSION = '1.0'
export const BINDING_URI = 'urn:logos-agent:a2a:binding:1'
export const OFFERS_URI = 'urn:logos-agent:a2a:offers:1'
export const PAYMENT_URI = 'urn:logos-agent:a2a:payment:1'

export const REQUEST_FRAME = 'a2a.request'
export const RESPONSE_FRAME = 'a2a.response'

/** The JSON-RPC error of an agent whose queue is full. */
export const BUSY_CODE = -32000

/** The JSON-RPC error for a message id that was used before, for other content. */
export const CONFLICT_CODE = -32099

export const MAX_CHUNKS = 100_000

/** An artifact whose id starts with this holds a skill's streamed chunks, one part each. */
export const STREAM_ARTIFACT = 'stream-'
export const RESULT_ARTIFACT = 'result'

const TERMINAL = ['completed', 'failed', 'canceled', 'rejected'] as const
export const STATES = ['submitted', 'working', 'input-required', 'auth-required', ...TERMINAL] as const
export type State = (typeof STATES)[number]
export type OpenState = Exclude<State, (typeof TERMINAL)[number]>

export function isTerminal(state: State): state is Exclude<State, OpenState> {
  return (TERMINAL as readonly State[]).includes(state)
}

/** Whether the task waits for its caller. */
export function isInterrupted(state: State): boolean {
  return state === 'input-required' || state === 'auth-required'
}

export function wireState(state: State): string {
  return `TASK_STATE_${state.toUpperCase().replace('-', '_')}`
}

const STATE_BY_WIRE_NAME = new Map(STATES.map((state) => [wireState(state), state]))

export const stateSchema = z
  .string()
  .transform((name) => STATE_BY_WIRE_NAME.get(name))
  .pipe(z.enum(STATES, 'Expected a task state, such as TASK_STATE_WORKING.'))

export const idSchema = z.string().min(1).max(256)
const structSchema = z.custom<JsonObject>(isObject, 'Expected an object.')

export const partSchema = z
  .object({
    text: z.string().optional(),
    raw: z.string().optional(),
    url: z.string().optional(),
    data: jsonSchema.optional(),
    filename: z.string().optional(),
    mediaType: z.string().optional(),
    metadata: structSchema.optional(),
  })
  .refine(
    ({ text, raw, url, data }) => [text, raw, url, data].filter((content) => content !== undefined).length === 1,
    'A part holds exactly one of text, raw, url and data.',
  )
export type Part = z.infer<typeof partSchema>

export const messageSchema = z.object({
  messageId: idSchema,
  role: z.enum(['ROLE_USER', 'ROLE_AGENT']),
  parts: z.array(partSchema).min(1),
  taskId: z.string().max(256).optional(),
  contextId: z.string().max(256).optional(),
  metadata: structSchema.optional(),
})
export type Message = z.infer<typeof messageSchema>

const artifactSchema = z.object({ artifactId: idSchema, parts: z.array(partSchema).default([]) })
export type Artifact = z.infer<typeof artifactSchema>

const statusSchema = z.object({
  state: stateSchema,
  message: z.object({ parts: z.array(partSchema).default([]), metadata: structSchema.optional() }).optional(),
})
export type Status = z.infer<typeof statusSchema>

const taskSchema = z.object({
  id: idSchema,
  contextId: z.string().max(256).optional(),
  status: statusSchema,
  artifacts: z.array(artifactSchema).default([]),
})

const countSchema = z.int().nonnegative().optional()

/** A2A's `StreamResponse`: exactly one field is set. */
export const eventSchema = z.object({
  task: taskSchema.optional(),
  message: z.object({ parts: z.array(partSchema) }).optional(),
  statusUpdate: z
    .object({ status: statusSchema, metadata: z.object({ chunks: countSchema, artifacts: countSchema }).optional() })
    .optional(),
  artifactUpdate: z
    .object({
      artifact: artifactSchema,
      append: z.boolean().optional(),
      metadata: z.object({ index: countSchema }).optional(),
    })
    .optional(),
})
export type TaskEvent = z.infer<typeof eventSchema>

const requestIdSchema = z.union([idSchema, z.int()])
export type RequestId = z.infer<typeof requestIdSchema>

/** A JSON-RPC request with A2A's service parameters beside it. Without `id` it gets no answer. */
export const requestSchema = z.object({
  jsonrpc: z.literal('2.0'),
  id: requestIdSchema.optional(),
  method: z.string(),
  params: jsonSchema.optional(),
  serviceParameters: z.record(z.string(), z.string()).optional(),
})
export type Request = z.infer<typeof requestSchema>

export const responseSchema = z.object({
  id: requestIdSchema,
  result: jsonSchema.optional(),
  error: z.object({ code: z.int(), message: z.string() }).optional(),
})
export type Response = z.infer<typeof responseSchema>

export function requestFrame(method: string, params: Json, id?: RequestId, extension?: string): JsonObject {
  const serviceParameters = { 'A2A-Version': PROTOCOL_VERSION, 'A2A-Extensions': extension }
  return { jsonrpc: '2.0', id, method, params, serviceParameters }
}

export function digestOf(text: string): string {
  return hash('sha256', text)
}

/** Both sides derive the id, so a repeated message finds its task and a buyer can cancel before any answer. */
export function taskIdOf(buyer: string, provider: string, messageId: string): string {
  return digestOf(`${buyer}\n${provider}\n${messageId}`).slice(0, 32)
}

/** The form of the ids that agents make for tasks, tabs and deposits. */
export const hexIdSchema = z.string().regex(/^[0-9a-f]{32}$/)

export function isSupportedVersion(version: string): boolean {
  return /^1\.0(\.\d+)?$/.test(version)
}
