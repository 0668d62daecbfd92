import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { createRail } from '../../../../src/agent/rail.ts'
import { HOUR_MS } from '../../../../src/base/async/clock.ts'
import { startCore } from '../../../../src/core/gate/core.ts'
import { addMoney } from '../../../../src/features/wallet/money.ts'
import { testnetTransport, testnetUrl } from '../../../../src/networks/logos/wallet/default-chain.ts'
import { operator, testCore } from '../../../support/core.ts'
import { testChannel, testDelivery } from '../../../support/messaging.ts'
import { testEconomy } from '../../../support/money.ts'

/** An agent of the logos network with no --sequencer. Every address leads to the simulated `chain`, so none is dialled. */
async function agentWithoutSequencer({ clock, newBus }, chain) {
  const core = testCore({ clock, network: 'logos' })
  const bus = newBus()
  const asked = new Set()
  const sequencer = testnetTransport(bus, (url) => asked.add(url) && chain.sequencer)
  const rail = createRail(core, { bus, sequencer, sequencerUrl: testnetUrl })
  addMoney(core, { rail, channel: testChannel(core, testDelivery({ clock })) })
  await startCore(core)
  async function doctor() {
    const { result } = await core.gate.call(operator, 'meta.doctor', {}, {})
    return Object.fromEntries(result.findings.map((finding) => [finding.check, finding]))
  }
  return { home: core.home, asked, doctor }
}

it.each([
  ['0.4', 'https://testnet-legacy.lez.logos.co'],
  ['0.5', 'https://testnet.lez.logos.co'],
])('takes the chain that fits lez_core %s, and the doctor names both', async (release, url) => {
  const economy = testEconomy({ release })
  const { home, asked, doctor } = await agentWithoutSequencer(economy, economy.chain)
  expect(await doctor()).toMatchObject({
    wallet: { state: 'ok', detail: expect.stringContaining(`lez_core ${release}`) },
    chain: { state: 'ok', detail: expect.stringContaining(`${url}/ is at block`) },
  })
  const config = JSON.parse(readFileSync(join(home, 'wallet/config.json'), 'utf8'))
  expect([[...asked], config.sequencer.sequencer_addr]).toEqual([[url], `${url}/`])
})

it.each([
  ['0.4', '0.5'],
  ['0.5', '0.4'],
])('refuses to use lez_core %s with the chain of %s', async (release, other) => {
  const { doctor } = await agentWithoutSequencer(testEconomy({ release }), testEconomy({ release: other }).chain)
  const detail = expect.stringContaining(`another LEZ release than lez_core ${release}`)
  expect((await doctor()).wallet).toMatchObject({ state: 'failed', detail })
})

it('says that the sequencer is away when no wallet can be made, and when its head is stale', async () => {
  const economy = testEconomy({ release: '0.4' })
  const { chain, clock } = economy
  chain.isReachable = false
  const { doctor } = await agentWithoutSequencer(economy, chain)
  const silent = { state: 'failed', detail: expect.stringContaining('The sequencer did not answer') }
  expect((await doctor()).wallet).toMatchObject(silent)
  chain.isReachable = true
  expect(await doctor()).toMatchObject({ wallet: { state: 'ok' }, chain: { state: 'ok' } })
  await clock.advance(HOUR_MS)
  expect((await doctor()).chain).toMatchObject({ state: 'warning', detail: expect.stringContaining('stale') })
  chain.isReachable = false
  expect((await doctor()).chain).toMatchObject(silent)
})
