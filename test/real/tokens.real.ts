import { expect, test } from 'vitest'
import { SECOND_MS, sleep, systemClock } from '../../src/base/async/clock.ts'
import { parseId } from '../../src/networks/logos/wallet/ids.ts'
import { Sequencer } from '../../src/networks/logos/wallet/sequencer.ts'
import { railContract } from '../contracts/rail.ts'
import { issueToken, tokenRails } from '../support/tokens.ts'
import { realRails } from './stage/rails.ts'
import { realStage } from './stage/stage.ts'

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

test('whole agents send a token, and pay for a task in it', async ({ task }) => {
  const stage = await realStage()
  const issuer = await issueToken(stage.chain.sequencer, () => stage.chain.blocks(1))
  const settings = { lez_tokens: issuer.listing, asset_limits: { ACORN: { per_tx: 500 } } }
  const [buyer, seller] = await Promise.all([
    stage.agent('buyer', 0, settings),
    stage.agent('seller', 0, { ...settings, offers: 'agent.echo=5' }),
  ])
  await seller.command('meta.configure', { key: 'acorn_prices', value: 'agent.echo=1.5 ACORN' })
  const holdingOf = async (agent) => parseId((await agent.call('token.balance')).balances[0].holding)
  const holdings = await Promise.all([buyer, seller].map(holdingOf))
  await issuer.pay({ holding: holdings[0] }, 1000n)
  await expect.poll(async () => (await buyer.call('token.balance')).balances[0].balance).toBe('1000')

  const gift = { recipient: seller.address, amount: '2 ACORN', idempotency_key: 'gift' }
  const { tx_hash } = await buyer.call('token.send', gift)
  expect(await buyer.call('token.send', gift)).toMatchObject({ status: 'executed', tx_hash })
  const order = { agent_address: seller.address, skill: 'agent.echo', params: { text: 'hi' }, max_price: '2 ACORN' }
  expect(await buyer.call('agent.task', order)).toMatchObject({ state: 'completed', receipt: { asset: 'ACORN' } })
  expect(await Promise.all(holdings.map(issuer.balanceOf))).toEqual([650n, 350n])
  Object.assign(task.meta, await stage.record())
})
