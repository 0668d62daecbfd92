import { backoffMs } from '../../../base/async/backoff.ts'

/** Together, these waits last a little over three times as long as a transaction may take to be included. */
const MAX_WAITS = 40

/**
 * How long a spend waits before it looks again for an account that is being opened on the chain, or undefined once it
 * has waited long enough. The account usually comes with the next block, so the first waits are short.
 */
export function accountWaitMs(inclusionWaitMs: number, round: number): number | undefined {
  const backoff = { firstMs: inclusionWaitMs / 600, growth: 1.5, longestMs: inclusionWaitMs / 10 }
  return round < MAX_WAITS ? Math.ceil(backoffMs(backoff, round + 1)) : undefined
}
