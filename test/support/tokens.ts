import { LezTokenRail } from '../../src/networks/logos/wallet/tokens/token-rail.ts'
import type { RailWorld } from '../contracts/rail.ts'
import { newIdentity, tempDir, testCore } from './core.ts'

export { issueToken } from './token-issuer.ts'

/** The `rail` of a `RailWorld`, for a token. */
export function tokenRails({ clock, sequencer, inclusionWaitMs }, token): RailWorld['rail'] {
  function start(home, identity) {
    const { store, background } = testCore({ home, identity, clock })
    const options = { store, clock, identity, sequencer, inclusionWaitMs, restoration: () => undefined }
    async function replace(nextHome) {
      store.abandon()
      await background.stop()
      return start(nextHome, identity).rail
    }
    return { rail: new LezTokenRail(options, token), restart: () => replace(home), restore: () => replace(tempDir()) }
  }
  return async () => start(tempDir(), newIdentity())
}
