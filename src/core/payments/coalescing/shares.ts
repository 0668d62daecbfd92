import * as z from 'zod'
import { DAY_MS } from '../../../base/async/clock.ts'
import { jsonColumn, storedAmount, textColumn } from '../../../base/store/rows.ts'
import { atLeastZero } from '../../../base/store/tally.ts'
import type { Address } from '../../../base/values/address.ts'
import { least } from '../../../base/values/amount.ts'
import { digestOfJson } from '../../../base/values/canonical.ts'
import { hasCode } from '../../../base/values/errors.ts'
import type { Income, Rail, Reference } from '../../../networks/rail.ts'
import type { Core } from '../../gate/core.ts'
import type { Invoices } from '../invoices.ts'
import type { Journal } from '../journal.ts'
import type { Order } from '../order.ts'
import {
  type Agreement,
  type Answer,
  agreementSchema,
  type CoalesceRequest,
  isSignedAgreement,
  isSignedRequest,
  MAX_AGREEMENTS_A_SHARE,
  type Share,
  signAgreement,
  totalOf,
} from './agreement.ts'

/** Past this, the oldest are forgotten. Their payers bring back any that they have paid. */
const MAX_UNPAID = 1000

/** `arrived` is what the wallet saw come. A share has `taken` once its invoice has been given that much of it. */
const MIGRATIONS = [
  `CREATE TABLE shared_income (
     reference TEXT NOT NULL UNIQUE, payer TEXT NOT NULL, issued_at INTEGER NOT NULL, arrived TEXT,
     agreement TEXT NOT NULL
   ) STRICT;
   CREATE INDEX shared_income_unpaid ON shared_income (issued_at) WHERE arrived IS NULL;
   CREATE TABLE shares (
     reference TEXT NOT NULL, key TEXT NOT NULL, amount TEXT NOT NULL, taken TEXT, PRIMARY KEY (reference, key)
   ) STRICT, WITHOUT ROWID;
   CREATE INDEX shares_by_key ON shares (key)`,
]

const agreementColumn = jsonColumn(agreementSchema)
const shareRow = z.object({
  reference: z.string(),
  payer: z.string(),
  issued_at: z.number(),
  arrived: storedAmount.nullable(),
  amount: storedAmount,
})
const takenRow = z.object({ taken: storedAmount, state: z.string() })
const SHARES = 'shares JOIN shared_income USING (reference)'

type Parts = { core: Core; rail: Rail; journal: Journal; invoices: Invoices }

/** The payee's side: it agrees to be paid for several invoices at once, and gives each of them its share. */
export class Shares {
  readonly #parts: Parts

  constructor(parts: Parts) {
    parts.core.store.migrate('shares', MIGRATIONS)
    this.#parts = parts
    parts.invoices.settled.on((key) => this.#setAside(key))
  }

  answer(payer: Address, request: CoalesceRequest): Answer {
    const { core, rail, invoices } = this.#parts
    const { identity, clock, restorations } = core
    const mayHaveForgotten = clock.now() - (restorations.latest()?.atMs ?? -Infinity) < DAY_MS
    const refusal = { id: request.id, refused: request.shares.map(({ name }) => name), earlier: [], mayHaveForgotten }
    if (!isSignedRequest({ payer, payee: identity.address }, request)) return refusal

    const naming = new Map(request.shares.map(({ name }) => [name, this.#sharesFor(name, payer)]))
    const references = new Set([...naming.values()].flat().map(({ reference }) => reference))
    const known = [...references].slice(0, MAX_AGREEMENTS_A_SHARE + 1).flatMap((one) => this.#agreement(one) ?? [])
    const repeated = known.find((agreement) => agreement.request.signature === request.signature)
    const earlier = known.filter((agreement) => agreement !== repeated).slice(0, MAX_AGREEMENTS_A_SHARE)
    if (repeated) return { ...refusal, refused: [], earlier, agreement: repeated }
    // The payer must be shown every agreement that may have paid one of the shares.
    if (references.size >= MAX_AGREEMENTS_A_SHARE || !rail.isReady()) return { ...refusal, earlier }
    const refused = refusal.refused.filter((name) => {
      const invoice = invoices.find(name)
      return invoice?.state !== 'open' || invoice.sender !== payer || invoice.asset !== rail.asset
    })
    if (refused.length > 0) return { ...refusal, refused, earlier }

    const invoice = rail.invoice(`shared/${digestOfJson({ payer, request })}`)
    const agreement = signAgreement(identity, payer, { request, invoice, issuedAtMs: Math.floor(clock.now()) })
    this.#keep(payer, agreement)
    return { ...refusal, refused, earlier, agreement }
  }

  /** Takes back an agreement that was forgotten. Our own signature shows that its shares are the payer's. */
  recall(payer: Address, agreement: Agreement): void {
    const { core, rail, journal } = this.#parts
    if (!isSignedAgreement({ payer, payee: core.identity.address }, agreement)) return
    const reference = rail.referenceOf(agreement.invoice)
    if (!this.#keep(payer, agreement) || !rail.hasArrived(reference)) return
    const arrived = journal.incomeUnder(reference, rail.asset) ?? 0n
    this.#noteArrival(reference, arrived)
    journal.attribute(reference, payer)
    // What is left of a payment that was spent from goes only to the shares that are still claimed.
    if (arrived >= totalOf(agreement.request.shares)) for (const { name } of agreement.request.shares) this.match(name)
  }

  /** The income as the history shows it: a line for each invoice that it pays, and one for what is over. */
  *split(income: Income): Generator<Income> {
    const { reference } = income
    const agreement = reference === undefined ? undefined : this.#agreement(reference)
    if (reference === undefined) return yield income
    if (!agreement) {
      const key = income.isWhole ? this.#parts.invoices.keyOf(reference) : undefined
      const isSecond = key !== undefined && this.#wasGivenShare(key)
      yield income
      if (!isSecond) return
      // The invoice's money is in the coalesced payment, and is set aside there.
      this.#parts.rail.setAside(reference, false)
      return this.#sendBack(key, income.amount, reference)
    }
    this.#noteArrival(reference, income.amount)
    if (!income.isWhole) return yield income
    let left = income.amount
    const paidAlready: Share[] = []
    for (const share of agreement.request.shares) {
      const invoice = this.#parts.invoices.find(share.name)
      const amount = least(BigInt(share.amount), left)
      if (invoice && invoice.state !== 'open' && !this.#wasGivenShare(share.name, reference)) paidAlready.push(share)
      if (invoice?.state !== 'open' || amount === 0n) continue
      left -= amount
      this.#take(reference, share.name, amount)
      yield { ...income, amount, reference: invoice.reference }
    }
    if (left > 0n)
      yield { ...income, amount: left, description: 'a part of a coalesced payment that no invoice awaited' }
    // A payment that is short cannot say which of its shares it leaves out.
    if (income.amount < totalOf(agreement.request.shares)) return
    for (const { name, amount } of paidAlready) this.#sendBack(name, BigInt(amount), reference)
  }

  /** Whether a coalesced payment has arrived that names the invoice, even if the invoice has been forgotten. */
  isPaid(key: string): boolean {
    return this.#sharesFor(key).some(({ reference }) => this.#parts.rail.hasArrived(reference))
  }

  /** Gives an open invoice its share of a payment that came while it was forgotten. */
  match(key: string): void {
    const { core, rail, invoices } = this.#parts
    const invoice = invoices.find(key)
    if (invoice?.state !== 'open') return
    const share = this.#sharesFor(key, invoice.sender).find(({ reference }) => rail.hasArrived(reference))
    if (!share) return
    // What was earned before a restore may have been spent, so it is no part of what was found afterwards.
    const isOld = share.issued_at <= (core.restorations.latest()?.atMs ?? -1)
    const given = this.#takenFrom(share.reference, (state) => !isOld || state !== 'kept')
    const amount = least(share.amount, atLeastZero((share.arrived ?? 0n) - given))
    if (amount === 0n && !isOld) return
    this.#take(share.reference, key, amount)
    invoices.receive(invoice.reference, amount, invoice.asset)
  }

  /** The coalesced payment that the invoice's money came in, if it did. */
  sourceOf(key: string): { reference: Reference; issuedAtMs: number } | undefined {
    const sql = `SELECT reference, payer, issued_at, arrived, amount FROM ${SHARES} WHERE key = ? AND taken IS NOT NULL`
    const share = this.#parts.core.store.row(shareRow, sql, key)
    return share && { reference: share.reference, issuedAtMs: share.issued_at }
  }

  /**
   * Two copies of a payer that do not know of each other may pay one invoice in two ways. The second payment goes back
   * under a tag that only the invoice decides, so the chain takes it once, whichever home of this agent sends it.
   */
  #sendBack(name: string, amount: bigint, from: Reference): void {
    const { rail, journal, invoices } = this.#parts
    const invoice = invoices.find(name)
    const [first] = this.#sharesFor(name, invoice?.sender).sort((a, b) => a.issued_at - b.issued_at)
    const keys = first && this.#agreement(first.reference)?.request.returnTo
    const key = `second-payment:${name}`
    if (!invoice || !keys || !rail.sharing || journal.find(key)) return
    const to = { ...keys, ...rail.direct.tag(key) }
    try {
      rail.assertRefundable(to, rail.invoice('coalescing'))
    } catch (error) {
      if (!hasCode(error, 'invalid_argument')) throw error
      return
    }
    const action = rail.sharing.payment(to, from)
    const order: Order = {
      key,
      action,
      amount,
      asset: rail.asset,
      feeAsset: rail.asset,
      maxFee: 0n,
      recipient: invoice.sender,
      purpose: `a refund of a second payment for ${invoice.purpose}`,
      caller: { kind: 'peer', address: invoice.sender },
      allowedBy: 'exempt',
      skill: 'agent.cancel',
    }
    const reference = rail.check(action)
    if (reference === undefined || !journal.pays(reference)) journal.add(order, reference, undefined)
  }

  /** Whether the invoice has had money from that coalesced payment, or from any. */
  #wasGivenShare(key: string, reference?: Reference): boolean {
    const sql = "SELECT 1 FROM shares WHERE key = ? AND taken != '0' AND reference = coalesce(?, reference)"
    return this.#parts.core.store.has(sql, key, reference ?? null)
  }

  /** Once the invoice's state has changed, sets aside just what its coalesced payment may still have to refund. */
  #setAside(key: string): void {
    const reference = this.sourceOf(key)?.reference
    if (reference === undefined) return
    const amount = this.#takenFrom(reference, (state) => state === 'arrived' || state === 'owed')
    this.#parts.rail.sharing?.setAside(reference, amount)
  }

  #takenFrom(reference: Reference, counts: (invoiceState: string) => boolean): bigint {
    const sql = 'SELECT taken, state FROM shares JOIN invoices USING (key) WHERE reference = ? AND taken IS NOT NULL'
    const shares = this.#parts.core.store.rows(takenRow, sql, reference)
    return shares.reduce((sum, { taken, state }) => (counts(state) ? sum + taken : sum), 0n)
  }

  #take(reference: Reference, key: string, amount: bigint): void {
    const sql = 'UPDATE shares SET taken = ? WHERE reference = ? AND key = ?'
    this.#parts.core.store.run(sql, String(amount), reference, key)
  }

  #noteArrival(reference: Reference, amount: bigint): void {
    this.#parts.core.store.run('UPDATE shared_income SET arrived = ? WHERE reference = ?', String(amount), reference)
  }

  #sharesFor(key: string, payer?: string): z.infer<typeof shareRow>[] {
    const sql = `SELECT reference, payer, issued_at, arrived, amount FROM ${SHARES} WHERE key = ?`
    return this.#parts.core.store.rows(shareRow, sql, key).filter((share) => share.payer === (payer ?? share.payer))
  }

  #agreement(reference: Reference): Agreement | undefined {
    const sql = 'SELECT agreement FROM shared_income WHERE reference = ?'
    return this.#parts.core.store.value(agreementColumn, sql, reference)
  }

  /** Returns whether it is new. */
  #keep(payer: Address, agreement: Agreement): boolean {
    const { core, rail } = this.#parts
    const { store } = core
    const reference = rail.referenceOf(agreement.invoice)
    if (store.has('SELECT 1 FROM shared_income WHERE reference = ?', reference)) return false
    const excess = 'SELECT reference FROM shared_income WHERE arrived IS NULL ORDER BY issued_at DESC LIMIT 8 OFFSET ?'
    for (const old of store.values(textColumn, excess, MAX_UNPAID - 1)) {
      if (rail.hasArrived(old)) this.#noteArrival(old, 0n)
      else for (const table of ['shares', 'shared_income']) store.run(`DELETE FROM ${table} WHERE reference = ?`, old)
    }
    const row = { reference, payer, issued_at: agreement.issuedAtMs, agreement: JSON.stringify(agreement) }
    store.insert('shared_income', row)
    for (const { name, amount } of agreement.request.shares) store.insert('shares', { reference, key: name, amount })
    return true
  }
}
