import { amountHex, littleEndian, toHex, ZERO_ID } from '../ids.ts'
import { listHex, noncesHex } from '../public/transaction.ts'
import type { Release } from './release.ts'

/** The most gas that one public transaction may burn. Its payer must hold the price of all of it. */
export const GAS_LIMIT = 2_000_000

/** The gas limit, no tip, and the highest fee, all as the stock wallet sets them. */
const FEE_TERMS =
  toHex(littleEndian(BigInt(GAS_LIMIT), 8)) + '00'.repeat(8) + amountHex(BigInt(GAS_LIMIT + 100_000) * 64n)

/** A program is stored in one account for each segment of this size. */
export const SEGMENT_BYTES = 96 * 1024

/**
 * How many segments a RISC Zero binary takes, which the wallet must be told exactly. It stores only the program, and not
 * the kernel behind it. The layout is `R0BF`, a version, a header behind its length, and the program behind its length.
 */
export function segmentCount(binary: Buffer): number {
  const lengthAt = (offset: number): number => (offset + 4 <= binary.length ? binary.readUInt32LE(offset) : Infinity)
  return Math.ceil(Math.min(lengthAt(12 + lengthAt(8)) || Infinity, binary.length) / SEGMENT_BYTES)
}

/** The program in a binary that has no flaw. */
export function codeIn(binary: Buffer): Buffer {
  const start = 16 + binary.readUInt32LE(8)
  return binary.subarray(start, start + binary.readUInt32LE(start - 4))
}

/** `lez_core` 0.5, on LEZ v0.3. Public transactions pay for gas and bytes, and a program is a header and its segments. */
export const release05: Release = {
  signatures: [
    { argumentCounts: [3, 4, 3, 6], takesStatistics: true },
    { argumentCounts: [2, 3, 3, 6], takesStatistics: false },
  ],
  identifierBytes: 32,
  registersAccounts: false,
  claimableAccounts: 0,
  refusedCalls: 'included',
  wordBytes: 1,
  transferFee: 0n,
  async programFee(sequencer, transactions, bytes) {
    const { perGas, perByte } = await sequencer.highestNextPrices()
    return BigInt(transactions * GAS_LIMIT) * perGas + BigInt(bytes) * perByte
  },
  costs: {
    shieldedPayment: { proofs: 1, blocks: 1 },
    publicPayment: { proofs: 2, blocks: 2 },
    stamp: { proofs: 1, blocks: 1 },
    call: { proofs: 1, blocks: 2 },
    callThatSpends: { proofs: 3, blocks: 4 },
  },
  // The native token is the all-zero program, and its variant 0 moves an amount.
  publicMessages: {
    async transfer(_sequencer, { from, to, amount, payer, nonces }) {
      const accounts = listHex([from + ZERO_ID, to + ZERO_ID])
      return `${ZERO_ID}${accounts}${noncesHex(nonces)}${listHex(['00', amountHex(amount)], 17)}01${payer}${FEE_TERMS}`
    },
    registration: async () => undefined,
  },
  // The empty list gives each account the shard of the program that is called.
  lastCallArguments: (feePayer) => [feePayer, []],
  deployment: {
    accounts: (binary) => 1 + segmentCount(binary),
    hashes: () => [],
    // `true` makes the program immutable.
    arguments: (binary, [header, ...segments], feePayer) => [header, segments, binary, true, feePayer],
  },
}
