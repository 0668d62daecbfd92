// It takes many minutes, so it runs only on request: REAL_LONG=1 npm run test:real -- volume
import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { HOUR_MS, MINUTE_MS } from '../../src/base/async/clock.ts'
import { noteId } from '../../src/networks/logos/wallet/ids.ts'
import { drive } from '../contracts/rail.ts'
import { realRails } from './stage/rails.ts'

const PAYMENTS = 1000
const PAYERS = 2
/** A note pays once in a block, so each payer has many. */
const NOTES_A_PAYER = 20

test('an agent that has received 1,000 payments has a wallet file under 60 MB, and can still pay', {
  timeout: 3 * HOUR_MS,
}, async () => {
  // The wallet rewrites its file for each block, so few and full blocks are the cheapest.
  const world = await realRails({ blockSeconds: 15, transactionsInBlock: 100 })
  const { chain } = world
  const home = await world.rail()
  const agent = drive(world, home.rail)
  await agent.look()
  const startedMs = performance.now()
  const seconds = () => Math.round((performance.now() - startedMs) / 1000)
  const fileBytes = () => {
    const dir = join(home.home, 'wallet')
    return Math.max(...readdirSync(dir).map((name) => statSync(join(dir, name)).size))
  }
  const patience = { timeout: 10 * MINUTE_MS, interval: 1000 }
  const landed = (hashes) =>
    expect
      .poll(() => Promise.all(hashes.map((hash) => chain.sequencer.isIncluded(hash))), patience)
      .not.toContain(false)

  async function payEach(wallet, notes, invoices, amount) {
    await wallet.syncTo(await chain.sequencer.height())
    const hashes = []
    for (const [index, invoice] of invoices.entries()) {
      hashes.push((await wallet.transfer(notes[index], { invoice }, amount)).txHash)
    }
    await landed(hashes)
  }

  async function newPayer() {
    const wallet = await world.wallet()
    const { npk, vpk } = await wallet.open()
    const invoices = Array.from({ length: NOTES_A_PAYER }, (_, index) => ({
      npk,
      vpk,
      identifier: (index + 1).toString(16).padStart(32, '0'),
    }))
    const notes = invoices.map((invoice) => ({ id: noteId(invoice), isPublic: false }))
    await chain.pay(invoices[0], 4096)
    for (let made = 1; made < NOTES_A_PAYER; made *= 2) {
      await payEach(wallet, notes, invoices.slice(made, 2 * made), BigInt(2048 / made))
    }
    return { wallet, notes, spare: { npk, vpk, identifier: 'ff'.repeat(16) } }
  }
  const payers = await Promise.all(Array.from({ length: PAYERS }, newPayer))

  for (let paid = 0; paid < PAYMENTS; paid += PAYERS * NOTES_A_PAYER) {
    const round = payers.map(({ wallet, notes }, payer) => {
      const invoices = notes.map((_, index) => agent.rail.invoice(`sale/${paid}/${payer}/${index}`))
      return payEach(wallet, notes, invoices, 1n)
    })
    await Promise.all(round)
    console.log(`${await agent.total()} payments after ${seconds()} s, and a file of ${fileBytes()} bytes`)
  }
  expect([await agent.total(), agent.ofType('income').length]).toEqual([BigInt(PAYMENTS), PAYMENTS])
  expect(fileBytes()).toBeLessThan(60_000_000)

  expect(await agent.pay('afterwards', payers[0].spare, 1n)).toMatchObject({ type: 'landed' })
  expect(await agent.total()).toBe(BigInt(PAYMENTS - 1))
  console.log(`It has paid after ${seconds()} s.`)
})
