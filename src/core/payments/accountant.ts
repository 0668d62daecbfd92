import { MINUTE_MS } from '../../base/async/clock.ts'
import { restoredCell } from '../../base/store/restored.ts'
import type { Cell } from '../../base/store/store.ts'
import { firstNonce, noteId } from '../../networks/logos/wallet/ids.ts'
import type { Holding, Profile } from '../../networks/logos/wallet/port.ts'
import type { Core } from '../gate/core.ts'
import type { Books } from './books.ts'
import { tookEffect } from './effects.ts'
import { type Entry, isPending } from './entry.ts'
import type { Invoices } from './invoices.ts'
import type { Journal } from './journal.ts'
import type { Limits } from './limits.ts'
import type { View } from './observer.ts'
import type { Step } from './step.ts'
import { atLeastZero } from './tally.ts'

export type Records = {
  core: Core
  books: Books
  journal: Journal
  limits: Limits
  invoices: Invoices
  step: Cell<Step>
}

type Change = Holding & { gain: bigint; isNew: boolean; signed: boolean }

const sumOf = (changes: Change[]): bigint => changes.reduce((sum, { gain }) => sum + gain, 0n)

/** Explains every change between the books and the chain: as the step's doing, as income, or as unrecorded spending. */
export class Accountant {
  readonly #records: Records

  constructor(records: Records) {
    this.#records = records
  }

  record(profile: Profile, view: View): void {
    const { core, books, journal, invoices } = this.#records
    const step = this.#records.step.get()
    const lastBlock = books.mark.get()?.height
    const changes = view.holdings.flatMap((holding) => this.#post(holding))
    books.mark.set(view.head)
    books.profile.set(profile)

    const touched = changes.filter(({ id }) => step?.touches.includes(id))
    const rest = changes.filter((change) => !touched.includes(change))
    const found = rest.filter(({ isNew, isPublic }) => isNew && !isPublic)
    const deposits = rest.filter(({ isPublic, signed, gain }) => isPublic && !signed && gain > 0n)
    const strange = rest.filter((change) => !found.includes(change) && !deposits.includes(change))
    const paidOut = step ? this.#settle(profile, step, view, touched) : 0n
    const unexplained = sumOf(touched) + paidOut + sumOf(strange)

    // A note that is first seen after it was spent from hides how much it held. That takes a restore, or a second user.
    const restored = this.#takeRestore() || lastBlock === undefined || unexplained < 0n
    const used = restored ? found.filter(({ id, nonce }) => nonce !== firstNonce(id)) : []
    // Registering an account on 0.4 takes its first nonce.
    const signed = strange.some(
      ({ isPublic, signed, nonce }) => signed && !(isPublic && profile.dialect === '0.4' && nonce === 1n),
    )
    if (signed || used.length > 0 || unexplained < 0n) {
      this.#recordGap(lastBlock ?? 0, view, atLeastZero(-unexplained), used.length > 0)
    }

    const direct = sumOf(deposits) + atLeastZero(unexplained)
    if (direct > 0n) journal.observe('in', direct, { purpose: 'a payment to a public account' })
    for (const note of found.filter(({ balance }) => balance > 0n)) {
      const whole = !used.includes(note)
      const origin = invoices.originOf(note.id)
      const purpose = whole ? (origin?.purpose ?? 'a shielded payment') : 'funds found after a restore'
      journal.observe('in', note.balance, { party: origin?.sender, purpose, note: note.id })
      core.counters.add('payments_received')
      if (whole) invoices.receive(note.id, note.balance)
    }
  }

  /** Ends a spend of which nothing can land any more. A refund is owed, so it is tried again later. */
  giveUp(entry: Entry, message: string): void {
    const { journal, core } = this.#records
    if (entry.basis === 'exempt' && entry.action.kind === 'shielded') {
      journal.requeue(entry, 2 ** Math.min(entry.round, 12) * MINUTE_MS)
    } else if (core.clock.now() >= (entry.expiresAtMs ?? Infinity)) {
      journal.end(entry, 'expired', { code: 'expired', message: 'It was not paid in time. Nothing was spent.' })
    } else {
      journal.end(entry, 'failed', { code: 'payment_failed', message })
    }
  }

  #post(holding: Holding): Change[] {
    const { books } = this.#records
    const before = books.get(holding.id)
    if (before?.balance === holding.balance && before.nonce === holding.nonce) return []
    books.put(holding)
    const gain = holding.balance - (before?.balance ?? 0n)
    const signed = holding.nonce !== (before?.nonce ?? 0n)
    return before || signed || gain > 0n ? [{ ...holding, gain, isNew: !before, signed }] : []
  }

  /** Ends the step if the chain has decided it. Returns what it has taken out of the wallet since the last look. */
  #settle(profile: Profile, step: Step, view: View, touched: Change[]): bigint {
    const { books, journal, limits } = this.#records
    const entry = journal.find(step.key) as Entry
    const { act, guard } = step
    const nonce = guard && books.get(guard.id)?.nonce
    const voided = view.overtaken || books.get(noteId(step.voidTo)) !== undefined
    const txHash = view.includedHash ?? (step.sends === 1 ? step.hashes[0] : undefined)
    const dropped = 'The chain never included it, and now it cannot. Nothing was paid, so it is safe to try again.'

    if (act.kind === 'transfer') {
      if (String(nonce) === guard?.nonce) return 0n
      this.#records.step.set(undefined)
      if (voided && isPending(entry.state)) this.giveUp(entry, dropped)
      if (voided || !step.final) return 0n
      const isStamp = entry.action.kind === 'stamp'
      const amount = isStamp ? 0n : entry.amount
      if (entry.basis !== 'exempt') limits.record(amount)
      journal.execute(entry, { amount, fee: 0n }, txHash, isStamp ? { block: view.head.height } : {})
      return amount
    }

    // What a void takes from the guard goes to a note of ours, so it is no loss.
    const lossOf = (account: string): bigint =>
      atLeastZero(-sumOf(touched.filter(({ id, isPublic }) => id === account || (!isPublic && guard?.id === account))))
    const lost = { amount: lossOf(profile.signer), fee: lossOf(profile.feePayer) }
    const cost = { amount: BigInt(step.taken.amount) + lost.amount, fee: BigInt(step.taken.fee) + lost.fee }
    const worked = tookEffect(act.effect, act.before, view.measured ?? null)
    const signedOnce = guard !== undefined && (nonce ?? 0n) - BigInt(guard.nonce) > (voided ? 1n : 0n)
    const isCall = entry.action.kind === 'call'
    const landed = view.includedHash !== undefined || (isCall ? signedOnce : worked)
    if (!landed && !voided) {
      this.#records.step.set({ ...step, taken: { amount: String(cost.amount), fee: String(cost.fee) } })
      return lost.amount + lost.fee
    }
    this.#records.step.set(undefined)
    limits.record(cost.amount + cost.fee)
    if (landed && (worked || act.effect.accounts.length === 0)) {
      journal.execute(
        entry,
        cost,
        txHash,
        isCall ? {} : { program_id: act.accounts[0] ?? entry.result?.program_id ?? null },
      )
    } else {
      const why = act.effect.postcondition
        ? 'its postcondition does not hold'
        : 'changed none of its accounts, so the program refused it'
      const message = landed ? `It was included, and ${why}. It cost ${cost.amount + cost.fee}.` : dropped
      journal.end(entry, 'failed', { code: 'payment_failed', message }, cost)
    }
    return lost.amount + lost.fee
  }

  /** Whether this is the first look since `agent restore`. */
  #takeRestore(): boolean {
    const { store } = this.#records.core
    const id = restoredCell(store).get()?.id
    const seen = store.cell<string>('wallet.restored')
    if (id === seen.get()) return false
    seen.set(id)
    return true
  }

  #recordGap(lastBlock: number, view: View, missing: bigint, isUnknown: boolean): void {
    const { core, books, journal, limits } = this.#records
    const firstBlock = Math.min(lastBlock + 1, books.gap.get()?.firstBlock ?? Infinity)
    books.gap.set({ firstBlock, lastBlock: view.head.height, lastEntry: journal.lastId(), foundAtMs: core.clock.now() })
    if (missing > 0n) {
      limits.record(missing)
      journal.observe('out', missing, {
        purpose: 'left the wallet unrecorded: before a restore, or by another user of its keys',
      })
    }
    if (isUnknown) {
      limits.record('unknown')
      const text =
        'The wallet was used since the state that the agent was restored to. For one period, every spend needs you.'
      core.notices.emit({ kind: 'wallet', text })
    }
  }
}
