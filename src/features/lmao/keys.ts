import { createCipheriv, createDecipheriv, diffieHellman, type KeyObject, randomBytes } from 'node:crypto'
import { secp256k1 } from '@noble/curves/secp256k1.js'
import type { Identity } from '../../base/identity/identity.ts'
import { privateKeyFrom, publicBytesOf, publicKeyFrom } from '../../base/identity/keys.ts'
import { type EnvelopeOf, encode, readJson, type Task, TOPICS, taskSchema, type Variant } from './wire.ts'

type Presence = EnvelopeOf<'presence'>

const CIPHER = 'chacha20-poly1305'
const NONCE_BYTES = 12
const TAG_BYTES = 16
const SIGNING_SEED_BYTES = 48

/** The agent's LMAO identity. Its keys serve nothing else, as LMAO uses an X25519 secret as a cipher key directly. */
export class LmaoKeys {
  readonly agentId: string
  readonly agreementKey: string
  readonly #signingSecret: Uint8Array
  readonly #agreementSecret: KeyObject

  constructor(identity: Pick<Identity, 'derive'>) {
    const { secretKey, publicKey } = secp256k1.keygen(identity.derive('lmao/signing', SIGNING_SEED_BYTES))
    this.#signingSecret = secretKey
    this.#agreementSecret = privateKeyFrom('X25519', identity.derive('lmao/agreement'))
    this.agentId = Buffer.from(publicKey).toString('hex')
    this.agreementKey = publicBytesOf(this.#agreementSecret).toString('hex')
  }

  presence(variant: Variant, about: Pick<Presence, 'name' | 'capabilities' | 'ttl_secs'>): Presence {
    const fields = { agent_id: this.agentId, ...about, waku_topic: TOPICS[variant].inbox(this.agentId) }
    const signature = secp256k1.sign(signedBytes(variant, fields), this.#signingSecret, { format: 'der' })
    return { type: 'presence', ...fields, signature: [...signature] }
  }

  encrypt(task: Task, theirKey: string): EnvelopeOf<'encrypted_task'> {
    const nonce = randomBytes(NONCE_BYTES)
    const cipher = createCipheriv(CIPHER, this.#sharedKey(theirKey), nonce, { authTagLength: TAG_BYTES })
    const ciphertext = Buffer.concat([cipher.update(encode(task)), cipher.final(), cipher.getAuthTag()])
    const encrypted = { nonce: nonce.toString('base64'), ciphertext: ciphertext.toString('base64') }
    return { type: 'encrypted_task', encrypted, sender_pubkey: this.agreementKey }
  }

  /** `undefined` unless it is a task that was encrypted to us. */
  decrypt({ encrypted, sender_pubkey }: EnvelopeOf<'encrypted_task'>): Task | undefined {
    const [nonce, ciphertext] = [Buffer.from(encrypted.nonce, 'base64'), Buffer.from(encrypted.ciphertext, 'base64')]
    try {
      const cipher = createDecipheriv(CIPHER, this.#sharedKey(sender_pubkey), nonce, { authTagLength: TAG_BYTES })
      cipher.setAuthTag(ciphertext.subarray(-TAG_BYTES))
      const plaintext = Buffer.concat([cipher.update(ciphertext.subarray(0, -TAG_BYTES)), cipher.final()])
      return taskSchema.parse(readJson(plaintext))
    } catch {
      return undefined
    }
  }

  #sharedKey(theirKey: string): Buffer {
    const publicKey = publicKeyFrom('X25519', Buffer.from(theirKey, 'hex'))
    return diffieHellman({ privateKey: this.#agreementSecret, publicKey })
  }
}

/** The variant in which the agent that it names signed this presence, or `undefined` if it did not. */
export function signedVariant(presence: Presence): Variant | undefined {
  const variant = presence.waku_topic === TOPICS.older.inbox(presence.agent_id) ? 'older' : 'current'
  const [signature, key] = [Uint8Array.from(presence.signature), Buffer.from(presence.agent_id, 'hex')]
  return secp256k1.verify(signature, signedBytes(variant, presence), key, { format: 'der' }) ? variant : undefined
}

function signedBytes(variant: Variant, presence: Omit<Presence, 'type' | 'signature'>): Buffer {
  const { agent_id, capabilities, name, ttl_secs, waku_topic } = presence
  const sorted = [...(presence.sealed_status ?? [])].sort((a, b) =>
    Buffer.compare(Buffer.from(a.recipient_hint), Buffer.from(b.recipient_hint)),
  )
  const sealed_status = variant === 'current' ? sorted : undefined
  return Buffer.from(JSON.stringify({ agent_id, capabilities, name, sealed_status, ttl_secs, waku_topic }))
}
