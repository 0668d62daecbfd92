import { randomBytes } from 'node:crypto'
import * as z from 'zod'
import type { Identity } from '../../../base/identity/identity.ts'
import { verifySignature } from '../../../base/identity/keys.ts'
import { addressSchema, jsonSchema } from '../../../base/values/schemas.ts'
import { MAX_CARD_BYTES } from '../protocol/card.ts'
import { digestOf } from '../protocol/wire.ts'

const presenceSchema = z.object({
  type: z.literal('presence'),
  address: addressSchema,
  atMs: z.int().nonnegative(),
  /** 0 is a goodbye. */
  ttlSeconds: z.int().min(0).max(3600),
  /** Names the agent's card. Null withdraws it. */
  cardDigest: z.hex().length(64).nullable(),
  signature: z.base64url().length(86),
  card: jsonSchema.optional(),
})
export type Presence = z.infer<typeof presenceSchema>

const announcementSchema = z.discriminatedUnion('type', [z.object({ type: z.literal('query') }), presenceSchema])
export type Announcement = z.infer<typeof announcementSchema>

const PURPOSE = 'a2a-presence'

export function contentTopicOf(topic: string): string {
  return `/logos-agent/1/agents-${digestOf(topic).slice(0, 16)}/proto`
}

/** The nonce keeps a relay from taking the query for a repeat. */
export function encodeQuery(): Buffer {
  return Buffer.from(JSON.stringify({ type: 'query', nonce: randomBytes(8).toString('hex') }))
}

export function encodePresence(
  identity: Identity,
  topic: string,
  claims: Pick<Presence, 'atMs' | 'ttlSeconds' | 'cardDigest' | 'card'>,
): Buffer {
  const signature = identity.sign(PURPOSE, signedText(topic, claims)).toString('base64url')
  return Buffer.from(JSON.stringify({ type: 'presence', address: identity.address, ...claims, signature }))
}

/** Undefined for bytes that are no announcement. */
export function decodeAnnouncement(payload: Uint8Array): Announcement | undefined {
  if (payload.length > MAX_CARD_BYTES + 1024) return undefined
  try {
    return announcementSchema.parse(JSON.parse(Buffer.from(payload).toString()))
  } catch {
    return undefined
  }
}

export function isAuthentic(presence: Presence, topic: string): boolean {
  const signature = Buffer.from(presence.signature, 'base64url')
  return verifySignature(presence.address, PURPOSE, signedText(topic, presence), signature)
}

function signedText(topic: string, claims: Pick<Presence, 'atMs' | 'ttlSeconds' | 'cardDigest'>): Buffer {
  return Buffer.from([claims.atMs, claims.ttlSeconds, claims.cardDigest ?? '', topic].join('\n'))
}
