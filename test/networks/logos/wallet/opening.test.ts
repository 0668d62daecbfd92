import { readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { LocalBus } from '../../../../src/networks/embedded/bus.ts'
import { detectRelease } from '../../../../src/networks/logos/wallet/lez-module.ts'
import { RELEASE_NAMES, testEconomy } from '../../../support/money.ts'

const listing = (open, create, generic) =>
  Object.entries({ open, create_new: create, restore_storage: 3, send_generic_public_transaction: generic }).map(
    ([name, argumentCount]) => ({ name, argumentCount }),
  )

it('tells the releases apart by their argument counts, and refuses an unknown one by name', () => {
  expect(detectRelease(listing(3, 4, 4))).toEqual({ release: '0.4', takesStatistics: true })
  expect(detectRelease(listing(3, 4, 6))).toEqual({ release: '0.5', takesStatistics: true })
  expect(detectRelease(listing(2, 3, 6))).toEqual({ release: '0.5', takesStatistics: false })
  expect(() => detectRelease(listing(3, 3, 6))).toThrow(/lez_core is of an unknown release \(open\/3, create_new\/3/)
})

describe.each(RELEASE_NAMES)('opening the wallet on lez_core %s', (release) => {
  const walletFile = (agent, generation = 1) => join(agent.home, 'wallet', `storage-${generation}.json`)

  it('starts without the module, names it, and works once it is loaded', async () => {
    const { start, clock, chain } = testEconomy({ release })
    const agent = await start({ bus: new LocalBus(clock) })
    const missing = { ok: false, code: 'unavailable', error: expect.stringContaining('lez_core') }
    expect(await agent.reply('wallet.balance')).toMatchObject(missing)
    expect(await agent.send(`Public/${'11'.repeat(32)}`, 1)).toMatchObject(missing)
    expect(await agent.status()).toMatchObject({ wallet: 'unavailable', balance: null })
    expect((await agent.call('meta.doctor')).findings).toContainEqual(
      expect.objectContaining({ check: 'wallet', state: 'failed' }),
    )

    agent.bus.load('lez_core', chain.module())
    expect(await agent.balance()).toBe('0')
    expect(statSync(join(agent.home, 'wallet')).mode & 0o077).toBe(0)
  })

  it('starts while the module hangs', async () => {
    const { start, clock, newBus } = testEconomy({ release })
    const bus = newBus()
    bus.intercept = () => new Promise(() => {})
    const agent = await start({ bus })
    expect(await agent.status()).toMatchObject({ wallet: 'opening', balance: null })
    expect(await clock.until(agent.reply('wallet.balance'))).toMatchObject({
      error: expect.stringContaining('still opening'),
    })
  })

  it('reopens after the module is reloaded in mid-proof, and pays once', async () => {
    const { agent, chain, clock } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    chain.proofMs = 60_000
    const sending = payer.send(payee, 10)
    await clock.advance(10_000)
    await payer.bus.unload('lez_core')
    payer.bus.load('lez_core', chain.module())
    expect(await clock.until(sending, 1000)).toMatchObject({ result: { status: 'executed' } })
    expect([await payer.balance(), await payee.balance()]).toEqual(['90', '10'])
  })

  it('leaves a truncated file as it is, and rebuilds the wallet beside it', async () => {
    const { agent } = testEconomy({ release })
    const [first, payee] = [await agent({ notes: [60, 40], onDisk: true }), await agent()]
    await first.send(payee, 10)
    const again = await first.restart({ meanwhile: () => truncateSync(walletFile(first), 40) })
    expect(await again.balance()).toBe('90')
    expect(await again.send(payee, 10)).toMatchObject({ result: { status: 'executed' } })
    expect(statSync(walletFile(first)).size).toBe(40)
    expect(statSync(walletFile(first, 2)).size).toBeGreaterThan(40)
    expect(again.notices[0].text).toMatch(/storage-1.json is damaged/)
    expect(await again.history()).toHaveLength(4)
  })

  it('makes no new wallet when `open` fails on an existing file', async () => {
    const { agent } = testEconomy({ release })
    const first = await agent({ notes: [100], onDisk: true })
    const again = await first.restart({ meanwhile: () => writeFileSync(walletFile(first), '{"encrypted":true}') })
    expect(await again.call('wallet.balance')).toMatchObject({
      balance: '100',
      warning: expect.stringContaining('open failed with code 99'),
    })
    expect(await again.send(`Public/${'11'.repeat(32)}`, 1)).toMatchObject({ ok: false, code: 'unavailable' })
    expect(readFileSync(walletFile(first), 'utf8')).toBe('{"encrypted":true}')
    expect(readdirSync(join(first.home, 'wallet')).filter((name) => name.startsWith('storage'))).toEqual([
      'storage-1.json',
    ])
  })

  it("never replaces somebody else's open wallet", async () => {
    const { agent, start } = testEconomy({ release })
    const first = await agent({ notes: [100] })
    const second = await start({ bus: first.bus })
    expect(await second.reply('wallet.balance')).toMatchObject({
      code: 'conflict',
      error: expect.stringContaining('another wallet open'),
    })
    expect(await first.call('wallet.fund', { amount: 1 })).toMatchObject({ balance: '101' })
  })

  it.each(['create_new', 'restore_storage', 'create_account_public', 'save'])(
    'finishes a set-up that was killed after %s',
    async (method) => {
      const { start, newBus } = testEconomy({ release })
      const bus = newBus()
      const reached = Promise.withResolvers()
      bus.intercept = (call, proceed) =>
        call.method === method ? proceed().then(() => new Promise(reached.resolve)) : proceed()
      const first = await start({ bus, onDisk: true })
      await reached.promise
      bus.intercept = (_, proceed) => proceed()
      const again = await first.restart({ bus })
      expect(await again.call('wallet.fund', { amount: 5 })).toMatchObject({ balance: '5' })
    },
  )

  it('finds its notes with one scan, also if the module is never told the depth', async () => {
    const { agent, start, newBus } = testEconomy({ release })
    const first = await agent({ notes: [60, 40] })
    const bus = newBus()
    let scans = 0
    // Older wallets do not rewind for a second restore, and before 0.5.1 the depth has no type that a host must carry.
    bus.intercept = ({ method, args }, proceed) => {
      if (method !== 'restore_storage') return proceed()
      args[2] = 0
      return ++scans > 1 ? Promise.resolve(0) : proceed()
    }
    expect(await (await start({ bus, identity: first.core.identity })).balance()).toBe('100')
    expect(scans).toBe(1)
  })

  it('keeps its files private, and names the sequencer as every release reads it', async () => {
    const { home } = await testEconomy({ release }).agent({ notes: [1] })
    const path = (name) => join(home, 'wallet', name)
    for (const name of readdirSync(path(''))) expect([name, statSync(path(name)).mode & 0o077]).toEqual([name, 0])
    const sequencer = { sequencer_addr: expect.stringContaining('local-chain') }
    expect(JSON.parse(readFileSync(path('config.json'), 'utf8'))).toMatchObject({ sequencer, sequencers: [sequencer] })
  })

  it('never reads an empty answer as a balance of 0', async () => {
    const { agent, start, newBus } = testEconomy({ release })
    const first = await agent({ notes: [100], onDisk: true })
    const failing = () =>
      Object.assign(newBus(), { intercept: async (call, proceed) => (call.method === 'get_balance' ? '' : proceed()) })
    const again = await first.restart({ bus: failing() })
    expect(await again.call('wallet.balance')).toMatchObject({
      balance: '100',
      warning: expect.stringContaining('get_balance failed'),
    })
    const fresh = await start({ bus: failing(), identity: first.core.identity })
    expect(await fresh.reply('wallet.balance')).toMatchObject({
      ok: false,
      error: expect.stringContaining('get_balance failed'),
    })
    expect((await fresh.status()).balance).toBeNull()
  })

  it('refuses a wallet that derives its notes in another way', async () => {
    const { start, newBus } = testEconomy({ release })
    const keys = JSON.stringify({ nullifier_public_key: '11'.repeat(32), viewing_public_key: '22'.repeat(1184) })
    const bus = newBus()
    bus.intercept = async ({ method }, proceed) => (method === 'get_private_account_keys' ? keys : proceed())
    expect(await (await start({ bus })).reply('wallet.balance')).toMatchObject({ code: 'unsupported' })
  })
})
