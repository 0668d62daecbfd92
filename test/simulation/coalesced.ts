import { Transfers } from '../../src/core/payments/coalescing/transfers.ts'
import { noteId } from '../../src/networks/logos/wallet/ids.ts'

/** By the note that each agreement's invoice makes. */
const agreed = new Map<string, number[]>()

const { begin } = Transfers.prototype
Transfers.prototype.begin = function (agreement, ...rest) {
  const amounts = agreement.request.shares.map(({ amount }) => Number(amount))
  agreed.set(noteId(agreement.invoice), amounts)
  return begin.call(this, agreement, ...rest)
}

/** The payments that a transfer on the ledger stands for. It counts as several only if they add up to it. */
export function sharesOf(note, amount: number): number[] {
  const shares = (note && agreed.get(note.id ?? noteId(note))) || []
  return shares.reduce((sum, share) => sum + share, 0) === amount && amount > 0 ? shares : [amount]
}

/** The id of the task, if these terms ask the owner about a refund that a lost home may have made with others. */
export function doubtedRefundIn({ doubt, purpose }): string | undefined {
  return doubt && /^a refund for task (\w+)/.exec(purpose)?.[1]
}
