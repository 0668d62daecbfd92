import * as z from 'zod'
import type { Identity } from '../../base/identity/identity.ts'
import { verifySignature } from '../../base/identity/keys.ts'
import { type Address, addressOf, signingKeyOf } from '../../base/values/address.ts'
import { jsonSchema } from '../../base/values/schemas.ts'
import { groupIdSchema, MAX_MEMBERS } from './roster.ts'

export const MAX_POST_BYTES = 2 * 1024 * 1024

/** One frame to a group. `previous` is its sender's post before it, and `version` the roster that its sender had. */
export const postSchema = z.object({
  group: groupIdSchema,
  number: z.int(),
  previous: z.int(),
  version: z.int(),
  kind: z.string().max(80),
  body: jsonSchema,
})

export type Post = z.infer<typeof postSchema>

/** The first byte of what is published on a group's topic. */
export const POSTS = 1
const RECEIPT = 2

const SIGNED_AT = 1 + 32 + 64
const marksSchema = z.array(z.tuple([z.string(), z.int()])).max(MAX_MEMBERS)

/** `marks` gives, for each sending device, the last of its posts that took effect here. */
export function encodeReceipt(identity: Identity, group: string, marks: Map<string, number>): Buffer {
  const text = Buffer.from(JSON.stringify([...marks]))
  const signature = identity.sign(`receipt/${group}`, text)
  return Buffer.concat([Uint8Array.of(RECEIPT), signingKeyOf(identity.address), signature, text])
}

/** What a receipt says about the device `own`, if anything. Throws if it is malformed or forged. */
export function readReceipt(bytes: Buffer, group: string, own: string): { from: Address; number: number } | undefined {
  const text = bytes.subarray(SIGNED_AT)
  const number = new Map(marksSchema.parse(JSON.parse(text.toString()))).get(own)
  if (number === undefined) return undefined
  const from = addressOf(bytes.subarray(1, 33))
  if (!verifySignature(from, `receipt/${group}`, text, bytes.subarray(33, SIGNED_AT))) throw new Error('Forged receipt')
  return { from, number }
}
