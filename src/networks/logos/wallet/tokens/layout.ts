// The token program of LEZ v0.2: what it keeps in accounts, and its transactions as they stand in a block.
import { FieldReader } from '../field-reader.ts'
import { amountHex, fromHex, type Id, publicAccountId, sha256, toHex } from '../ids.ts'
import { listHex, noncesHex } from '../public/transaction.ts'
import type { PublicAccount } from '../sequencer.ts'

const TRANSFER = '00000000'
const INITIALIZE_ACCOUNT = '03000000'
/** The variant, a u128, and our reference. */
const TRANSFER_WORDS = { plain: 5, withReference: 13 }
/** Variant 0 of a holding is that of a fungible token: its definition, and a u128. */
const HOLDING = /^00([0-9a-f]{64})([0-9a-f]{32})$/

/** `reference` is what follows the amount in the instruction. The program reads no further than the amount. */
export type Transfer = { from: Id; to: Id; amount: bigint; reference?: Id }
export type SignedTransfer = Transfer & { signers: Id[]; hash: Id }

/** What the account holds, if it is a holding of a fungible token. */
export function holdingIn({ data }: PublicAccount, program: Id): { definition: Id; balance: bigint } | undefined {
  const [, definition, balance] = HOLDING.exec(data[program] ?? '') ?? []
  return definition && balance ? { definition, balance: new FieldReader(fromHex(balance)).amount() } : undefined
}

/** Variant 0 of a definition has a name, a supply, and perhaps an account with metadata. */
export function isFungibleDefinition({ data }: PublicAccount, program: Id): boolean {
  const fields = new FieldReader(fromHex(data[program] ?? ''))
  try {
    fields.variant(['fungible'])
    fields.bytes(fields.bytes(4).readUInt32LE())
    fields.amount()
    fields.optionalId()
    fields.end()
    return true
  } catch {
    return false
  }
}

/** `nonces` are the signers'. A signer need not be one of the call's accounts, and its nonce is used up all the same. */
export function transferMessage(program: Id, { from, to, amount, reference = '' }: Transfer, nonces: bigint[]): string {
  return message(program, [from, to], nonces, TRANSFER + amountHex(amount) + reference)
}

/** Makes an unused account, which must sign, an empty holding. */
export function openingMessage(program: Id, definition: Id, holding: Id, nonces: bigint[]): string {
  return message(program, [definition, holding], nonces, INITIALIZE_ACCOUNT)
}

/**
 * The transfers to or from `holding` whose bytes stand in a block, with one or two signers. Another transaction can
 * hold such bytes as its data, so each is true only if the sequencer has its hash in that block.
 */
export function transfersIn(block: Buffer, program: Id, holding: Id): SignedTransfer[] {
  const start = fromHex(program + listHex([], 2))
  const found = new Map<Id, SignedTransfer>()
  for (let at = block.indexOf(start); at >= 0; at = block.indexOf(start, at + 1)) {
    const transfer = readTransfer(block.subarray(at), holding)
    if (transfer) found.set(transfer.hash, transfer)
  }
  return [...found.values()]
}

function message(program: Id, accounts: Id[], nonces: bigint[], instruction: string): string {
  return program + listHex(accounts) + noncesHex(nonces) + listHex([instruction], instruction.length / 8)
}

function readTransfer(bytes: Buffer, holding: Id): SignedTransfer | undefined {
  const fields = new FieldReader(bytes)
  const count = (): number => fields.bytes(4).readUInt32LE()
  try {
    fields.bytes(36)
    const [from, to, signerCount] = [fields.id(), fields.id(), count()]
    if ((from !== holding && to !== holding) || signerCount > 2) return undefined
    fields.bytes(16 * signerCount)
    const words = count()
    if (!Object.values(TRANSFER_WORDS).includes(words) || toHex(fields.bytes(4)) !== TRANSFER) return undefined
    const amount = fields.amount()
    const reference = words === TRANSFER_WORDS.withReference ? fields.id() : undefined
    if (count() !== signerCount) return undefined
    const signers = Array.from({ length: signerCount }, () => publicAccountId(toHex(fields.bytes(96).subarray(64))))
    const hash = sha256(bytes.subarray(0, bytes.length - fields.bytesLeft))
    return { from, to, amount, reference, signers, hash }
  } catch {
    return undefined
  }
}
