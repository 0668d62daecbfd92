// `sendTransaction`, for the public transfers, registrations and token calls that an agent signs itself.

import { FieldReader } from '../../logos/wallet/field-reader.ts'
import { fromHex, fromLittleEndian, type Id, publicAccountId, sha256, toHex, ZERO_ID } from '../../logos/wallet/ids.ts'
import { messageHash } from '../../logos/wallet/public/transaction.ts'
import type { ReleaseName } from '../../logos/wallet/releases/releases.ts'
import { TRANSFER_PROGRAM } from './programs.ts'
import type { Transaction } from './rules.ts'
import { TOKEN_PROGRAM } from './stock-programs.ts'

const WITNESS_BYTES = 96

/** Returns nothing for bytes that the sequencer would refuse, and for a call of any other program. */
export async function readSigned(wire: Buffer, release: ReleaseName): Promise<Transaction | undefined> {
  const { schnorr } = await import('@noble/curves/secp256k1.js')
  try {
    const fields = new FieldReader(wire)
    const hasFees = release === '0.5'
    fields.variant(['public'])
    const program = fields.id()
    const accounts = fields.list(() => toHex(fields.bytes(hasFees ? 64 : 32).subarray(0, 32)))
    const nonces = fields.list(() => fields.amount())
    const instruction = Buffer.concat(fields.list(() => fields.bytes(hasFees ? 1 : 4)))
    const payer = hasFees ? fields.optionalId() : undefined
    // The gas limit, the tip and the highest fee.
    if (hasFees) fields.bytes(32)
    const witnesses = fields.list(() => fields.bytes(WITNESS_BYTES))
    fields.end()

    const hash = messageHash(toHex(wire.subarray(1, -4 - witnesses.length * WITNESS_BYTES)))
    if (!witnesses.every((witness) => schnorr.verify(witness.subarray(0, 64), hash, witness.subarray(64))))
      return undefined
    const signers: Id[] = witnesses.map((witness) => publicAccountId(toHex(witness.subarray(64))))
    const [from = '', to] = accounts
    if (signers.length !== nonces.length || (hasFees && !signers.includes(payer ?? ''))) return undefined
    const signed = {
      hash: sha256(wire.subarray(1)),
      nonces: Object.fromEntries(signers.map((id, index) => [id, nonces[index] ?? 0n])),
      payer,
      wire: toHex(wire),
    }
    if (!hasFees && program === TOKEN_PROGRAM)
      return { ...signed, kind: 'call', program, accounts, signers, instruction: toHex(instruction) }
    if (!signers.includes(from) || program !== (hasFees ? ZERO_ID : TRANSFER_PROGRAM)) return undefined
    if (!hasFees && instruction.equals(fromHex('01000000'))) return { ...signed, kind: 'register', account: from }
    if (!to || instruction.length !== (hasFees ? 17 : 20) || instruction[0] !== 0) return undefined
    const amount = fromLittleEndian(instruction.subarray(-16))
    return { ...signed, kind: 'transfer', from: { account: from }, to: { account: to }, amount, salt: '' }
  } catch {
    return undefined
  }
}
