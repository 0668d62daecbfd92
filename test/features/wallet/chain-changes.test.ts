import { describe, expect, it, onTestFinished } from 'vitest'
import { LocalBus } from '../../../src/networks/embedded/bus.ts'
import { LocalChain } from '../../../src/networks/embedded/chain/chain.ts'
import { testEconomy } from '../../support/money.ts'

const rescan = (agent) => agent.reply('wallet.rescan', {}, {}, agent.owner.caller)
const toldOf = (agent) => agent.notices.filter(({ kind }) => kind === 'wallet').map(({ text }) => text)

/** An agent with 100 on LEZ v0.2, whose sequencer's address can be given to another chain. */
async function setUp() {
  const economy = testEconomy({ release: '0.4' })
  const { chain, clock } = economy
  const first = chain.sequencer
  const route = { to: first }
  Object.assign(chain, { sequencer: (body) => route.to(body) })
  const next = new LocalChain({ clock, release: '0.5' })
  onTestFinished(() => next.close())
  return { ...economy, first, next, route, payer: await economy.agent({ notes: [100], onDisk: true }) }
}

/** As its guide describes LEZ v0.4: no account until one is used, and a method that earlier releases lack. */
function asVersion4(sequencer) {
  return async (body) => {
    const { id, method } = JSON.parse(body)
    if (method === 'getAccount') return JSON.stringify({ id, result: null })
    return method === 'getRecoveryBinding' ? JSON.stringify({ id, error: { code: -32602 } }) : sequencer(body)
  }
}

async function expectToSay(agent, words) {
  for (let looks = 0; looks < 3; looks++) await agent.balance()
  const saying = expect.stringContaining(words)
  expect(await agent.status()).toMatchObject({ wallet: 'unavailable', wallet_problem: saying })
  const finding = {
    check: 'wallet',
    state: 'failed',
    detail: saying,
    mend: expect.stringContaining('keeps its address'),
  }
  expect((await agent.call('meta.doctor')).findings).toContainEqual(finding)
  expect(await agent.reply('wallet.send', { recipient: `Public/${'11'.repeat(32)}`, amount: 1 })).toMatchObject({
    error: saying,
  })
  expect(toldOf(agent)).toEqual([saying])
}

describe('an agent whose chain has changed', () => {
  it('tells of a reset once, and writes its funds off only when the owner starts over', async () => {
    const { chain, payer } = await setUp()
    chain.reset()
    await expectToSay(payer, 'chain reset')
    const again = await payer.restart()
    expect([await again.balance(), toldOf(again)]).toEqual(['100', []])
    await rescan(again)
    expect(toldOf(again)).toEqual([expect.stringContaining('100 nanoLEZ stayed on the old one')])
    expect(await again.history()).toMatchObject([
      { direction: 'out', amount: '100', purpose: expect.stringContaining('reset') },
      { direction: 'in', amount: '100' },
    ])
    expect(await again.status()).toMatchObject({ wallet: 'ready', balance: '0', spent_in_period: '0' })
  })

  it("forgets its payees' keys when it starts over", async () => {
    const { chain, payer, agent } = await setUp()
    const payee = await agent()
    payer.rail.direct.rememberKeys(payee.address, payee.keys())
    chain.reset()
    await rescan(payer)
    expect(payer.rail.direct.knownKeys(payee.address)).toBeUndefined()
  })

  it.each(['v0.3', 'v0.4'])(
    'names LEZ %s, does not start over on it, and goes on when its own is back',
    async (version) => {
      const { payer, route, first, next } = await setUp()
      route.to = version === 'v0.3' ? next.sequencer : asVersion4(next.sequencer)
      await expectToSay(payer, `runs LEZ ${version}`)
      expect(await rescan(payer)).toMatchObject({ code: 'unsupported' })
      route.to = first
      expect([await payer.balance(), (await payer.status()).wallet]).toEqual(['100', 'ready'])
    },
  )

  it('moves to the next release with its lez_core, and keeps its address, history and receipts', async () => {
    const { payer, route, first, next, clock } = await setUp()
    const { receipt } = await clock.until(payer.call('notary.stamp', { data: 'the deed' }))
    route.to = next.sequencer
    const upgraded = await payer.restart({ bus: new LocalBus(clock, { lez_core: next.module() }) })
    await expectToSay(upgraded, 'from lez_core 0.4 to 0.5')
    expect((await rescan(upgraded)).result.balance).toBe('0')
    next.mint(upgraded.rail.invoice('gift'), 7n)
    expect([await upgraded.balance(), upgraded.address]).toEqual(['7', payer.address])
    expect((await upgraded.history()).at(-1)).toMatchObject({ direction: 'in', amount: '100' })

    const verify = (given, data = 'the deed') => upgraded.call('notary.verify', { receipt: given, data })
    const unnamed = { ...receipt, chain: undefined }
    expect(await verify(receipt)).toEqual({ valid: null, reason: expect.stringContaining('of another chain') })
    expect(await verify(unnamed)).toEqual({ valid: null, reason: expect.stringContaining('names no chain') })
    expect((await verify(receipt, 'another deed')).valid).toBe(false)
    route.to = first
    expect([(await verify(receipt)).valid, (await verify(unnamed)).valid]).toEqual([true, true])
  })
})
