import type { Reply } from '../../src/base/values/reply.ts'
import type { Transfer } from './witnesses.ts'

/** The people's own record of one payment that they asked for. No two have the same amount, unless `isPublic` tells them apart. */
export type Spend = {
  from: string
  to: string
  amount: number
  isPublic?: boolean
  /** Of the spends that were asked for under one key, one at most may be paid. */
  key?: string
  /** The spend with another sum that was asked for under the same key. */
  rival?: Spend
  askedAtMs: number
  /** How often it may be paid. Only a schedule has more than one time. */
  times: number
  /** The last answer that its caller had. */
  reply?: Reply
  heldAtMs?: number
  /** The owner asked for, or signed, exactly this sum. */
  authorised?: boolean
  /** For a task: what was hired, how the work is to go, and what one side lies about. */
  trade?
  course?: string
  lie?
  taskId?: string
  /** When the buyer took the order, which is later than `askedAtMs` if it was off. */
  orderedAtMs?: number
}

/** The spend with what the ledger has of it. */
export function withPayments(spend: Spend, payments: Transfer[]) {
  const alike = payments.filter(({ isPublic }) => isPublic === (spend.isPublic ?? isPublic))
  const between = (from, to) => alike.filter((p) => p.from === from && p.to === to && p.amount === spend.amount)
  return { ...spend, paid: between(spend.from, spend.to), refunded: spend.trade ? between(spend.to, spend.from) : [] }
}

/** Notes that two sums are asked for under one key. */
export function shareKey(first: Spend, second: Spend) {
  const key = `${first.from}/${first.amount}`
  Object.assign(first, { key, rival: second })
  Object.assign(second, { key, rival: first })
}
