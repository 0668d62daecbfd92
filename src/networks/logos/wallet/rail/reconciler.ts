import * as z from 'zod'
import type { Clock } from '../../../../base/async/clock.ts'
import type { Emitter } from '../../../../base/async/emitter.ts'
import { type Restoration, restoredCell } from '../../../../base/store/restored.ts'
import type { Cell, Store } from '../../../../base/store/store.ts'
import { atLeastZero } from '../../../../base/store/tally.ts'
import { formatAmount } from '../../../../base/values/amount.ts'
import type { Income, RailEvent, Spends } from '../../../rail.ts'
import { firstNonce, type Id } from '../ids.ts'
import { type Holding, type Profile, releaseOf } from '../port.ts'
import { type LezSpend, lezSpend } from './action.ts'
import type { Books } from './books.ts'
import type { View } from './observer.ts'
import type { Step } from './step.ts'
import {
  type Change,
  type Evidence,
  judgeProgram,
  judgeTransfer,
  MAY_HAVE_RUN,
  newlyTaken,
  totalGain,
} from './verdict.ts'

type Parts = { store: Store; clock: Clock; books: Books; events: Emitter<RailEvent> }

/** How long after a restore a transaction that the lost home sent may still land. */
const BLOCKS_IN_DOUBT = 200

const NEVER_INCLUDED = 'The chain never included it, and now it cannot. Nothing was paid, so it is safe to try again.'

/** Explains every change between the books and the chain: as the step's doing, as income, or as unrecorded spending. */
export class Reconciler {
  readonly #parts: Parts
  readonly #restored: Cell<Restoration>
  readonly #seenRestore: Cell<string>
  readonly #doubtUntilBlock: Cell<number>

  constructor(parts: Parts) {
    this.#parts = parts
    this.#restored = restoredCell(parts.store)
    this.#seenRestore = parts.store.cell('wallet.restored', z.string())
    this.#doubtUntilBlock = parts.store.cell('wallet.doubt_until_block', z.number())
  }

  record(profile: Profile, view: View, spends: Spends): void {
    const { books } = this.#parts
    const step = books.step.get()
    const lastBlock = books.head.get()?.height
    const changes = view.holdings.flatMap((holding) => this.#post(holding))
    books.head.set(view.head)
    books.profile.set(profile)

    const touched = changes.filter(({ id }) => step?.touches.includes(id))
    const rest = changes.filter((change) => !touched.includes(change))
    const newNotes = rest.filter(({ isNew, isPublic }) => isNew && !isPublic)
    const deposits = rest.filter(({ isPublic, signed, gain }) => isPublic && !signed && gain > 0n)
    const strange = rest.filter((change) => !newNotes.includes(change) && !deposits.includes(change))
    const paidOut = step ? this.#settle({ step, view, books, touched }, lezSpend(spends.get(step.key)), profile) : 0n
    const unexplained = totalGain(touched) + paidOut + totalGain(strange)

    // A note that is first seen after it was spent from hides how much it held. That takes a restore, or a second user.
    const mayHaveMissedBlocks = this.#takeRestore(view) || lastBlock === undefined || unexplained < 0n
    const spentFrom = mayHaveMissedBlocks ? newNotes.filter(({ id, nonce }) => nonce !== firstNonce(id)) : []
    const isRegistration = ({ isPublic, nonce }: Change): boolean =>
      isPublic && nonce === 1n && releaseOf(profile).registersAccounts
    const signedByAnother = strange.some((change) => change.signed && !isRegistration(change))
    if (signedByAnother || spentFrom.length > 0 || unexplained < 0n) {
      this.#recordGap(lastBlock ?? 0, view, spends)
      // Whoever used the wallet meanwhile may have begun a public payment, whose note looks like any other.
      for (const note of newNotes) if (!spentFrom.includes(note)) books.markStaged(note.id)
      if (unexplained < 0n) this.#parts.events.emit({ type: 'loss', amount: -unexplained })
      if (spentFrom.length > 0) this.#parts.events.emit({ type: 'loss', amount: 'unknown' })
    }

    const deposited = totalGain(deposits) + atLeastZero(unexplained)
    this.#receive({ amount: deposited, description: 'a payment to a public account', isWhole: true })
    for (const note of newNotes) {
      const isWhole = !spentFrom.includes(note)
      const description = isWhole ? 'a shielded payment' : 'funds found after a restore'
      this.#receive({ amount: note.balance, description, reference: note.id, isWhole })
    }
  }

  /** Whether the chain has not been read since the home was last found to be behind. */
  hasNewRestore(): boolean {
    return this.#restored.get()?.id !== this.#seenRestore.get()
  }

  /** Whether a note may still change with no step of ours, through a transaction that the lost home sent. */
  isJustRestored(): boolean {
    return (this.#parts.books.head.get()?.height ?? 0) < (this.#doubtUntilBlock.get() ?? 0)
  }

  #post(holding: Holding): Change[] {
    const { books } = this.#parts
    const before = books.get(holding.id)
    if (before?.balance === holding.balance && before.nonce === holding.nonce) return []
    books.put(holding)
    const gain = holding.balance - (before?.balance ?? 0n)
    const signed = holding.nonce !== (before?.nonce ?? 0n)
    return before || signed || gain > 0n ? [{ ...holding, gain, isNew: !before, signed }] : []
  }

  #receive(income: Income): void {
    if (income.amount > 0n) this.#parts.events.emit({ type: 'income', income })
  }

  /** Ends the step if the chain has decided it. Returns what it has taken out of the wallet since the last look. */
  #settle(evidence: Evidence, spend: LezSpend, profile: Profile): bigint {
    const { act } = evidence.step
    if (act.kind === 'transfer') return this.#settleTransfer(evidence, spend)
    return this.#settleProgram(evidence, act, spend, profile)
  }

  #settleTransfer(evidence: Evidence, { key, action, amount }: LezSpend): bigint {
    const { books, events } = this.#parts
    const verdict = judgeTransfer(evidence)
    if (verdict !== 'undecided') books.step.set(undefined)
    switch (verdict) {
      case 'undecided':
      case 'moved':
        return 0n
      case 'taken_back':
        events.emit({ type: 'dropped', key, reason: NEVER_INCLUDED })
        return 0n
      case 'paid': {
        const isStamp = action.kind === 'stamp'
        const cost = { amount: isStamp ? 0n : amount, fee: 0n }
        const details = isStamp ? { block: evidence.view.head.height } : {}
        events.emit({ type: 'landed', key, cost, txHash: landedHash(evidence), details })
        return cost.amount
      }
    }
  }

  #settleProgram(
    evidence: Evidence,
    act: Step['act'] & { kind: 'program' },
    spend: LezSpend,
    profile: Profile,
  ): bigint {
    const { books, events } = this.#parts
    const { step } = evidence
    const { key, action } = spend
    const taken = newlyTaken(evidence, profile)
    const cost = { amount: BigInt(step.taken.amount) + taken.amount, fee: BigInt(step.taken.fee) + taken.fee }
    const fail = (message: string): void =>
      events.emit({ type: 'failed', key, failure: { code: 'payment_failed', message }, cost })
    const isJustRestored = this.hasNewRestore() || this.isJustRestored()
    const verdict = judgeProgram(evidence, act, { action, isJustRestored })
    if (verdict !== 'undecided') books.step.set(undefined)
    switch (verdict) {
      case 'undecided':
        books.step.set({ ...step, taken: { amount: String(cost.amount), fee: String(cost.fee) } })
        break
      case 'taken_back':
        fail(NEVER_INCLUDED)
        break
      case 'unknown':
        events.emit({ type: 'failed', key, failure: MAY_HAVE_RUN, cost })
        break
      case 'refused': {
        const why = act.effect.postcondition
          ? 'its postcondition does not hold'
          : 'changed none of its accounts, so the program refused it'
        fail(`It was included, and ${why}. It cost ${formatAmount(cost.amount + cost.fee)}.`)
        break
      }
      case 'worked': {
        const deployedAs = act.accounts[0] ?? spend.details?.program_id ?? null
        const details = action.kind === 'deploy' ? { program_id: deployedAs } : {}
        events.emit({ type: 'landed', key, cost, txHash: landedHash(evidence), details })
      }
    }
    return taken.amount + taken.fee
  }

  /** Whether this is the first look since `agent restore`. */
  #takeRestore({ head }: View): boolean {
    const id = this.#restored.get()?.id
    if (id === this.#seenRestore.get()) return false
    this.#seenRestore.set(id)
    this.#doubtUntilBlock.set(head.height + BLOCKS_IN_DOUBT)
    return true
  }

  #recordGap(lastBlock: number, view: View, spends: Spends): void {
    const { clock, books } = this.#parts
    const firstBlock = Math.min(lastBlock + 1, books.gap.get()?.firstBlock ?? Infinity)
    books.gap.set({ firstBlock, lastBlock: view.head.height, lastEntry: spends.lastId(), foundAtMs: clock.now() })
  }
}

/** Of several tries, only the sequencer can say which one landed. */
function landedHash({ step, view }: Evidence): Id | undefined {
  return view.includedHash ?? (step.sends === 1 ? step.hashes[0] : undefined)
}
