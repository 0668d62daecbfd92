import { amountHex, deploymentHash } from '../ids.ts'
import { listHex, noncesHex } from '../public/transaction.ts'
import type { Release } from './release.ts'

/** `lez_core` 0.4, on LEZ v0.2. Nothing has a fee, and a deployment is one unsigned transaction. */
export const release04: Release = {
  signatures: [{ argumentCounts: [3, 4, 3, 4], takesStatistics: true }],
  identifierBytes: 16,
  registersAccounts: true,
  claimableAccounts: 16,
  refusedCalls: 'dropped',
  wordBytes: 4,
  transferFee: 0n,
  programFee: 'none',
  costs: {
    shieldedPayment: { proofs: 1, blocks: 1 },
    publicPayment: { proofs: 2, blocks: 2 },
    stamp: { proofs: 1, blocks: 1 },
    call: { proofs: 0, blocks: 1 },
    callThatSpends: { proofs: 2, blocks: 3 },
  },
  // The instruction is in 32-bit words. Variant 0 of the transfer program moves an amount, and variant 1 registers.
  publicMessages: {
    async transfer(sequencer, { from, to, amount, nonces }) {
      const { authenticated_transfer: program } = await sequencer.programs()
      return program + listHex([from, to]) + noncesHex(nonces) + listHex(['00000000', amountHex(amount)], 5)
    },
    async registration(sequencer, account) {
      const { authenticated_transfer: program } = await sequencer.programs()
      return program + listHex([account]) + noncesHex([0n]) + listHex(['01000000'])
    },
  },
  lastCallArguments: () => [],
  deployment: {
    accounts: () => 0,
    hashes: (binary) => [deploymentHash(binary)],
    arguments: (binary) => [binary],
  },
}
