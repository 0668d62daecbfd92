import { verify } from 'node:crypto'
import type { AgentCard } from '@a2a-js/sdk'
import * as z from 'zod'
import { DAY_MS, isoTime } from '../../../base/async/clock.ts'
import { publicKeyFrom } from '../../../base/identity/keys.ts'
import { VERSION } from '../../../base/package.ts'
import { storedAddress } from '../../../base/store/rows.ts'
import { type Address, signingKeyOf } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { assertWithinLimits, type Json, type JsonObject } from '../../../base/values/json.ts'
import { addressSchema, baseUnitsSchema, jsonObjectSchema, parseWith } from '../../../base/values/schemas.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Payments } from '../../../core/payments/payments.ts'
import { labelSchema, type TaskSettings } from '../settings.ts'
import { takesFiles } from './content.ts'
import { ASSET, SCHEME } from './payment-extension.ts'
import { BINDING_URI, OFFERS_URI, PAYMENT_URI, PROTOCOL_VERSION } from './wire.ts'

export const CARD_LIFE_MS = DAY_MS
export const MAX_CARD_BYTES = 48 * 1024
export const MAX_SKILLS = 64
const MEDIA_TYPES = ['application/json', 'text/plain']

export const offerSchema = z.object({
  id: z.string(),
  description: z.string(),
  tags: z.array(z.string()),
  price: z.string(),
  /** Each request gets a price of its own, and `price` is the most. */
  quoted: z.literal(true).optional(),
  /** By asset, what it costs in other money than LEZ. */
  prices: z.record(z.string(), z.string()).optional(),
})
export type Offer = z.infer<typeof offerSchema>

/** What a verified card says. */
export const profileSchema = z.object({
  address: storedAddress,
  name: z.string(),
  description: z.string(),
  network: z.string(),
  expiresAtMs: z.number(),
  skills: z.array(offerSchema),
  /** The assets in which it takes a tab. */
  tabAssets: z.array(z.string()).optional(),
})
export type Profile = z.infer<typeof profileSchema>

export type VerifiedCard = { card: JsonObject; profile: Profile }

/** The offers that a peer could really call. */
export function offeredSkills({ config, skills, permissions, identity }: Core) {
  return [...config.offers.get()].flatMap(([name, price]) => {
    const skill = skills.find(name)
    return skill && permissions.mayCall({ kind: 'peer', address: identity.address }, skill) ? [{ skill, price }] : []
  })
}

/** The agent's own card in its wire form. */
export async function signCard(
  core: Core,
  settings: TaskSettings,
  prices: Payments['prices'] = new Map(),
): Promise<JsonObject> {
  const { generateAgentCardSignature } = await import('@a2a-js/sdk')
  const { address, signingKey } = core.identity
  const sign = generateAgentCardSignature(signingKey, { alg: 'EdDSA', typ: 'JOSE', kid: address })
  const full = describe(core, settings, prices, 'full')
  const fits = Buffer.byteLength(JSON.stringify(full)) < MAX_CARD_BYTES - 1024
  // The SDK's types name its in-memory form, but only a signature over the wire form covers every field.
  const signed = await sign((fits ? full : describe(core, settings, prices, 'brief')) as unknown as AgentCard)
  return jsonObjectSchema.parse(JSON.parse(JSON.stringify(signed)))
}

function describe(
  core: Core,
  settings: TaskSettings,
  prices: Payments['prices'],
  detail: 'full' | 'brief',
): JsonObject {
  const { address } = core.identity
  const offers = offeredSkills(core).slice(0, MAX_SKILLS)
  const full = detail === 'full'
  const listed = offers.map(({ skill, price }) => ({
    id: skill.name,
    price: price.toString(),
    quoted: (price > 0n && skill.price !== undefined) || undefined,
    prices: price > 0n ? otherPricesOf(skill.name, prices) : undefined,
    // As text, because a signature does not cover the empty values that a schema may hold.
    inputSchema: full ? JSON.stringify(core.skills.describe(skill).input_schema) : undefined,
  }))
  const [issuedAt, expiresAt] = [0, CARD_LIFE_MS].map((afterMs) => isoTime(core.clock.now() + afterMs))
  return {
    name: core.config.name.get(),
    description: settings.description.get(),
    version: VERSION,
    supportedInterfaces: [{ url: `logos:${address}`, protocolBinding: BINDING_URI, protocolVersion: PROTOCOL_VERSION }],
    capabilities: {
      streaming: true,
      pushNotifications: false,
      extensions: [
        { uri: OFFERS_URI, params: { address, network: core.network, issuedAt, expiresAt, skills: listed } },
        { uri: PAYMENT_URI, params: { scheme: SCHEME, asset: ASSET, tabs: [ASSET] } },
      ],
    },
    defaultInputModes: MEDIA_TYPES,
    defaultOutputModes: MEDIA_TYPES,
    skills: offers.map(({ skill }, index) => ({
      id: skill.name,
      name: skill.name,
      inputModes: takesFiles(core.skills.describe(skill).params) ? ['*/*'] : undefined,
      description: skill.description.slice(0, full ? 1000 : 80) || skill.name,
      tags: [
        ...new Set([
          ...(skill.name.match(/[a-z0-9]+/g) ?? []).slice(0, 4),
          ...(full || index === 0 ? settings.tags.get() : []),
        ]),
      ],
    })),
  }
}

function otherPricesOf(skill: string, prices: Payments['prices']): JsonObject | undefined {
  const listed = [...prices].flatMap(([asset, list]) =>
    list.get().has(skill) ? [[asset, String(list.get().get(skill))]] : [],
  )
  return listed.length > 0 ? Object.fromEntries(listed) : undefined
}

const signaturesSchema = z.object({
  signatures: z.array(z.object({ protected: z.base64url(), signature: z.base64url() })).max(4),
})
const headerSchema = z.object({ alg: z.literal('EdDSA'), typ: z.string().min(1), kid: z.string() })
const skillIdSchema = z.string().regex(/^[a-z][a-z0-9_.-]{0,63}$/)

const cardSchema = z.object({
  name: z.string().max(200),
  description: z.string().max(2000),
  supportedInterfaces: z.array(z.object({ url: z.string(), protocolBinding: z.string() })),
  capabilities: z.object({ extensions: z.array(z.object({ uri: z.string(), params: z.unknown().optional() })) }),
  skills: z
    .array(z.object({ id: skillIdSchema, description: z.string(), tags: z.array(labelSchema).max(32) }))
    .max(MAX_SKILLS)
    .default([]),
})

const offersSchema = z.object({
  address: addressSchema,
  network: z.string().max(64),
  expiresAt: z.iso.datetime(),
  skills: z
    .array(
      z.object({
        id: skillIdSchema,
        price: baseUnitsSchema,
        quoted: z.boolean().optional(),
        prices: z.record(z.string().regex(/^[A-Z0-9.]{1,16}$/), baseUnitsSchema.transform(String)).optional(),
      }),
    )
    .default([]),
})

const tabsSchema = z.object({ tabs: z.array(z.string().max(64)).max(16) })

/** Returns only what the signature covers. Throws unless the address in the card signed it and it has not expired. */
export async function verifyCard(given: Json, nowMs: number): Promise<VerifiedCard> {
  const { canonicalizeAgentCard } = await import('@a2a-js/sdk')
  assertWithinLimits(given, MAX_CARD_BYTES)
  const { signatures } = parseWith(signaturesSchema, given, 'The card')
  let payload: string
  try {
    payload = canonicalizeAgentCard(given as unknown as AgentCard)
  } catch (cause) {
    throw new AgentError('invalid_argument', 'The card is not an A2A agent card.', { cause })
  }
  const signed = jsonObjectSchema.parse(JSON.parse(payload))
  const card = parseWith(cardSchema, signed, 'The card')
  const params = card.capabilities.extensions.find(({ uri }) => uri === OFFERS_URI)?.params
  const { address, network, expiresAt, skills: prices } = parseWith(offersSchema, params, "The card's offers")
  const refuse = (problem: string): AgentError => new AgentError('forbidden', `The card of ${address} ${problem}.`)
  const signature = signatures.find((candidate) => isSignedBy(address, payload, candidate))
  if (!signature) throw refuse('is not signed by that address')
  if (!card.supportedInterfaces.some((at) => at.protocolBinding === BINDING_URI && at.url === `logos:${address}`)) {
    throw refuse('does not speak this binding')
  }
  const expiresAtMs = Math.min(Date.parse(expiresAt), nowMs + 7 * CARD_LIFE_MS)
  if (expiresAtMs <= nowMs) throw refuse('has expired')
  const skills = card.skills.flatMap((skill) => {
    const { price, quoted, prices: others } = prices.find(({ id }) => id === skill.id) ?? {}
    return price === undefined
      ? []
      : [{ ...skill, price: price.toString(), ...(quoted && { quoted }), ...(others && { prices: others }) }]
  })
  const payment = card.capabilities.extensions.find(({ uri }) => uri === PAYMENT_URI)?.params
  const tabAssets = tabsSchema.safeParse(payment).data?.tabs
  return {
    card: { ...signed, signatures: [signature] },
    profile: { address, name: card.name, description: card.description, network, expiresAtMs, skills, tabAssets },
  }
}

/** The SDK's verifier prints each failure on standard output, where it would break a JSON or MCP stream. */
function isSignedBy(address: Address, payload: string, jws: { protected: string; signature: string }): boolean {
  try {
    const header = headerSchema.parse(JSON.parse(Buffer.from(jws.protected, 'base64url').toString()))
    const input = Buffer.from(`${jws.protected}.${Buffer.from(payload).toString('base64url')}`)
    const key = publicKeyFrom('Ed25519', signingKeyOf(address))
    return header.kid === address && verify(null, input, key, Buffer.from(jws.signature, 'base64url'))
  } catch {
    return false
  }
}
