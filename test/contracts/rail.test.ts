import { onTestFinished } from 'vitest'
import { createRail } from '../../src/agent/rail.ts'
import { LOCAL_SEQUENCER_URL } from '../../src/networks/embedded/chain/chain.ts'
import { newIdentity, tempDir, testCore } from '../support/core.ts'
import { RELEASE_NAMES, testEconomy } from '../support/money.ts'
import { type RailWorld, railContract } from './rail.ts'

function embeddedLez(release): RailWorld {
  const { clock, chain, watch, newBus } = testEconomy({ release, blockIntervalMs: 1000, hasFullSizeFiles: true })
  async function start(home, identity) {
    const core = testCore({ home, identity, clock })
    const bus = newBus()
    onTestFinished(() => bus.close())
    const rail = createRail(core, {
      bus,
      sequencer: chain.sequencer,
      sequencerUrl: LOCAL_SEQUENCER_URL,
      local: { chain },
    })
    core.settings.apply({ public_payments: release === '0.6' })
    async function replace(nextHome) {
      core.store.abandon()
      await core.background.stop()
      return (await start(nextHome, identity)).rail
    }
    return { rail, restart: () => replace(home), restore: () => replace(tempDir()) }
  }
  return {
    rail: () => start(tempDir(), newIdentity()),
    pay: chain.mint,
    wait: () => clock.advance(2000),
    disturb(fate) {
      const submitted = watch(fate)
      return () => submitted.length
    },
    reset: () => chain.reset(),
  }
}

for (const release of [...RELEASE_NAMES, '0.6'])
  railContract(`the simulated lez_core ${release}`, () => embeddedLez(release))
