// The accounts and Borsh layouts of logos-escrow 0.2 (github.com/drptbl/logos-escrow), which runs on LEZ v0.3.
import type { Deposit, DepositName, EscrowCall } from '../../../escrow.ts'
import { FieldReader } from '../field-reader.ts'
import { amountHex, fromHex, type Id, littleEndian, programAccountId, sha256, toHex } from '../ids.ts'

/** Its author's deployment on the v0.3 testnet. */
export const TESTNET_ESCROW = 'H1VFAwgBoB8ECWQntzNVE7NpyFneVmtGFmZhJGwcT3sF'

/** In the order of their numbers. */
export const ESCROW_CALLS = ['open', 'deliver', 'claim', 'release', 'refund', 'return'] as const
const STATES = ['open', 'delivered', 'returned', 'refunded'] as const

const SEED_DOMAIN = '/lez-escrow/v1/JobSeed/000000000'

const timeHex = (timeMs: number): string => toHex(littleEndian(BigInt(timeMs), 8))
const optionHex = (id: Id | undefined): string => (id === undefined ? '00' : `01${id}`)
const byteHex = (value: number): string => toHex([value])

export function depositAccount({ program, buyer, reference }: DepositName): Id {
  return programAccountId(program, fromHex(sha256(SEED_DOMAIN, fromHex(buyer + reference))))
}

export function encodeDeposit(deposit: Deposit): string {
  const { buyer, provider, payTo, refundTo, amount, released, claimed, deadlineMs, state } = deposit
  return [
    buyer + provider + payTo + refundTo,
    ...[amount, released, claimed].map(amountHex),
    timeHex(deadlineMs),
    byteHex(STATES.indexOf(state)),
    optionHex(deposit.result),
    optionHex(deposit.controller),
  ].join('')
}

/** Returns nothing unless the bytes are one whole record. */
export function decodeDeposit(hex: string): Deposit | undefined {
  const fields = new FieldReader(fromHex(hex))
  try {
    const deposit = {
      buyer: fields.id(),
      provider: fields.id(),
      payTo: fields.id(),
      refundTo: fields.id(),
      amount: fields.amount(),
      released: fields.amount(),
      claimed: fields.amount(),
      deadlineMs: fields.timeMs(),
      state: fields.variant(STATES),
      result: fields.optionalId(),
      controller: fields.optionalId(),
    }
    fields.end()
    return deposit
  } catch {
    return undefined
  }
}

/** The first account signs. Each call repeats what it needs of the record, and is refused unless that is right. */
export function encodeCall(name: DepositName, call: EscrowCall): { accounts: Id[]; instruction: string } {
  const { buyer, reference } = name
  const account = depositAccount(name)
  const encoded = (accounts: Id[], ...fields: string[]) => ({
    accounts: [...new Set(accounts)],
    instruction: byteHex(ESCROW_CALLS.indexOf(call.name)) + fields.join(''),
  })
  if (call.name === 'open') {
    const { provider, payTo, refundTo, amount, deadlineMs } = call.terms
    const parties = provider + payTo + refundTo
    return encoded([buyer, account], reference, parties, amountHex(amount), timeHex(deadlineMs), optionHex(undefined))
  }
  const { provider, payTo, refundTo, amount, released, claimed, deadlineMs, state } = call.deposit
  switch (call.name) {
    case 'deliver':
      return encoded([provider, account], call.result, timeHex(deadlineMs))
    case 'claim':
      return encoded([provider, account, payTo], buyer, reference, amountHex(released - claimed))
    case 'release':
      return encoded([buyer, account], reference, amountHex(amount - released))
    case 'refund': {
      const notBefore = timeHex(state === 'returned' ? 0 : deadlineMs)
      return encoded([buyer, account, refundTo], reference, amountHex(amount - released), notBefore)
    }
    case 'return':
      return encoded([provider, account])
  }
}

/**
 * The deposits that a block's calls of `program` open with `payout` as one of their two payout accounts. A public
 * message is the program, its accounts (each with a shard), the signers' nonces and the instruction, each list behind
 * its length.
 */
export function depositsOpenedIn(block: Buffer, program: Id, payout: Id): DepositName[] {
  const start = fromHex(`${program}02000000`)
  const names: DepositName[] = []
  for (let at = block.indexOf(start); at >= 0; at = block.indexOf(start, at + 1)) {
    const accountsAt = at + start.length
    const noncesAt = accountsAt + 2 * 64
    if (noncesAt + 4 > block.length) break
    const instructionAt = noncesAt + 4 + block.readUInt32LE(noncesAt) * 16 + 4
    if (block[instructionAt] !== ESCROW_CALLS.indexOf('open')) continue
    const idAt = (offset: number): Id => block.toString('hex', offset, offset + 32)
    const field = (index: number): Id => idAt(instructionAt + 1 + 32 * index)
    if (field(2) === payout || field(3) === payout)
      names.push({ program, buyer: idAt(accountsAt), reference: field(0) })
  }
  return names
}
