import { HOUR_MS, MINUTE_MS, SECOND_MS } from '../base/async/clock.ts'
import type { NetworkName } from '../base/store/home.ts'

/**
 * Every wait that depends on the network. On the public network messages are slow and rationed, and the chain makes a
 * block each minute and often takes several to include a transaction.
 */
export interface Timings {
  /** The shortest time between two looks at the chain, while money is expected. */
  chainPollMs: number
  /** How long a transaction may stay unseen before it is sent again. */
  inclusionWaitMs: number
  /** How long after a task's deadline its escrow ends. In that time the seller's delivery must reach the chain. */
  escrowMarginMs: number
  /** How long another agent has to answer with the keys at which it is paid. */
  payeeAnswerMs: number
  /** How long a hired agent may stay silent before delegation tries the next one. */
  sellerSilenceMs: number
  /** How many queries a search for agents sends. */
  searchQueries: number
  /** How long a search listens for answers. */
  searchMs: number
  /** Anyone can send a query, so after a short burst an agent answers at most one in this time. */
  queryAnswerGapMs: number
  /** An observer can repeat a device's question during pairing, so it is answered at most once in this time. */
  pairingAnswerGapMs: number
  /** How long an agent may give its owner no sign of life. */
  ownerSilenceMs: number
  /** How often an owner's device asks for a sign of life during a long call. */
  ownerProbeMs: number
  /** How long an owner's command listens for messages that are on their way. */
  ownerListenMs: number
}

export const TIMINGS: Readonly<Record<NetworkName, Readonly<Timings>>> = {
  local: {
    chainPollMs: 5,
    inclusionWaitMs: 1.5 * SECOND_MS,
    escrowMarginMs: 10 * MINUTE_MS,
    payeeAnswerMs: 30 * SECOND_MS,
    sellerSilenceMs: 15 * SECOND_MS,
    searchQueries: 3,
    searchMs: SECOND_MS,
    queryAnswerGapMs: SECOND_MS / 10,
    pairingAnswerGapMs: SECOND_MS / 4,
    ownerSilenceMs: 15 * SECOND_MS,
    ownerProbeMs: 5 * SECOND_MS,
    ownerListenMs: 2 * SECOND_MS,
  },
  logos: {
    chainPollMs: SECOND_MS,
    inclusionWaitMs: 10 * MINUTE_MS,
    escrowMarginMs: 6 * HOUR_MS,
    payeeAnswerMs: 3 * MINUTE_MS,
    sellerSilenceMs: MINUTE_MS,
    searchQueries: 1,
    searchMs: 4 * SECOND_MS,
    queryAnswerGapMs: MINUTE_MS,
    pairingAnswerGapMs: 10 * SECOND_MS,
    ownerSilenceMs: 30 * SECOND_MS,
    ownerProbeMs: MINUTE_MS,
    ownerListenMs: 15 * SECOND_MS,
  },
}
