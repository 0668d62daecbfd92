// The chain holds the price of the gas limit and of the bytes, and charges for the bytes and for the gas that was burnt
// (`fee_reserve` and `fee_actual_base` in the fee program's assess.rs).
import type { Cursor } from './books.ts'

export type Size = { gas: bigint; bytes: number }

/** More than any transfer of the agent's takes, and than what any other transaction takes beside its own content. */
export const TRANSFER: Size = { gas: 0n, bytes: 1024 }

/** The most that a transaction can cost in the next block. */
export function feeFor({ perGas, perByte }: Cursor, { gas, bytes }: Size): bigint {
  return gas * BigInt(perGas) + BigInt(bytes) * BigInt(perByte)
}

/** Leaves room for prices to rise while the transaction waits. */
export function feeWithRoom(cursor: Cursor, size: Size): bigint {
  return 2n * feeFor(cursor, size)
}
