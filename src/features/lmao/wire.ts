/// <reference lib="es2024.string" />
import { createHash } from 'node:crypto'
import * as z from 'zod'
import { MAX_MESSAGE_BYTES } from '../../networks/logos/messaging/topics.ts'

/** LMAO exists in two variants, with different topics: `current` is vpavlin/lmao, and `older` is jimmy-claw/lmao. */
export const VARIANTS = ['current', 'older'] as const
export type Variant = (typeof VARIANTS)[number]

export const PRESENCE_TOPIC = '/lmao/1/presence/proto'

export const TOPICS = {
  current: {
    cards: '/lmao/1/discovery/proto',
    inbox: (agentId: string) => `/lmao/1/task-${agentId}/proto`,
    ack: (messageId: string) => `/lmao/1/ack-${messageId}/proto`,
    stream: (taskId: string) => `/lmao/1/stream-${taskId}/proto`,
  },
  older: {
    cards: '/waku-a2a/1/discovery/proto',
    inbox: (agentId: string) => `/waku-a2a/1/task/${agentId}/proto`,
    ack: (messageId: string) => `/lmao/1/ack/${messageId}/proto`,
    stream: (taskId: string) => `/waku-a2a/1/stream/${taskId}/proto`,
  },
}

/** Leaves room for the topic and a rate-limit proof. */
const MAX_PAYLOAD_BYTES = MAX_MESSAGE_BYTES - 10 * 1024

/** A compressed secp256k1 key. */
export const agentIdSchema = z.string().regex(/^0[23][0-9a-f]{64}$/)
const agreementKeySchema = z.string().regex(/^[0-9a-f]{64}$/i)
/** It becomes part of a topic. */
const taskIdSchema = z.string().regex(/^[\w-]{1,64}$/)
const bytesSchema = z.array(z.int().min(0).max(255))
const nameSchema = z.string().max(200)
const capabilitiesSchema = z.array(z.string().max(128)).max(64)

const messageSchema = z.object({
  role: z.string().max(32),
  parts: z.array(z.object({ type: z.literal('text'), text: z.string() })),
})

export const taskSchema = z.object({
  id: taskIdSchema,
  from: agentIdSchema,
  to: agentIdSchema,
  state: z.enum(['submitted', 'working', 'input_required', 'completed', 'failed', 'cancelled']),
  message: messageSchema,
  result: messageSchema.nullish(),
  session_id: z.string().max(128).nullish(),
  payload_cid: z
    .string()
    .regex(/^[A-Za-z0-9]{1,128}$/)
    .nullish(),
})

export const cardSchema = z.object({
  type: z.literal('agent_card'),
  name: nameSchema,
  description: z.string().max(4000),
  version: z.string().max(64),
  capabilities: capabilitiesSchema,
  public_key: agentIdSchema,
  intro_bundle: z.object({ agent_pubkey: agreementKeySchema, version: z.string().max(16) }).nullish(),
})

const envelopeSchema = z.discriminatedUnion('type', [
  taskSchema.extend({ type: z.literal('task') }),
  z.object({
    type: z.literal('encrypted_task'),
    encrypted: z.object({ nonce: z.base64(), ciphertext: z.string() }),
    sender_pubkey: agreementKeySchema,
  }),
  cardSchema,
  z.object({
    type: z.literal('presence'),
    agent_id: agentIdSchema,
    name: nameSchema,
    capabilities: capabilitiesSchema,
    waku_topic: z.string().max(200),
    ttl_secs: z.int().min(0),
    // The fields stand in the order in which they are signed.
    sealed_status: z
      .array(
        z.object({
          ciphertext: bytesSchema,
          ephemeral_pub: bytesSchema,
          nonce: bytesSchema,
          recipient_hint: bytesSchema,
        }),
      )
      .optional(),
    signature: bytesSchema,
  }),
  z.object({
    type: z.literal('stream_chunk'),
    task_id: taskIdSchema,
    chunk_index: z.int().min(0),
    text: z.string(),
    is_final: z.boolean(),
  }),
  z.object({ type: z.literal('ack'), message_id: z.string() }),
])

/** LMAO's reliable framing. Its history and Bloom filter are of no use to a receiver that keeps its own record. */
const frameSchema = z.object({ type: z.literal('Content'), content: bytesSchema })

export type Task = z.infer<typeof taskSchema>
export type Envelope = z.infer<typeof envelopeSchema>
export type EnvelopeOf<Type extends Envelope['type']> = Extract<Envelope, { type: Type }>

/** `frameId` is set where the sender waits for an acknowledgement. */
export type Received = { envelope: Envelope; frameId?: string }

/** `undefined` for anything that is not an LMAO message. */
export function decode(payload: Uint8Array): Received | undefined {
  const outer = readJson(payload)
  const frame = frameSchema.safeParse(outer).data
  const content = frame && Buffer.from(frame.content)
  const envelope = envelopeSchema.safeParse(content ? readJson(content) : outer).data
  return envelope && { envelope, frameId: content && frameIdOf(content) }
}

export function readJson(bytes: Uint8Array): unknown {
  try {
    return JSON.parse(Buffer.from(bytes).toString())
  } catch {
    return undefined
  }
}

/** LMAO's parser refuses half of a surrogate pair. */
export function encode(value: Envelope | Task): Buffer {
  return Buffer.from(JSON.stringify(value, (_, item) => (typeof item === 'string' ? item.toWellFormed() : item)))
}

export function frame(content: Buffer, senderId: string, nowMs: number): Buffer {
  const fields = {
    type: 'Content',
    message_id: frameIdOf(content),
    channel_id: senderId,
    sender_id: senderId,
    lamport_timestamp: Math.floor(nowMs),
    // A receiver holds back a frame whose history names one that it has not seen.
    causal_history: [],
    bloom_filter: null,
    content: [...content],
    repair_request: [],
  }
  return Buffer.from(JSON.stringify(fields))
}

export function frameIdOf(content: Buffer): string {
  return createHash('sha256').update(content).digest('hex')
}

export function fitsOneMessage(payload: Uint8Array): boolean {
  return payload.length <= MAX_PAYLOAD_BYTES
}

export function textMessage(role: 'user' | 'agent', text: string): Task['message'] {
  return { role, parts: [{ type: 'text', text }] }
}

export function textOf(message: Task['result']): string {
  return message?.parts.map(({ text }) => text).join('\n') ?? ''
}
