// Stand-ins for two programs that every LEZ v0.2 chain starts with. Their instructions are RISC Zero words.
import {
  fromHex,
  fromLittleEndian,
  type Id,
  littleEndian,
  parseId,
  sha256,
  toBase58,
  toHex,
} from '../../logos/wallet/ids.ts'
import type { Program, ProgramAccount } from './programs.ts'

export const TOKEN_PROGRAM = sha256('local/token')
export const VAULT_PROGRAM = sha256('local/vault')

function demand(holds: unknown, what: string): asserts holds {
  if (!holds) throw new Error(`expected ${what}`)
}

/** The fields `{string, u128}` that follow an instruction's variant. */
function textAndAmount(instruction: Buffer): { text: Buffer; amount: bigint } {
  const length = instruction.readUInt32LE(4)
  const amountAt = 8 + Math.ceil(length / 4) * 4
  demand(instruction.length === amountAt + 16, 'a string and an amount')
  return { text: instruction.subarray(8, 8 + length), amount: fromLittleEndian(instruction.subarray(amountAt)) }
}

const holding = (definition: Id, balance: bigint): string => `00${definition}${toHex(littleEndian(balance, 16))}`
const definitionOf = ({ data }: ProgramAccount): Id => data.slice(2, 66)
const tokensOf = ({ data }: ProgramAccount): bigint => fromLittleEndian(fromHex(data.slice(66)))
const canClaim = ({ signed, data }: ProgramAccount): boolean => signed && data === ''

/** Instructions: `0` moves tokens (amount), `1` defines a token (name, supply), `3` opens an empty holding. */
export const token: Program = ([first, second], instruction) => {
  demand(first && second, 'two accounts')
  const variant = instruction.readUInt32LE(0)
  if (variant === 0) {
    // The program reads no further than the amount.
    demand(instruction.length >= 20, 'an amount')
    const amount = fromLittleEndian(instruction.subarray(4, 20))
    demand(first.signed && first.data !== '' && tokensOf(first) >= amount, 'a signer with the tokens')
    demand(canClaim(second) || definitionOf(second) === definitionOf(first), 'a holding of the same token')
    second.data = holding(definitionOf(first), tokensOf(second) + amount)
    first.data = holding(definitionOf(first), tokensOf(first) - amount)
  } else if (variant === 1) {
    const { text, amount } = textAndAmount(instruction)
    demand(canClaim(first) && canClaim(second), 'two unused signers')
    first.data = `00${toHex(Buffer.concat([littleEndian(BigInt(text.length), 4), text, littleEndian(amount, 16)]))}00`
    second.data = holding(first.id, amount)
  } else {
    demand(variant === 3 && first.data !== '' && canClaim(second), 'a definition and an unused signer')
    second.data = holding(first.id, 0n)
  }
}

/** Instruction `0` (recipient, amount) pays into the recipient's vault. An id in an instruction is base58 text. */
export const vault: Program = ([sender, recipientsVault], instruction) => {
  demand(sender && recipientsVault && instruction.readUInt32LE(0) === 0, 'a transfer with two accounts')
  const { text, amount } = textAndAmount(instruction)
  demand(toBase58(parseId(text.toString())) === text.toString(), 'an id in base58')
  sender.balance -= amount
  recipientsVault.balance += amount
}
