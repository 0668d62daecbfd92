// A stand-in for logos-escrow 0.2, written from its description. No program can call another here, so a controller
// can be named but never acts.
import type { Deposit } from '../../escrow.ts'
import { FieldReader } from '../../logos/wallet/field-reader.ts'
import { type Id, parseId } from '../../logos/wallet/ids.ts'
import {
  decodeDeposit,
  depositAccount,
  ESCROW_CALLS,
  encodeDeposit,
  TESTNET_ESCROW,
} from '../../logos/wallet/programs/escrow-layout.ts'
import type { Program, ProgramAccount, ProgramContext } from './programs.ts'

/** It has the id of the testnet's, so that one setting serves both networks. */
export const ESCROW_PROGRAM = parseId(TESTNET_ESCROW)

type Call = { signer: ProgramAccount; holder: ProgramAccount; fields: FieldReader; context: ProgramContext }

function demand(holds: unknown, what: string): asserts holds {
  if (!holds) throw new Error(`expected ${what}`)
}

/** Accounts: the signer, the deposit's account, and for a payout the payee, unless that is the signer. */
export const escrow: Program = ([signer, holder, payee, ...others], instruction, _release, context) => {
  demand(signer?.signed && holder && others.length === 0, 'a signer and the account of a deposit')
  const fields = new FieldReader(instruction)
  const name = fields.variant(ESCROW_CALLS)
  demand(!payee || name === 'claim' || name === 'refund', 'a payee only for a payout')
  const call = { signer, holder, fields, context }
  const before = decodeDeposit(holder.data)
  if (name === 'open') {
    demand(!before, 'an unused reference')
    holder.data = encodeDeposit(open(call))
  } else {
    demand(before, 'a deposit')
    holder.data = encodeDeposit({ ...before, ...CHANGES[name](call, before, payee ?? signer) })
  }
  fields.end()
}

function open(call: Call): Deposit {
  const { signer, holder, fields, context } = call
  demandHolderOf(signer.id, call)
  const [provider, payTo, refundTo] = [fields.id(), fields.id(), fields.id()]
  const [amount, deadlineMs, controller] = [fields.amount(), fields.timeMs(), fields.optionalId()]
  demand(amount > 0n && provider !== signer.id && ![payTo, refundTo].includes(holder.id), 'terms that can be settled')
  demand(context.timeMs < deadlineMs, 'a deadline that is ahead')
  move(signer, holder, amount)
  context.askForBlockAt(deadlineMs)
  const terms = { provider, payTo, refundTo, amount, deadlineMs, controller }
  return { ...terms, buyer: signer.id, released: 0n, claimed: 0n, state: 'open' }
}

const CHANGES = {
  deliver({ signer, fields, context }, deposit) {
    const [result, deadlineMs] = [fields.id(), fields.timeMs()]
    demand(signer.id === deposit.provider && deposit.state === 'open' && !deposit.result, 'its provider, once')
    demand(deadlineMs === deposit.deadlineMs && context.timeMs < deadlineMs, 'its deadline, still ahead')
    return deposit.controller ? { result } : { result, released: deposit.amount, state: 'delivered' }
  },
  claim(call, deposit, payee) {
    demandHolderOf(call.fields.id(), call)
    const amount = call.fields.amount()
    demand(call.signer.id === deposit.provider && payee.id === deposit.payTo, 'its provider and payee')
    demand(amount > 0n && amount <= deposit.released - deposit.claimed, 'an amount that was released')
    move(call.holder, payee, amount)
    return { claimed: deposit.claimed + amount }
  },
  release(call, deposit) {
    demandHolderOf(call.signer.id, call)
    const amount = call.fields.amount()
    demand(deposit.state === 'open' && amount > 0n && amount <= deposit.amount - deposit.released, 'a part of the rest')
    return { released: deposit.released + amount }
  },
  refund(call, deposit, payee) {
    demandHolderOf(call.signer.id, call)
    const [amount, notBeforeMs] = [call.fields.amount(), call.fields.timeMs()]
    const isDue = deposit.state === 'returned' || (deposit.state === 'open' && notBeforeMs === deposit.deadlineMs)
    demand(isDue && call.context.timeMs >= notBeforeMs, 'a deposit that is returned or past its deadline')
    demand(payee.id === deposit.refundTo && amount > 0n && amount === deposit.amount - deposit.released, 'all the rest')
    move(call.holder, payee, amount)
    return { state: 'refunded' }
  },
  return({ signer }, deposit) {
    demand(signer.id === deposit.provider && deposit.state === 'open', 'the provider of an open deposit')
    return { state: 'returned' }
  },
} satisfies Record<string, (call: Call, deposit: Deposit, payee: ProgramAccount) => Partial<Deposit>>

/** The next field is the buyer's reference. */
function demandHolderOf(buyer: Id, { holder, fields, context }: Call): void {
  const account = depositAccount({ program: context.program, buyer, reference: fields.id() })
  demand(holder.id === account, 'the account of that buyer and reference')
}

function move(from: ProgramAccount, to: ProgramAccount, amount: bigint): void {
  demand(from.balance >= amount, 'the funds')
  from.balance -= amount
  to.balance += amount
}
