import { SECOND_MS, sleep, systemClock } from '../../src/base/async/clock.ts'
import { Sequencer } from '../../src/networks/logos/wallet/sequencer.ts'
import { railContract } from '../contracts/rail.ts'
import { issueToken, tokenRails } from '../support/tokens.ts'
import { realRails } from './stage/rails.ts'

railContract('a token of the real token program', async () => {
  const world = await realRails()
  const sequencer = new Sequencer(world.transport)
  const wait = () => sleep(systemClock, SECOND_MS)
  const { token, keys, pay } = await issueToken(sequencer, wait)
  return {
    ...world,
    rail: tokenRails({ clock: systemClock, sequencer, inclusionWaitMs: 4 * SECOND_MS }, token),
    pay,
    reset: () => world.reset().then(() => issueToken(sequencer, wait, keys)),
  }
})
