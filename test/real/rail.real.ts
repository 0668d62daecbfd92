import { randomBytes } from 'node:crypto'
import { createRail } from '../../src/agent/rail.ts'
import { httpTransport } from '../../src/networks/logos/wallet/sequencer.ts'
import { type RailWorld, railContract } from '../contracts/rail.ts'
import { newIdentity, tempDir, testCore } from '../support/core.ts'
import { VirtualClock } from '../support/virtual-clock.ts'
import { startChain } from './stage/chain.ts'
import { startHostBus } from './stage/host.ts'
import { startSequencerProxy } from './stage/sequencer-proxy.ts'

/** The chain keeps real time. The rails keep virtual time, so that waiting out a dropped transaction costs nothing. */
async function realLez(): Promise<RailWorld> {
  const chain = await startChain()
  const proxy = await startSequencerProxy(chain.url)
  const clock = new VirtualClock()
  let isBlockAwaited = false

  function disturb(fate) {
    let count = 0
    proxy.intercept(async (forward, id) => {
      const { drop, loseReply } = fate(count++) ?? {}
      // A sequencer gives a hash even for a transaction that it then drops.
      if (drop) return JSON.stringify({ jsonrpc: '2.0', id, result: randomBytes(32).toString('hex') })
      const reply = await forward()
      isBlockAwaited = true
      if (loseReply) throw new Error('The reply is lost.')
      return reply
    })
    return () => count
  }
  disturb(() => undefined)

  async function wait() {
    // The next block may have been under way already.
    if (isBlockAwaited) await chain.blocks(2)
    isBlockAwaited = false
    await clock.advance(2000)
  }

  async function start(home, identity) {
    const { bus, stop } = await startHostBus('lez_core')
    const core = testCore({ home, identity, clock })
    const rail = createRail(core, { bus, sequencer: httpTransport(chain.url), sequencerUrl: proxy.url })
    async function replace(nextHome) {
      core.store.abandon()
      await core.background.stop()
      await stop()
      return (await start(nextHome, identity)).rail
    }
    return { rail, restart: () => replace(home), restore: () => replace(tempDir()) }
  }

  return { rail: () => start(tempDir(), newIdentity()), pay: chain.pay, wait, disturb, reset: chain.reset }
}

railContract('the real lez_core', realLez)
