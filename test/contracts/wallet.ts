import { randomBytes } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { newPhrase } from '../../src/base/identity/identity.ts'
import { creationNullifier, type Invoice, noteId } from '../../src/networks/logos/wallet/ids.ts'
import { type Profile, releaseOf, type Wallet } from '../../src/networks/logos/wallet/port.ts'
import type { Sequencer } from '../../src/networks/logos/wallet/sequencer.ts'

export interface Chain {
  sequencer: Sequencer
  /** A wallet in a new folder, not yet open. */
  wallet(phrase: string): Wallet
  /** Pays an invoice from outside. */
  pay(invoice: Invoice, amount: bigint): unknown
}

const randomId = () => randomBytes(32).toString('hex')

function invoiceOf(profile: Profile): Invoice {
  const { npk, vpk } = profile
  return { npk, vpk, identifier: randomBytes(releaseOf(profile).identifierBytes).toString('hex') }
}

/** What every sequencer must do. It only reads, so it can run against any chain. */
export function sequencerContract(name: string, open: () => Sequencer | Promise<Sequencer>) {
  describe(`sequencer: ${name}`, () => {
    test('has a header for its latest block, and none far beyond', async () => {
      const sequencer = await open()
      const height = await sequencer.height()
      expect(await sequencer.header(height)).toMatchObject({ height, hash: expect.stringMatching(/^[0-9a-f]{64}$/) })
      expect(await sequencer.header(height + 1_000_000)).toBeUndefined()
    })

    test('shows an unused account as empty, and an unknown transaction or nullifier as absent', async () => {
      const sequencer = await open()
      const height = await sequencer.height()
      expect(await sequencer.account(randomId())).toMatchObject({ balance: 0n, nonce: 0n })
      expect(await sequencer.isIncluded(randomId())).toBe(false)
      expect(await sequencer.find(randomId(), height - 2, height)).toBeUndefined()
    })
  })
}

/** What every back end of the wallet port must do. */
export function walletContract(name: string, open: () => Chain | Promise<Chain>) {
  async function setUp() {
    const chain = await open()
    const phrase = newPhrase()
    const [payer, payee] = [chain.wallet(phrase), chain.wallet(newPhrase())]
    async function balances(wallet: Wallet) {
      await wallet.syncTo(await chain.sequencer.height())
      const held = new Map<string, bigint>()
      for (const id of await wallet.noteIds()) held.set(id, (await wallet.note(id)).balance)
      return held
    }
    const funding = invoiceOf(await payer.open())
    const note = { id: noteId(funding), isPublic: false }
    await chain.pay(funding, 100n)
    await expect.poll(async () => (await balances(payer)).get(note.id)).toBe(100n)
    return { chain, phrase, payer, payee, note, balances, invoice: invoiceOf(await payee.open()) }
  }

  describe(`wallet port: ${name}`, () => {
    test('a paid invoice shows on the chain and in the note that it names, and cannot be paid twice', async () => {
      const { chain, payer, payee, note, invoice, balances } = await setUp()
      const { sequencer } = chain
      const before = await sequencer.height()
      const submission = await payer.transfer(note, { invoice }, 30n)
      expect(submission.outcome).toBe('queued')
      await expect.poll(() => sequencer.isIncluded(submission.txHash)).toBe(true)
      expect(await sequencer.find(creationNullifier(noteId(invoice)), before, await sequencer.height())).toBeDefined()
      expect((await balances(payer)).get(note.id)).toBe(70n)

      await payer.transfer(note, { invoice }, 30n)
      // A later payment shows that the chain has got past the repeated one.
      await balances(payer)
      const later = invoiceOf(await payee.open())
      await chain.pay(later, 1n)
      await expect.poll(async () => (await balances(payee)).get(noteId(later))).toBe(1n)
      expect((await balances(payee)).get(noteId(invoice))).toBe(30n)
      expect((await balances(payer)).get(note.id)).toBe(70n)
    })

    test('refuses more than a note holds, and an identifier of the wrong size', async () => {
      const { payer, note, invoice, balances } = await setUp()
      expect(await payer.transfer(note, { invoice }, 101n)).toMatchObject({ outcome: 'refused' })
      const short = { ...invoice, identifier: 'ab' }
      expect(await payer.transfer(note, { invoice: short }, 1n)).toMatchObject({ outcome: 'refused' })
      expect((await balances(payer)).get(note.id)).toBe(100n)
    })

    test('the phrase alone brings back the same accounts and money', async () => {
      const { chain, phrase, payer, note, balances } = await setUp()
      const restored = chain.wallet(phrase)
      expect(await restored.open()).toEqual(await payer.open())
      expect((await balances(restored)).get(note.id)).toBe(100n)
    })
  })
}
