// Public transactions of LEZ v0.4. The layout is that of lee/state_machine/src/transaction_message.rs, and of message.rs
// and witness_set.rs in lee/state_machine/src/public_transaction.
import type { FieldReader } from '../field-reader.ts'
import { amountHex, fromHex, fromLittleEndian, type Id, littleEndian, padded, sha256, toHex, ZERO_ID } from '../ids.ts'
import { listHex, messageHash, publicKeyOf } from '../public/transaction.ts'
import { KEY_STATE_BYTES, type KeyState, type Keys, keyStateAt, signingKey } from './keys.ts'

/** The programs that have no code (lee/state_machine/core/src/native_token.rs and program/mod.rs). */
export const NATIVE_TOKEN = ZERO_ID
export const PROGRAM_LOADER: Id = 'fe'.repeat(32)

/** What one program keeps in one account. An account's balance is its actor of the native token. */
export type Actor = { account: Id; program: Id }
/** A signature gives a program no say over an actor unless that is marked as `signs`. */
export type DeclaredActor = Actor & { signs: boolean }
/** Shows that an account which is not on the chain yet is a public one. Without it, the account cannot be paid. */
export type Evidence = { key: KeyState } | { program: Id; seed: Id }
export type Fee = { payer: Id; gasLimit: bigint; tip: bigint; maxFee: bigint }

/** What a transaction does: it hands `data`, in hex, to `root`, and can reach only `actors`. */
export type Call = { actors: DeclaredActor[]; root: Actor; data: string; evidence: Evidence[] }
export type Message = Call & { nonces: { account: Id; nonce: bigint }[]; fee: Fee | undefined }
/** `proof` is a signature and its key, behind the initial key at nonce 0. `next` is the key for the next nonce. */
export type Witness = { proof: string; next: KeyState }
export type Signer = Keys & { nonce: bigint }

const PROOF_BYTES = 96

export const bytesHex = (hex: string): string => listHex([hex], hex.length / 2)
const actorHex = ({ account, program }: Actor): string => account + program
const u64Hex = (value: bigint): string => toHex(littleEndian(value, 8))

/** Borsh writes a map in the order of its keys, and each entry here starts with its key. */
const mapHex = (entries: string[]): string => listHex(entries.toSorted())

/** All of a call that decides what it does. */
export function termsHex({ actors, root, data }: Call): string {
  return actorsHex(actors) + actorHex(root) + bytesHex(data)
}

function actorsHex(actors: DeclaredActor[]): string {
  return mapHex(actors.map((actor) => actorHex(actor) + (actor.signs ? '01' : '00')))
}

export function messageHex({ actors, root, data, nonces, fee, evidence }: Message): string {
  return [
    actorsHex(actors),
    mapHex(nonces.map(({ account }) => account)),
    // Two lists that only a private transaction may fill.
    listHex([]) + listHex([]),
    actorHex(root) + bytesHex(data),
    mapHex(nonces.map(({ account, nonce }) => account + amountHex(nonce))),
    fee ? `01${fee.payer}${u64Hex(fee.gasLimit)}${u64Hex(fee.tip)}${amountHex(fee.maxFee)}` : '00',
    listHex(evidence.map((item) => ('key' in item ? `00${item.key}` : `01${item.program}${item.seed}`))),
  ].join('')
}

/** What each signer signs. `nextKeys` are in the order of the signers' accounts. */
export function signedHash(message: Message, nextKeys: KeyState[]): Buffer {
  const prefix = padded('/LEE/v0.3/KeyedMessage/Public/')
  return fromHex(sha256(prefix, messageHash(messageHex(message)), fromHex(nextKeys.join(''))))
}

export function wireOf(message: Message, witnesses: Witness[]): { wire: string; hash: Id } {
  const body = messageHex(message) + listHex(witnesses.map(({ proof, next }) => bytesHex(proof) + next))
  return { wire: `00${body}`, hash: sha256(fromHex(body)) }
}

/** How many bytes the message is charged for once it is signed. */
export function signedSize(message: Message): number {
  const blank = message.nonces.map(({ nonce }) => ({
    proof: '00'.repeat(PROOF_BYTES + (nonce === 0n ? KEY_STATE_BYTES : 0)),
    next: '00'.repeat(KEY_STATE_BYTES),
  }))
  return wireOf(message, blank).wire.length / 2
}

export function messageFor(call: Call, signers: Signer[], fee: Fee): Message {
  return { ...call, fee, nonces: signers.map(({ id, nonce }) => ({ account: id, nonce })) }
}

/** The same arguments always give the same transaction. */
export async function sign(call: Call, signers: Signer[], fee: Fee): Promise<{ wire: string; hash: Id }> {
  const { schnorr } = await import('@noble/curves/secp256k1.js')
  const message = messageFor(call, signers, fee)
  const inOrder = signers
    .toSorted((one, other) => (one.id < other.id ? -1 : 1))
    .map((signer) => ({ ...signer, next: keyStateAt(signer.secret, signer.nonce + 1n) }))
  const nextKeys = inOrder.map(({ next }) => next)
  const hash = signedHash(message, nextKeys)
  const witnesses = inOrder.map(({ secret, nonce, initialKey, next }) => {
    const key = signingKey(secret, nonce)
    const signature = toHex(schnorr.sign(hash, key, new Uint8Array(32)))
    return { proof: (nonce === 0n ? initialKey : '') + signature + publicKeyOf(key), next }
  })
  return wireOf(message, witnesses)
}

/** `Message::Transfer` of native_token.rs. It burns no gas. */
export function transferCall(from: Id, to: Id, amount: bigint, evidence: Evidence[]): Call {
  const root = { account: from, program: NATIVE_TOKEN }
  const actors = [
    { ...root, signs: true },
    { account: to, program: NATIVE_TOKEN, signs: false },
  ]
  return { actors, root, data: `00${to}${amountHex(amount)}`, evidence }
}

/** What the call moves, if it is a plain transfer to a public account. */
export function transferIn({ actors, root, data }: Call): { from: Id; to: Id; amount: bigint } | undefined {
  if (root.program !== NATIVE_TOKEN || data.length !== 98 || !data.startsWith('00')) return undefined
  const to = data.slice(2, 66)
  if (!actors.some(({ account, program }) => account === to && program === NATIVE_TOKEN)) return undefined
  return { from: root.account, to, amount: fromLittleEndian(fromHex(data.slice(66))) }
}

export const readActor = (fields: FieldReader): Actor => ({ account: fields.id(), program: fields.id() })

/** How both kinds of transaction begin. */
export function readActors(fields: FieldReader): DeclaredActor[] {
  const actors = fields.list(() => ({ ...readActor(fields), signs: fields.variant([false, true]) }))
  fields.list(() => fields.id())
  fields.list(() => fields.u64())
  fields.list(() => readActor(fields))
  return actors
}

/** What both kinds of transaction have behind their execution. */
export function readSigning(fields: FieldReader): Omit<Message, 'actors' | 'root' | 'data'> & { witnesses: Witness[] } {
  const keyState = (): KeyState => toHex(fields.bytes(KEY_STATE_BYTES))
  return {
    nonces: fields.list(() => ({ account: fields.id(), nonce: fields.amount() })),
    fee: fields.optional(() => ({
      payer: fields.id(),
      gasLimit: fields.u64(),
      tip: fields.u64(),
      maxFee: fields.amount(),
    })),
    evidence: fields.list(() =>
      fields.variant(['key', 'seed']) === 'key' ? { key: keyState() } : { program: fields.id(), seed: fields.id() },
    ),
    witnesses: fields.list(() => ({ proof: toHex(fields.sizedBytes()), next: keyState() })),
  }
}

/** Reads a public transaction from behind its tag. */
export function readPublic(fields: FieldReader): Message & { witnesses: Witness[] } {
  const actors = readActors(fields)
  return { actors, root: readActor(fields), data: toHex(fields.sizedBytes()), ...readSigning(fields) }
}
