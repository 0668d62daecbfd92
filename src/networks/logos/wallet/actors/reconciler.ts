// Explains every change of our accounts: as a spend's doing, as income, or as unrecorded spending. What no transaction
// shows, such as a program's payout, is taken from the balances, so the history always adds up to what the chain holds.
import { atLeastZero } from '../../../../base/store/tally.ts'
import { least, sumOf } from '../../../../base/values/amount.ts'
import type { Json } from '../../../../base/values/json.ts'
import type { Spends } from '../../../rail.ts'
import { type Id, publicName, ZERO_ID } from '../ids.ts'
import { tookEffect } from '../programs/effects.ts'
import { actionSchema } from './action.ts'
import type { Attempt, Cursor } from './books.ts'
import { markIn, referenceIn, sealOf, spendLabelIn } from './marks.ts'
import type { Parts } from './parts.ts'
import { type Call, NATIVE_TOKEN, transferIn } from './transaction.ts'
import { digestOf, type Found, verdictIfMade, verdictOnOwn } from './verdict.ts'

/** `found` are the transactions since the last look, and `measured` is what the call under way is judged by. */
type View = { cursor: Cursor; found: Found[]; measured: Json | undefined }

export function reconcile(parts: Parts, spends: Spends, view: View): void {
  const { books, purse, signer, emit, restoration } = parts
  const { cursor, found } = view
  const [before, attempt] = [books.cursor.get(), books.attempt.get()]
  const isOurs = (account: Id): boolean => account === purse.id || account === signer.id
  const signed = found.filter(({ nonces }) => nonces.some(({ account }) => isOurs(account)))
  const landed = signed.find(({ hash }) => attempt?.tries.some((one) => one.hash === hash))
  const others = signed.filter((one) => one !== landed)
  const gainOf = (transactions: Found[], account: Id): bigint => sumOf(transactions.map((one) => gainIn(one, account)))
  const unexplainedIn = (name: 'purse' | 'signer'): bigint =>
    BigInt(cursor[name].balance) - BigInt(before?.[name].balance ?? 0) - gainOf(found, parts[name].id)

  const isCall = landed?.succeeded && landed.call && !transferIn(landed.call)
  const taken = attempt && isCall ? least(atLeastZero(-unexplainedIn('signer')), spends.get(attempt.key).amount) : 0n
  const unexplained = unexplainedIn('purse') + unexplainedIn('signer') + taken
  const lost = atLeastZero(-unexplained) - gainOf(others, purse.id) - gainOf(others, signer.id)
  // Income that no transaction shows can hide what a program or a private transaction took.
  const isBlind = others.some((one) => mayTakeUnseen(one, isOurs))

  books.cursor.set(cursor)
  if (others.length > 0 || lost > 0n || !before || restoration() !== books.losses.get()?.restoration) {
    books.losses.set({ lastId: spends.lastId(), restoration: restoration() })
  }
  for (const { call, succeeded, hash, charged, block } of signed) {
    if (!call || !succeeded) continue
    for (const reference of [referenceIn(call), spendLabelIn(call)]) {
      if (reference) books.addMade({ reference, terms: digestOf(call), hash, fee: charged, block })
    }
  }
  for (const { call, succeeded } of found) if (call && succeeded) receive(parts, call, isOurs)
  if (unexplained > 0n) {
    emit({
      type: 'income',
      income: { amount: unexplained, description: 'a payment to a public account', isWhole: true },
    })
  }
  if (lost > 0n) emit({ type: 'loss', amount: lost })
  if (isBlind) emit({ type: 'loss', amount: 'unknown' })
  if (!attempt || attempt.nonce === cursor.purse.nonce) return
  books.attempt.set(undefined)
  if (landed) settle(parts, spends, attempt, { landed, taken, measured: view.measured })
  else settleReplaced(parts, spends, attempt)
}

/** What the transaction shows of the change in one balance. */
function gainIn({ call, succeeded, fee, charged }: Found, account: Id): bigint {
  const { from, to, amount = 0n } = (call && succeeded && transferIn(call)) || {}
  return (to === account ? amount : 0n) - (from === account ? amount : 0n) - (fee?.payer === account ? charged : 0n)
}

function mayTakeUnseen({ call, succeeded }: Found, isOurs: (account: Id) => boolean): boolean {
  if (!succeeded || !call) return succeeded
  const lendsBalance = call.actors.some(
    ({ account, program, signs }) => signs && program === NATIVE_TOKEN && isOurs(account),
  )
  return lendsBalance && !transferIn(call)
}

function receive({ books, secretOf, emit }: Parts, call: Call, isOurs: (account: Id) => boolean): void {
  const transfer = transferIn(call)
  if (!transfer || transfer.amount === 0n || !isOurs(transfer.to) || isOurs(transfer.from)) return
  const { from, amount } = transfer
  const mark = markIn(call)
  const isTrue = mark && (mark.seal === ZERO_ID || mark.seal === sealOf(secretOf(mark.label), from))
  const claimed = isTrue ? referenceIn(call) : undefined
  const reference = claimed && !books.hasArrived(claimed) ? claimed : undefined
  if (reference) books.addIncome(reference, amount)
  const description = 'a payment to a public account'
  emit({ type: 'income', income: { amount, from: publicName(from), description, reference, isWhole: true } })
}

function settle(
  { books, emit }: Parts,
  spends: Spends,
  attempt: Attempt,
  { landed, taken, measured }: { landed: Found; taken: bigint; measured: Json | undefined },
): void {
  const { key } = attempt
  const spend = spends.get(key)
  const role = attempt.tries.find(({ hash }) => hash === landed.hash)?.role
  const fee = landed.charged
  if (role === 'spend') {
    const action = actionSchema.parse(spend.action)
    const holds =
      action.kind !== 'call' || !action.postcondition || tookEffect(action, attempt.measured ?? null, measured ?? null)
    const amount = action.kind === 'transfer' && landed.succeeded ? spend.amount : taken
    emit(verdictOnOwn(spend, landed, { amount, fee }, holds))
    return
  }
  const purpose = role === 'withdrawal' ? 'the fee for taking a transaction back' : 'the fee for preparing a spend'
  emit({ type: 'upkeep', cost: { amount: 0n, fee }, purpose })
  if (role === 'preparation' && landed.succeeded) books.addPreparationFee(key, fee)
  else if (spend.isWanted) {
    const what = role === 'withdrawal' ? 'never included it, and now it cannot' : 'refused a transaction that it needed'
    emit({ type: 'dropped', key, reason: `The chain ${what}. Nothing was paid but a fee.` })
  }
}

/** A lost home or a copy has used the nonce. A spend that was only being prepared is planned anew. */
function settleReplaced(parts: Parts, spends: Spends, { key, tries }: Attempt): void {
  if (tries[0]?.role !== 'spend') return
  const reason = 'Another transaction of the same account took its place. Nothing was paid.'
  parts.emit(verdictIfMade(parts, spends.get(key)) ?? { type: 'dropped', key, reason })
}
