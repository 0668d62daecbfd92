import type { Reply } from '../../src/base/values/reply.ts'
import type { Transfer } from './witnesses.ts'

/** The people's own record of one payment that they asked for. No two have the same amount. */
export type Spend = {
  from: string
  to: string
  amount: number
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
}

/** The spend with what the ledger has of it. */
export function withPayments(spend: Spend, payments: Transfer[]) {
  const between = (from, to) => payments.filter((p) => p.from === from && p.to === to && p.amount === spend.amount)
  return { ...spend, paid: between(spend.from, spend.to), refunded: spend.trade ? between(spend.to, spend.from) : [] }
}
