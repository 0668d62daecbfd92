import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it, onTestFinished } from 'vitest'
import { LocalBus } from '../../../../src/networks/embedded/bus.ts'
import { chainOptionsFrom, LocalChain } from '../../../../src/networks/embedded/chain/chain.ts'
import { TOKEN_PROGRAM } from '../../../../src/networks/embedded/chain/stock-programs.ts'
import { amountHex, noteId } from '../../../../src/networks/logos/wallet/ids.ts'
import { RELEASES } from '../../../../src/networks/logos/wallet/releases/releases.ts'
import { Sequencer } from '../../../../src/networks/logos/wallet/sequencer.ts'
import { tempDir } from '../../../support/core.ts'
import { RELEASE_NAMES } from '../../../support/money.ts'
import { VirtualClock } from '../../../support/virtual-clock.ts'

/** The bare module, with one key and one note of 100. */
async function bareWallet(release, options = {}) {
  const clock = new VirtualClock()
  const chain = new LocalChain({ clock, release, ...options })
  onTestFinished(() => chain.close())
  const bus = new LocalBus(clock, { lez_core: chain.module() })
  const call = (method, ...args) => bus.call('lez_core', method, args, { timeoutMs: 1e6 })
  const [config, storage] = ['config', 'storage'].map((name) => join(tempDir(), name))
  const sequencer = { sequencer_addr: 'http://chain.invalid' }
  writeFileSync(config, JSON.stringify(release === '0.4' ? { sequencers: [sequencer] } : { sequencer }))
  await call('create_new', config, storage, '', ...(release === '0.4' ? [''] : []))
  const keys = JSON.parse(await call('get_private_account_keys', await call('create_account_private')))
  const invoice = (byte) => ({
    npk: keys.nullifier_public_key,
    vpk: keys.viewing_public_key,
    identifier: byte.repeat(RELEASES[release].identifierBytes),
  })
  const sync = async () => call('sync_to_block', await call('get_current_block_height'))
  const balanceOf = (byte) => call('get_balance', noteId(invoice(byte)), false)
  const pay = async (identifier, amount) =>
    JSON.parse(
      await call('transfer_private', noteId(invoice('01')), JSON.stringify({ ...keys, identifier }), amountHex(amount)),
    )
  chain.mint(invoice('01'), 100n)
  expect(await balanceOf('01')).toBe('')
  await sync()
  return { clock, chain, call, invoice, sync, balanceOf, pay, sequencer: new Sequencer(chain.sequencer) }
}

describe.each(RELEASE_NAMES)('the embedded lez_core %s', (release) => {
  it('drops a second spend of a note before a sync, and a second use of an identifier', async () => {
    const { pay, invoice, sync, balanceOf, sequencer } = await bareWallet(release)
    const sent = [await pay(invoice('02').identifier, 10n), await pay(invoice('03').identifier, 10n)]
    await sync()
    sent.push(await pay(invoice('02').identifier, 10n))
    await sync()
    expect(sent.map(({ success }) => success)).toEqual([true, true, true])
    expect(await Promise.all(sent.map(({ tx_hash }) => sequencer.isIncluded(tx_hash)))).toEqual([true, false, false])
    expect(await Promise.all(['01', '02', '03'].map(balanceOf))).toEqual(['90', '10', ''])
  })

  it('puts a random identifier in place of one of the wrong length, and refuses an overdraft', async () => {
    const { pay, sync, call } = await bareWallet(release)
    for (const _ of [1, 2]) await pay('02', 10n).then(sync)
    expect(await call('list_accounts')).toHaveLength(5)
    expect(await pay('02', 81n)).toEqual({ success: false, tx_hash: '', error: 'transfer_private: wallet FFI error 9' })
    expect(await call('sync_to_block', 1000)).toBe(13)
  })

  it('keeps every call waiting behind a proof', async () => {
    const { pay, balanceOf, clock } = await bareWallet(release, { proofMs: 60_000 })
    void pay('02', 1n)
    expect(await clock.until(balanceOf('01').then(clock.elapsedMs), 1000)).toBe(60_000)
  })

  it('charges a public transfer on 0.5, and drops one to an unregistered account on 0.4', async () => {
    const { call, chain, sequencer } = await bareWallet(release, { baseFee: 8n })
    const [from, to] = [await call('create_account_public'), '77'.repeat(32)]
    if (release === '0.4') await call('register_public_account', from)
    const transfer = async () => JSON.parse(await call('transfer_public', from, to, amountHex(1n)))
    chain.mint(from, 16_002_967n)
    expect((await transfer()).error).toBe(release === '0.4' ? '' : 'transfer_public: wallet FFI error 18')
    chain.mint(from, 1n)
    await transfer()
    expect((await sequencer.account(from)).balance).toBe(16_002_968n - (release === '0.4' ? 0n : 2969n))
  })
})

it('is one chain for all who name the same folder, and keeps what was submitted by one that has gone', async () => {
  const dir = tempDir()
  const { pay, clock, chain } = await bareWallet('0.5', { dir, blockMs: 15_000 })
  const { tx_hash } = await pay('02', 1n)
  chain.close()
  const other = new LocalChain({ dir, clock })
  onTestFinished(() => other.close())
  expect(await new Sequencer(other.sequencer).isIncluded(tx_hash)).toBe(false)
  await clock.advance(15_000)
  expect(await new Sequencer(other.sequencer).isIncluded(tx_hash)).toBe(true)
})

it('makes blocks at regular times if asked to, also empty ones', async () => {
  const { clock, sequencer } = await bareWallet('0.4', { blockIntervalMs: 1000 })
  const before = await sequencer.height()
  await clock.advance(5000)
  expect(await sequencer.height()).toBe(before + 5)
})

it('drops a deployment that is no program, and a claim of a registered account, on 0.4', async () => {
  const { call, sequencer } = await bareWallet('0.4')
  const lands = async (...args) => sequencer.isIncluded(JSON.parse(await call(...args)).tx_hash)
  expect(await lands('send_program_deployment_transaction', Buffer.from('junk'))).toBe(false)
  const accounts = [0, 1, 2].map(() => call('create_account_public'))
  const [definition, registered, unused] = await Promise.all(accounts)
  await call('register_public_account', registered)
  const instruction = Buffer.concat([Buffer.of(1)], 24)
  const define = (holder) =>
    lands('send_generic_public_transaction', [definition, holder], [true, true], instruction, TOKEN_PROGRAM)
  expect([await define(registered), await define(unused)]).toEqual([false, true])
})

it('takes its delays from the environment', () => {
  expect(chainOptionsFrom({ AGENT_LOCAL_PROOF_MS: '60000', AGENT_LOCAL_BLOCK_MS: '' })).toEqual({ proofMs: 60_000 })
  expect(() => chainOptionsFrom({ AGENT_LOCAL_PROOF_MS: 'soon' })).toThrow(/AGENT_LOCAL_PROOF_MS/)
})
