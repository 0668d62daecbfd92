// What the chain's transactions mean for a spend.
import { formatAmount } from '../../../../base/values/amount.ts'
import type { JsonObject } from '../../../../base/values/json.ts'
import type { Cost, Spend, SpendEvent } from '../../../rail.ts'
import { sha256 } from '../ids.ts'
import { actionSchema } from './action.ts'
import type { Included } from './block.ts'
import { referenceIn, spendLabelIn } from './marks.ts'
import type { Parts } from './parts.ts'
import { callOf } from './plan.ts'
import { type Call, termsHex } from './transaction.ts'

export type Found = Included & { block: number }

export const digestOf = (call: Call): string => sha256(termsHex(call))

/** For a spend whose own transaction is in a block. `holds` is false if its postcondition does not. */
export function verdictOnOwn(spend: Spend, found: Found, cost: Cost, holds: boolean): SpendEvent {
  const { key } = spend
  const { succeeded, hash, call, block } = found
  if (succeeded && holds && call)
    return { type: 'landed', key, cost, txHash: hash, details: detailsOf(spend, call, block) }
  const why = succeeded ? 'its postcondition does not hold' : 'the chain or the program refused it'
  const message = `It was included, and ${why}. It cost ${formatAmount(cost.amount + cost.fee)}.`
  return { type: 'failed', key, failure: { code: 'payment_failed', message }, cost }
}

/** Ends a spend if the chain holds a transaction of ours with its mark, which a lost home or a copy has then made. */
export function verdictIfMade(parts: Parts, spend: Spend): SpendEvent | undefined {
  const { key, amount } = spend
  const call = callOf(parts, spend)
  const made = parts.books.made(spendLabelIn(call) ?? '') ?? parts.books.made(referenceIn(call) ?? '')
  if (!made) return undefined
  if (made.terms !== digestOf(call)) {
    const message = `Its key or invoice was used up on other terms, by the transaction ${made.hash}. Use a new one.`
    return { type: 'failed', key, failure: { code: 'conflict', message } }
  }
  const action = actionSchema.parse(spend.action)
  if (action.kind === 'call' && action.postcondition) {
    const message = `It was made before a restore, by the transaction ${made.hash}, so its postcondition cannot be checked.`
    return { type: 'failed', key, failure: { code: 'interrupted', message } }
  }
  const details = { ...detailsOf(spend, call, made.block), tx_hash: made.hash }
  return { type: 'landed_earlier', key, cost: { amount, fee: made.fee }, details }
}

function detailsOf({ action }: Spend, { root }: Call, block: number): JsonObject {
  if (action.kind === 'deploy') return { program_id: root.account }
  return action.kind === 'stamp' ? { block } : {}
}
