import type { ModuleBus } from '../bus.ts'
import { RELEASE_SETS } from '../going-live.ts'
import { detectModule, WALLET_MODULE } from './lez-module.ts'
import type { ModuleRelease } from './releases/releases.ts'
import type { SequencerTransport } from './sequencer.ts'

/** An agent with no wallet module still reads programs and receipts, on the newest chain. */
const WITHOUT_A_WALLET: ModuleRelease = '0.5'

/** The public sequencer that fits a release of `lez_core`. */
export function testnetUrl(release: ModuleRelease): string {
  const fitting = RELEASE_SETS.find(({ walletModule }) => walletModule === release)
  if (!fitting) throw new Error(`No public chain is listed for lez_core ${release}.`)
  return fitting.sequencerUrl
}

/** Reaches the public chain that fits the loaded `lez_core`, whose release shows only once it is loaded. */
export function testnetTransport(bus: ModuleBus, connect: (url: string) => SequencerTransport): SequencerTransport {
  let release = WITHOUT_A_WALLET
  let isCurrent = false
  bus.onReload(WALLET_MODULE, () => {
    isCurrent = false
  })
  return async (body) => {
    const methods = isCurrent ? [] : await bus.methods(WALLET_MODULE).catch(() => [])
    if (methods.length > 0) {
      release = detectModule(methods)
      isCurrent = true
    }
    return connect(testnetUrl(release))(body)
  }
}
