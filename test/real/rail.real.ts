import { readFileSync } from 'node:fs'
import { expect, inject, test } from 'vitest'
import { MINUTE_MS, SECOND_MS } from '../../src/base/async/clock.ts'
import { creationNullifier, littleEndian, noteId, toHex } from '../../src/networks/logos/wallet/ids.ts'
import { NOTES_A_KEY } from '../../src/networks/logos/wallet/key-spread.ts'
import { httpTransport } from '../../src/networks/logos/wallet/sequencer.ts'
import { programContract } from '../contracts/programs.ts'
import { drive, railContract } from '../contracts/rail.ts'
import { realRails } from './stage/rails.ts'

/** The chain starts with this program, but does not list it. */
const VAULT_IMAGE = [1956359066, 2744107886, 4160075997, 3905834989, 2975664984, 1308801550, 2329906086, 2602461784]

railContract('the real lez_core', () => realRails({ inclusionWaitMs: 4 * SECOND_MS }))

programContract('the real lez_core', async () => {
  const { agent, chain } = await realRails({ blockSeconds: 2 })
  const vaultProgram = VAULT_IMAGE.map((word) => toHex(littleEndian(BigInt(word), 4))).join('')
  return { agent, until: (promise) => promise, height: () => chain.sequencer.height(), vaultProgram }
})

test('a restore from the phrase finds the notes of every key pair', async () => {
  const world = await realRails()
  const home = await world.rail()
  const agent = drive(world, home.rail)
  await agent.look()
  const { npk } = home.rail.profile()
  const notes = NOTES_A_KEY + 2
  for (let sale = 0; sale < notes; sale++) {
    await world.chain.pay(home.rail.invoice(`sale/${sale}`), 1)
    await agent.look()
  }
  const [profile, last] = [home.rail.profile(), home.rail.invoice(`sale/${notes - 1}`)]
  expect(last.npk).not.toBe(npk)
  const restored = drive(world, await home.restore())
  expect(await restored.total()).toBe(BigInt(notes))
  expect([restored.rail.profile(), restored.rail.invoice(`sale/${notes - 1}`)]).toEqual([profile, last])
})

test('a new agent syncs past 30 MiB of blocks, and stamps', { timeout: 10 * MINUTE_MS }, async () => {
  const world = await realRails()
  const { url, sequencer } = world.chain
  const token = readFileSync(inject('parts').LEZ_TOKEN_PROGRAM)
  const rpc = async (method, ...params) =>
    JSON.parse(await httpTransport(url)(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })))
  const first = await sequencer.height()
  const hashes = []
  for (let index = 0; index < 32; index++) {
    // With one letter changed it is a new program, and bytes behind the kernel make it fill a block.
    const binary = Buffer.concat([token], 1_000_000)
    binary[binary.indexOf('Only Uninitialized')] = 0x5b + index
    const wire = Buffer.concat([Buffer.of(2), littleEndian(BigInt(binary.length), 4), binary])
    hashes.push((await rpc('sendTransaction', wire.toString('base64'))).result)
  }
  for (const hash of hashes) await expect.poll(() => sequencer.isIncluded(hash)).toBe(true)
  const last = await sequencer.height()
  expect(await rpc('getBlockRange', first, last)).toMatchObject({ error: { code: -32008 } })

  const { call, rail } = await world.agent()
  expect(await call('wallet.balance')).toMatchObject({ balance: '100' })
  const { receipt } = await call('notary.stamp', { data: 'the deed' })
  expect(await call('notary.verify', { receipt, data: 'the deed' })).toMatchObject({ valid: true })
  expect(await sequencer.find(creationNullifier(noteId(rail.invoice('unpaid'))), 1, last)).toBeUndefined()
  const { findings } = await call('meta.doctor')
  expect(findings).toContainEqual({ check: 'chain', state: 'ok', detail: expect.stringContaining('http://127.0.0.1') })
})
