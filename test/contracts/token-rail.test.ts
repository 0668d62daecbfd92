import { Sequencer } from '../../src/networks/logos/wallet/sequencer.ts'
import { testEconomy } from '../support/money.ts'
import { issueToken, tokenRails } from '../support/tokens.ts'
import { railContract } from './rail.ts'

railContract('a token on the simulated LEZ v0.2', async () => {
  const { clock, chain, watch } = testEconomy({ release: '0.4' })
  const sequencer = new Sequencer(chain.sequencer)
  const wait = () => clock.advance(2000)
  const { token, keys, pay } = await issueToken(sequencer, wait)
  return {
    rail: tokenRails({ clock, sequencer, inclusionWaitMs: 1500 }, token),
    pay,
    wait,
    maxTurns: 12,
    disturb(fate) {
      const submitted = watch(fate)
      return () => submitted.length
    },
    async reset() {
      chain.reset()
      await wait()
      await issueToken(sequencer, wait, keys)
    },
  }
})
