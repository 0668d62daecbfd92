// What an agent and its keeper say to each other. docs/protocols/storage.md describes it.
import { createHash, createHmac } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { hostname } from 'node:os'
import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import { readBlocks } from '../../base/store/blocks.ts'
import { greatest } from '../../base/values/amount.ts'
import { addressSchema } from '../../base/values/schemas.ts'
import { LANE_BYTES, type Lane } from '../../core/channel/wire.ts'
import { cidSchema } from '../../networks/logos/storage/node-format.ts'

export const REQUEST_FRAME = 'keep.request'
export const ANSWER_FRAME = 'keep.answer'
/** The folder in a home for the backups that it sends, and for what it holds for others. All of it is ciphertext. */
export const KEEPERS_FOLDER = 'keepers'
/** So many objects fit in one network message. */
export const BATCH = 200
/** Room is promised for so long at a time. */
export const LEASE_MS = 30 * DAY_MS

const SMALLEST_COST_BYTES = 4096

const nameSchema = z.string().regex(/^[0-9a-f]{40}\.age$/)
const namesSchema = z.array(nameSchema).max(BATCH)
const digestSchema = z.base64().max(44)
const sizeSchema = z.int().min(0)
const headSchema = z.base64().max(16 * 1024)

/** `cid` is where to fetch it now. `tag` lets the agent recognise the name, address and bytes as its own. */
export const objectSchema = z.object({
  name: nameSchema,
  address: cidSchema,
  cid: cidSchema,
  bytes: sizeSchema,
  tag: digestSchema,
})
export type KeptObject = z.infer<typeof objectSchema>

export const requestSchema = z.object({
  /** Random. It is also the key of the proofs, so none can be worked out ahead. */
  id: z.hex().length(32),
  /** The secret of the lane on which the agent will call, if it loses its home. */
  lane: z.hex().length(2 * LANE_BYTES),
  drop: z
    .array(nameSchema)
    .max(2 * BATCH)
    .optional(),
  /**
   * `head` describes the backup, and only the phrase opens it. It takes the place only of the one whose head is
   * `replaces`, so that no home overwrites a backup that it has not heard of. `null` deletes the backup.
   */
  backup: z.object({ object: objectSchema, head: headSchema, replaces: headSchema.optional() }).nullish(),
  take: z.array(objectSchema).max(BATCH).optional(),
  check: namesSchema.optional(),
  serve: namesSchema.optional(),
  /** Lists what is held, newest first, from before this place. */
  list: sizeSchema.optional(),
})
export type Request = z.infer<typeof requestSchema>

/** The price of so many bytes for one lease. */
export const rateSchema = z.object({ price: z.string().regex(/^\d{1,39}$/), bytes: z.int().min(1) })
export type Rate = z.infer<typeof rateSchema>

/** The room that a keeper has promised, what of it is used, and the most that it would promise. */
export const roomSchema = z.object({
  bytes: sizeSchema,
  untilMs: sizeSchema,
  usedBytes: sizeSchema,
  mostBytes: sizeSchema,
  rate: rateSchema.optional(),
})
export type Room = z.infer<typeof roomSchema>

export const answerSchema = z.object({
  id: z.string().max(32),
  /** Only an agent that has been promised room is told. */
  machine: digestSchema.optional(),
  room: roomSchema,
  head: headSchema.optional(),
  proofs: z.record(nameSchema, digestSchema).optional(),
  served: z.array(objectSchema).max(BATCH).optional(),
  lacks: namesSchema.optional(),
  listed: z.object({ names: z.array(nameSchema).max(5 * BATCH), next: sizeSchema.optional() }).optional(),
})
export type Answer = z.infer<typeof answerSchema>

/** An agent is a keeper under its address. A person has many homes, so each device is one of its own. */
export const placeSchema = z.object({ address: addressSchema, device: z.hex().max(64).optional() })
export type Place = z.infer<typeof placeSchema>

const callSchema = z.union([z.object({ calledAtMs: z.number() }), z.object({ here: placeSchema })])
type Call = z.infer<typeof callSchema>

export function wrapCall(lane: Lane, call: Call): Buffer {
  return lane.wrap(Buffer.from(JSON.stringify(call)))
}

/** Anyone may publish on a topic, so what cannot be read is no error. */
export function readSealed<Value>(schema: z.ZodType<Value>, lane: Lane, payload: Uint8Array): Value | undefined {
  try {
    return schema.parse(JSON.parse(lane.unwrap(payload).toString()))
  } catch {
    return undefined
  }
}

export function readCall(lane: Lane, payload: Uint8Array): Call | undefined {
  return readSealed(callSchema, lane, payload)
}

/** What an object counts for in a quota. However small it is, it takes a block of the disk and a row. */
export function costOf(bytes: number): number {
  return Math.max(bytes, SMALLEST_COST_BYTES)
}

/** The price of bytes times milliseconds, rounded up. Only a free keeper asks nothing. */
export function priceOf(rate: Rate, byteMs: bigint): bigint {
  const [price, whole] = [BigInt(rate.price), BigInt(rate.bytes) * BigInt(LEASE_MS)]
  return price === 0n ? 0n : greatest(1n, (price * byteMs + whole - 1n) / whole)
}

/** HMAC-SHA-256 of `prefix` and then the whole file. */
export async function macOf(key: string | Buffer, prefix: string, path: string, signal: AbortSignal): Promise<string> {
  const mac = createHmac('sha256', key).update(prefix)
  for await (const block of readBlocks(path, { signal })) mac.update(block)
  return mac.digest('base64')
}

/** The same in two homes on one machine, and another for each agent that asks. */
export function machineTag(machine: string, asker: string): string {
  return createHash('sha256').update(`${asker} ${machine}`).digest('base64')
}

export function thisMachine(): string {
  const named = process.env.AGENT_MACHINE?.trim()
  if (named) return named
  try {
    return `${hostname()} ${readFileSync('/etc/machine-id', 'utf8').trim()}`
  } catch {
    return hostname()
  }
}
