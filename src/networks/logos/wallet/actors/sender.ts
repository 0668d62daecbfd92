import { formatAmount, least } from '../../../../base/values/amount.ts'
import type { Spend, Spends } from '../../../rail.ts'
import { measure } from '../programs/effects.ts'
import { actionSchema } from './action.ts'
import type { Attempt, Try } from './books.ts'
import { feeFor } from './fees.ts'
import type { Parts } from './parts.ts'
import { type Draft, nextDraft, withdrawalDraft } from './plan.ts'
import { type Fee, messageFor, type Signer, sign, signedSize } from './transaction.ts'
import { verdictIfMade } from './verdict.ts'

const MAX_SENDS = 3
/** Anyone can change the signer's balance by paying it, and each move costs a fee. */
const MAX_MOVES = 3
const LONGEST_WAIT = 32

/**
 * Makes transactions. Each takes the purse's nonce as of the block up to which the books were read. So whatever a lost
 * home or a copy has sent is either in the books, or has that same nonce and excludes ours.
 */
export class Sender {
  readonly #parts: Parts
  #sentAtMs: number

  constructor(parts: Parts) {
    this.#parts = parts
    this.#sentAtMs = parts.clock.elapsedMs()
  }

  /** Returns whether it has ended the spend. */
  endIfMade(spend: Spend): boolean {
    const verdict = verdictIfMade(this.#parts, spend)
    if (verdict) this.#parts.emit(verdict)
    return verdict !== undefined
  }

  async send(spends: Spends, spend: Spend): Promise<void> {
    const { books, sequencer, emit } = this.#parts
    const { key } = spend
    if (!spends.get(key).isWanted || this.endIfMade(spend)) return
    const draft = await nextDraft(this.#parts, spend)
    const action = actionSchema.parse(spend.action)
    const isJudged = draft.role === 'spend' && action.kind === 'call' && action.postcondition
    const measured = isJudged ? await measure(sequencer, action) : undefined
    const signed = await this.#sign(draft, least(this.#allowance(spend), books.free() - spend.amount))
    if (!spends.get(key).isWanted || spends.isPaused()) return
    const reason = this.#reasonToDrop(spend, draft)
    if (reason) return emit({ type: 'dropped', key, reason: `${reason} Nothing was paid.` })
    if (draft.isMove) emit({ type: 'moved', key })
    await this.#submit({ key, nonce: books.latest().purse.nonce, tries: [signed], sends: 0, measured })
  }

  /** Once the transaction has been absent for too long: sends it again, or uses up its nonce, so that it cannot land. */
  async follow(spends: Spends): Promise<boolean> {
    const { books, clock, inclusionWaitMs } = this.#parts
    const attempt = books.attempt.get()
    if (!attempt || clock.elapsedMs() - this.#sentAtMs < inclusionWaitMs * Math.min(attempt.sends, LONGEST_WAIT)) {
      return false
    }
    const spend = spends.get(attempt.key)
    const isWorthIt = spend.isWanted && clock.now() < (spend.expiresAtMs ?? Infinity)
    if (attempt.tries.length === 1 && attempt.sends < MAX_SENDS && isWorthIt) {
      await this.#submit(attempt)
      return true
    }
    // Its terms follow the balances and the signer's nonce, so it may differ from the last withdrawal.
    const withdrawal = await this.#sign(withdrawalDraft(this.#parts), spend.maxFee)
    const tries = [...attempt.tries.filter(({ hash }) => hash !== withdrawal.hash), withdrawal]
    await this.#submit({ ...attempt, tries })
    return true
  }

  /** What is left of the fee that the limits or the owner have allowed for the spend. */
  #allowance({ key, maxFee }: Spend): bigint {
    return maxFee - this.#parts.books.preparationFees(key)
  }

  #reasonToDrop(spend: Spend, draft: Draft): string | undefined {
    const { books, clock } = this.#parts
    const bytes = signedSize(messageFor(draft.call, this.#signersOf(draft), this.#feeOf(draft, 0n)))
    const fee = feeFor(books.latest(), { gas: draft.gas, bytes })
    if (clock.now() >= (spend.expiresAtMs ?? Infinity)) return 'It was not paid in time.'
    if (fee > draft.spare || spend.amount + fee > books.free()) return 'The funds for it are gone or set aside.'
    if (fee > this.#allowance(spend))
      return `Its fee could now be over the ${formatAmount(spend.maxFee)} allowed for it.`
    return draft.isMove && spend.moves >= MAX_MOVES * (spend.round + 1)
      ? "The signer's balance keeps changing."
      : undefined
  }

  #signersOf({ cosigner }: Draft): Signer[] {
    const { purse, books } = this.#parts
    return [{ ...purse, nonce: BigInt(books.latest().purse.nonce) }, ...(cosigner ? [cosigner] : [])]
  }

  #feeOf({ payer, gas }: Draft, maxFee: bigint): Fee {
    return { payer: payer.id, gasLimit: gas, tip: 0n, maxFee: maxFee > 0n ? maxFee : 0n }
  }

  /** The chain takes no transaction whose fee could be over `maxFee`. */
  async #sign(draft: Draft, maxFee: bigint): Promise<Try> {
    return { role: draft.role, ...(await sign(draft.call, this.#signersOf(draft), this.#feeOf(draft, maxFee))) }
  }

  /** A refusal proves nothing, for the sequencer has seen the signature. Only the nonce tells. */
  async #submit(attempt: Attempt): Promise<void> {
    const { books, store, clock, sequencer, emit } = this.#parts
    books.attempt.set({ ...attempt, sends: attempt.sends + 1 })
    await store.durable()
    this.#sentAtMs = clock.elapsedMs()
    await sequencer.send(attempt.tries.at(-1)?.wire ?? '')
    emit({ type: 'submitted' })
    emit({ type: 'progress', key: attempt.key, stage: 'waiting for a block' })
  }
}
