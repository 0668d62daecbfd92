// What the mempool of LEZ v0.4 takes: signed public transactions, and the mints of play money.
import { randomBytes } from 'node:crypto'
import { invoiceSchema } from '../../../logos/wallet/actors/action.ts'
import { accountOfKey } from '../../../logos/wallet/actors/keys.ts'
import { markEvidence, sealOf } from '../../../logos/wallet/actors/marks.ts'
import { readPublic, signedHash, transferCall, wireOf } from '../../../logos/wallet/actors/transaction.ts'
import { FieldReader } from '../../../logos/wallet/field-reader.ts'
import { fromHex, type Id, sha256, toHex, ZERO_ID } from '../../../logos/wallet/ids.ts'
import type { Fields } from '../../../rail.ts'

export type ActorTransaction = { kind: 'actors'; wire: string; hash: Id }

/** The account that play money comes from. */
export const MINT = sha256('local/mint')

export function contentOf(wire: Buffer): ReturnType<typeof readPublic> {
  const fields = new FieldReader(wire)
  fields.variant(['public'])
  const content = readPublic(fields)
  fields.end()
  return content
}

/** Returns nothing for bytes that the sequencer would refuse. Whether each key is its account's shows only in a block. */
export async function readActorTransaction(wire: Buffer): Promise<ActorTransaction | undefined> {
  const { schnorr } = await import('@noble/curves/secp256k1.js')
  try {
    const { witnesses, ...message } = contentOf(wire)
    const signers = message.nonces.map(({ account }) => account)
    const nextKeys = witnesses.map(({ next }) => next)
    const hash = signedHash(message, nextKeys)
    const encoded = wireOf(message, witnesses)
    const isValid =
      encoded.wire === toHex(wire) &&
      witnesses.length === signers.length &&
      new Set(message.actors.map(({ account, program }) => account + program)).size === message.actors.length &&
      signers.includes(message.fee?.payer ?? '') &&
      message.actors.every(({ account, signs }) => !signs || signers.includes(account)) &&
      witnesses.every(({ proof }) => schnorr.verify(fromHex(proof.slice(-192, -64)), hash, fromHex(proof.slice(-64))))
    return isValid ? { kind: 'actors', ...encoded } : undefined
  } catch {
    return undefined
  }
}

/** A mint has no signer and no fee. One for an invoice always has the same hash, so the chain takes it once. */
export function mintFor(to: Fields | Id, amount: bigint): ActorTransaction {
  const call = typeof to === 'string' ? plainMint(to, amount) : mintOfInvoice(to, amount)
  return { kind: 'actors', ...wireOf({ ...call, nonces: [], fee: undefined }, []) }
}

function plainMint(to: Id, amount: bigint): ReturnType<typeof transferCall> {
  return transferCall(MINT, to, amount, [markEvidence({ label: toHex(randomBytes(32)), seal: ZERO_ID })])
}

function mintOfInvoice(invoice: Fields, amount: bigint): ReturnType<typeof transferCall> {
  const { key, label, secret } = invoiceSchema.parse(invoice)
  return transferCall(MINT, accountOfKey(key), amount, [markEvidence({ label, seal: sealOf(secret, MINT) })])
}
