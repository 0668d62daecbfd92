// What a person must know to run on the public network. `agent doctor` reads it here, and a test holds
// docs/guides/going-live.md to it.
import { LEZ } from '../../base/values/amount.ts'
import { WALLET_MODULE } from './wallet/lez-module.ts'

/** Releases that fit together. `tested` says whether this agent has run against them, or they were only read. */
export const RELEASE_SETS = [
  { chain: 'v0.2', walletModule: '0.4', sequencerUrl: 'https://testnet-legacy.lez.logos.co', tested: true },
  { chain: 'v0.3', walletModule: '0.5', sequencerUrl: 'https://testnet.lez.logos.co', tested: false },
  { chain: 'v0.4', walletModule: '0.6', sequencerUrl: 'https://testnet.lez.logos.co', tested: false },
] as const

export const GOING_LIVE = {
  walletModule: WALLET_MODULE,
  /** Earlier releases name a registry of memberships that is no longer in use. */
  oldestModules: { delivery_module: '0.3.3', liblogos_rln_module: '0.12.0', liblogos_lez_rln_module: '5.1.0' },
  baseUnitsPerLez: 10n ** BigInt(LEZ.decimals),
  membership: {
    /** The module whose own wallet pays. */
    payerModule: 'liblogos_lez_rln_module',
    /** At the lowest fees. */
    mustHold: 182_800_000n,
    spent: 75_000_000n,
    /** What Logos's guide says to send, which leaves room for higher fees. */
    advised: 250_000_000n,
  },
  /** As others report it. We have measured no real proof. */
  proof: { memoryBytes: 9e9, shortestSeconds: 30, longestMinutes: 44 },
} as const

/** As in `250,000,000`. */
export function withCommas(amount: bigint): string {
  return amount.toLocaleString('en-US')
}
