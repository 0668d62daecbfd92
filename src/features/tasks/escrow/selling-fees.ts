import { backoffMs } from '../../../base/async/backoff.ts'
import { MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { formatAmount, LEZ } from '../../../base/values/amount.ts'
import { messageOf } from '../../../base/values/errors.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Setting } from '../../../core/gate/settings.ts'
import type { Spending } from '../../../core/payments/spending.ts'
import type { Escrow } from '../../../networks/escrow.ts'
import { feeTerms } from './deposits.ts'

/** A call is charged far less than the most that it may cost: about a sixtieth, by its author's figures. */
const FEES_IN_A_MAX_FEE = 16n

export type FeeParts = {
  core: Core
  spending: Spending
  escrow: Escrow
  program: Setting<string>
  isAccepted: Setting<boolean>
}

/** Knows whether a seller can pay the fees of one more sale, beside those of the sales that it has taken on. */
export class SellingFees {
  /** The most that one call may cost, as last read, since an order is answered at once. */
  maxFee = 0n
  readonly #parts: FeeParts
  #failedReadings = 0
  /** The deadlines, by task, of the deposits that are still to be delivered or returned. */
  readonly #deadlinesMs = new Map<string, number>()

  constructor(parts: FeeParts) {
    const { core, spending, escrow, isAccepted } = parts
    this.#parts = parts
    const readFee = async (): Promise<void> => {
      if (!isAccepted.get()) return
      try {
        await spending.ready()
        this.maxFee = await escrow.maxFee()
        this.#failedReadings = 0
      } catch (error) {
        if (core.background.signal.aborted) return
        if (this.#failedReadings++ === 0) core.log.warn({ error: messageOf(error) }, 'escrow problem')
        nextReading.set(backoffMs({ firstMs: SECOND_MS, longestMs: MINUTE_MS }, this.#failedReadings))
      }
    }
    const nextReading = core.background.timer('escrow fee', readFee)
    core.background.onStart(() => void readFee())
    isAccepted.changed.on(() => void readFee())
  }

  keepRoomFor(taskId: string, deadlineMs: number): void {
    this.#deadlinesMs.set(taskId, deadlineMs)
  }

  freeRoomOf(taskId: string): void {
    this.#deadlinesMs.delete(taskId)
  }

  /** Why the sale cannot be taken on. A delivery that waits for the owner or for funds could miss its deadline. */
  problemWith(taskId: string, price: bigint): string | undefined {
    const { core, spending, program } = this.#parts
    const { maxFee } = this
    if (this.#failedReadings > 0) return "This agent cannot read the escrow's fees from the chain now."
    if (price < maxFee) return `This agent takes escrow only from a price of ${formatAmount(maxFee)}.`
    // Each sale that has been taken on still needs its two calls, unless it is too late for them.
    for (const [id, deadlineMs] of this.#deadlinesMs) if (deadlineMs <= core.clock.now()) this.freeRoomOf(id)
    const otherSales = this.#deadlinesMs.size - Number(this.#deadlinesMs.has(taskId))
    const promised = (2n * maxFee * BigInt(otherSales)) / FEES_IN_A_MAX_FEE
    const amount = 2n * maxFee + promised
    const charge = { ...feeTerms(program.get()), key: '', amount, asset: LEZ.symbol }
    const others = spending.journal.inFlight().counted + amount - maxFee
    const isOverLimit = maxFee > 0n && spending.limits.reasonToHold(maxFee, others)
    const isHeld = isOverLimit || spending.policy.reasonToHoldCharge(charge)
    return isHeld || spending.available() < amount ? "This agent cannot pay the escrow's fees now." : undefined
  }
}

export function coversFee(amount: bigint, maxFee: bigint): boolean {
  return amount > maxFee / FEES_IN_A_MAX_FEE
}
