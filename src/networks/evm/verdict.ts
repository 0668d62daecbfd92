// What the chain's answers mean for a spend.
import type { Address } from 'viem'
import type { Spend, SpendEvent } from '../rail.ts'
import { actionSchema, callOf, digestOfCall } from './action.ts'
import type { Made } from './books.ts'
import type { Receipt } from './chain.ts'
import type { AuthorizationEnd } from './survey.ts'
import { transfersIn } from './token-logs.ts'

/** A token that logs no transfer has made none, though its call may succeed. */
export function verdictOnReceipt({ key, action: stored, amount }: Spend, receipt: Receipt, self: Address): SpendEvent {
  const action = actionSchema.parse(stored)
  const { hash, fee, succeeded, logs } = receipt
  const token = action.kind === 'transfer' ? action.token : undefined
  const isLogged = transfersIn(logs).some((one) => one.token === token && one.from === self && one.to === action.to)
  if (succeeded && (!token || isLogged)) return { type: 'landed', key, cost: { amount, fee }, txHash: hash }
  const message = `The transaction ${hash} ${succeeded ? 'moved no tokens' : 'was reverted'}. Only its fee was spent.`
  return { type: 'failed', key, failure: { code: 'payment_failed', message }, cost: { amount: 0n, fee } }
}

/** The chain holds something under the spend's reference that this home did not send. */
export function verdictOnMade(spend: Spend, made: Made): SpendEvent {
  const { key, amount } = spend
  if (isMadeAs(spend, made)) {
    return { type: 'landed_earlier', key, cost: { amount, fee: made.fee }, details: { tx_hash: made.hash } }
  }
  const message = `Its key or invoice was used up on other terms, by the transaction ${made.hash}. Use a new one.`
  return { type: 'failed', key, failure: { code: 'conflict', message } }
}

export function verdictOnAuthorization(spend: Spend, { end, hash }: AuthorizationEnd, made?: Made): SpendEvent {
  const { key, amount } = spend
  if (made && !isMadeAs(spend, made)) return verdictOnMade(spend, made)
  if (end === 'used') return { type: 'landed', key, cost: { amount, fee: 0n }, txHash: hash }
  const what =
    end === 'expired' ? 'The payee did not take the payment in time' : 'The payment was canceled on the chain'
  return { type: 'dropped', key, reason: `${what}. Nothing was spent.` }
}

export function verdictInTheDark({ key }: Spend): SpendEvent {
  const message =
    'The account has sent transactions that the EVM node can no longer show, and this may be one of them. ' +
    'Look the account up in a block explorer before you pay again.'
  return { type: 'failed', key, failure: { code: 'interrupted', message } }
}

function isMadeAs({ action, amount }: Spend, { digest }: Made): boolean {
  return digestOfCall(callOf(actionSchema.parse(action), amount)) === digest
}
