import { readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { NOTES_A_KEY } from '../../../../src/networks/logos/wallet/key-spread.ts'
import { RELEASE_NAMES, testEconomy } from '../../../support/money.ts'
import { programBinary } from '../../../support/program-binary.ts'

const EXECUTED = { result: { status: 'executed' } }
const walletFile = (agent, name = 'storage-1') => join(agent.home, 'wallet', `${name}.json`)

/** Pays so many of the agent's invoices, with 1 each. Returns them by label. */
async function receive(chain, agent, count, prefix = 'sale') {
  const invoices = new Map()
  for (let index = 1; index <= count; index++) {
    const label = `${prefix}/${index}`
    invoices.set(label, agent.rail.invoice(label))
    chain.mint(invoices.get(label), 1n)
    if (index % 20 === 0 || index === count) await agent.balance()
  }
  return invoices
}

it('has a wallet file that grows in step with its payments', async () => {
  const { agent, chain } = testEconomy({ release: '0.4', hasFullSizeFiles: true })
  const seller = await agent()
  await receive(chain, seller, 300)
  // Under one key pair it would be 69 MB.
  expect(statSync(walletFile(seller)).size).toBeLessThan(300 * 55_000)
  expect(statSync(walletFile(seller)).size).toBeGreaterThan(300 * 29_000)
})

describe.each(RELEASE_NAMES)('many notes on lez_core %s', (release) => {
  it('finds every note and paid invoice again from the phrase, and at a rescan', async () => {
    const { agent, chain } = testEconomy({ release })
    const seller = await agent()
    const invoices = await receive(chain, seller, 150)
    const profile = seller.rail.profile()
    expect(await seller.call('wallet.rescan', {}, {}, seller.owner.caller)).toMatchObject({ balance: '150' })
    const restored = await seller.fromPhrase({})
    expect([await restored.balance(), restored.rail.profile()]).toEqual(['150', profile])
    for (const [label, invoice] of invoices) expect(restored.rail.invoice(label)).toEqual(invoice)
  })

  it('keeps an open invoice as it was issued while the wallet grows', async () => {
    const { agent, chain } = testEconomy({ release })
    const seller = await agent()
    const issue = () => seller.payments.invoicing.invoice('task', 'a buyer', 'a task')
    const invoice = issue()
    await receive(chain, seller, 40)
    expect(issue()).toEqual(invoice)
    chain.mint(invoice, 7n)
    expect(await seller.call('wallet.balance')).toMatchObject({ balance: '47', set_aside: '7' })
  })

  it('finds the notes of key pairs that a copy of it made while it was away', async () => {
    const { agent, chain } = testEconomy({ release })
    const seller = await agent({ onDisk: true })
    const copy = await agent({ identity: seller.core.identity })
    const again = await seller.restart({ meanwhile: () => receive(chain, copy, 90) })
    expect(await again.balance()).toBe('90')
  })

  it('gives a wallet that has only its root key pair further ones, and keeps its invoices', async () => {
    const { agent, chain } = testEconomy({ release })
    const first = await agent({ onDisk: true })
    const invoices = Array.from({ length: 40 }, (_, index) => first.rail.invoice(`old/${index}`))
    const { claimable, ...profile } = first.rail.profile()
    const again = await first.restart({
      meanwhile() {
        const stored = JSON.parse(readFileSync(walletFile(first), 'utf8'))
        const notes = Object.fromEntries(Object.entries(stored.notes).filter(([, { npk }]) => npk === profile.npk))
        writeFileSync(walletFile(first), JSON.stringify({ ...stored, publicKeys: 3, privateKeys: 1, notes }))
        writeFileSync(walletFile(first, 'profile'), JSON.stringify({ generation: 1, profile }))
        for (const invoice of invoices) chain.mint(invoice, 1n)
      },
    })
    expect([await again.balance(), again.rail.profile().claimable]).toEqual(['40', claimable])
    expect(again.rail.invoice('old/7')).toEqual(invoices[7])
    expect(again.rail.invoice('new').npk).not.toBe(profile.npk)
  })

  it("moves one payer's direct payments on to new keys, and pays none twice after a restore", async () => {
    const { agent, watch } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const send = (from, index) => from.send(payee.address, 1, { idempotency_key: `k${index}` })
    await send(payer, 0)
    const restore = payer.backUp()
    const sent = watch()
    for (let index = 1; index < 50; index++) {
      await send(payer, index)
      await payee.balance()
    }
    const keys = sent.map(({ to }) => to.note.npk)
    expect(Math.max(...keys.map((npk) => keys.filter((other) => other === npk).length))).toBeLessThan(2 * NOTES_A_KEY)
    await expect.poll(async () => (await payee.history()).at(0)).toMatchObject({ from: payer.address })

    const restored = await restore()
    for (const index of [30, 3, 49])
      expect(await send(restored, index)).toMatchObject({ result: { status: 'paid_earlier' } })
    expect([await restored.balance(), await payee.balance()]).toEqual(['50', '50'])
  })

  it('goes on paying a known payee that is offline', async () => {
    const { agent, clock } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    await payer.send(payee.address, 1)
    await payee.core.background.stop()
    for (let index = 0; index < 9; index++) {
      expect(await clock.until(payer.send(payee.address, 1), 5000)).toMatchObject(EXECUTED)
    }
  })
})

it('refuses a module that is never told the depth of a scan, rather than miss money', async () => {
  const { agent, chain, start, newBus } = testEconomy({ release: '0.4' })
  const seller = await agent()
  await receive(chain, seller, 40)
  const bus = newBus()
  bus.intercept = ({ method, args }, proceed) => {
    if (method === 'restore_storage') args[2] = 0
    return proceed()
  }
  const restored = await start({ bus, identity: seller.core.identity })
  expect(await restored.reply('wallet.balance')).toMatchObject({ code: 'unsupported' })
})

it('syncs, restores and searches past blocks that do not fit in one reply', async () => {
  const { agent, chain } = testEconomy({ release: '0.4' })
  const early = await agent({ notes: [5], onDisk: true })
  const { receipt } = await early.call('notary.stamp', { data: 'the deed' })
  const deployer = await agent()
  const again = await early.restart({
    bus: early.bus,
    async meanwhile() {
      // The module keeps the configuration with which it was opened.
      await early.bus.unload('lez_core')
      early.bus.load('lez_core', chain.module())
      const config = JSON.parse(readFileSync(walletFile(early, 'config'), 'utf8'))
      writeFileSync(walletFile(early, 'config'), JSON.stringify({ ...config, seq_block_poll_max_amount: 100 }))
      const paths = ['config', 'storage-1', 'statistics'].map((name) => walletFile(early, name))
      await early.bus.call('lez_core', 'open', paths, { timeoutMs: 1000 })
      for (let index = 0; index < 9; index++) {
        const binary = programBinary(1_000_000 + index)
        await deployer.bus.call('lez_core', 'send_program_deployment_transaction', [binary], { timeoutMs: 1000 })
      }
    },
  })
  const request = JSON.stringify({ id: 1, method: 'getBlockRange', params: [1, receipt.block + 12] })
  expect(JSON.parse(await chain.sequencer(request))).toMatchObject({ error: { code: -32008 } })
  expect(await again.call('wallet.fund', { amount: 1 })).toMatchObject({ balance: '6' })
  expect(await again.rail.programs.notary.find(receipt, 1, Infinity)).toMatchObject({ height: receipt.block })
  expect(await (await again.fromPhrase({})).balance()).toBe('6')
})
