import { Sequencer } from '../../src/networks/logos/wallet/sequencer.ts'
import { testEconomy } from '../support/money.ts'
import { programContract } from './programs.ts'

programContract('the simulated lez_core 0.4', () => {
  // So many blocks come within the local network's wait for a transaction that only they can end a refused call.
  const { agent, chain, clock } = testEconomy({ release: '0.4', blockIntervalMs: 50 })
  async function registered() {
    const started = await agent({ notes: [100] })
    await clock.advance(200)
    return started
  }
  return {
    agent: registered,
    until: (promise) => clock.until(promise, 10),
    height: () => new Sequencer(chain.sequencer).height(),
    vaultProgram: 'vault',
  }
})
