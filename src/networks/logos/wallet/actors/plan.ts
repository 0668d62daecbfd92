// Which transaction a spend needs next.
import { greatest } from '../../../../base/values/amount.ts'
import type { Spend } from '../../../rail.ts'
import { ZERO_ID } from '../ids.ts'
import { GAS_LIMIT } from '../releases/0.5.ts'
import { type ActorAction, actionSchema } from './action.ts'
import type { Try } from './books.ts'
import { headerStep, segmentSteps } from './deployment.ts'
import { feeFor, feeWithRoom, TRANSFER } from './fees.ts'
import type { Keys } from './keys.ts'
import { markEvidence, sealOf } from './marks.ts'
import type { Parts } from './parts.ts'
import { type Call, NATIVE_TOKEN, PROGRAM_LOADER, type Signer, transferCall } from './transaction.ts'

/** The purse signs each one, so its nonce puts them all in one order. */
export interface Draft {
  role: Try['role']
  call: Call
  gas: bigint
  /** Who signs beside the purse. */
  cosigner?: Signer
  /** Who pays the fee, and how much that account has for it. */
  payer: Keys
  spare: bigint
  /** Whether it moves money between our two accounts. */
  isMove?: boolean
}

/** The transaction that makes the spend itself. It depends on nothing that changes. */
export function callOf(parts: Parts, { key, amount, action: stored }: Spend): Call {
  const { purse, signer, derive, firstKeyOf } = parts
  const action = actionSchema.parse(stored)
  const spendLabel = derive(`spend/${firstKeyOf(key)}`)
  const label = 'label' in action ? action.label : spendLabel
  const seal = action.kind === 'transfer' && action.secret ? sealOf(action.secret, purse.id) : ZERO_ID
  const mark = markEvidence({ label, seal })
  switch (action.kind) {
    case 'transfer': {
      const marks = [markEvidence({ label: spendLabel, seal: ZERO_ID }), mark]
      return transferCall(purse.id, action.account, amount, action.key ? [{ key: action.key }, ...marks] : marks)
    }
    case 'stamp':
      return transferCall(purse.id, signer.id, 0n, [{ key: signer.initialKey }, mark])
    case 'deploy':
      return headerStep(parts, key, action.code, mark).call
    case 'call': {
      const { program, accounts, seeds, instruction } = action
      // A signature reaches only the actors that are marked, so a call that spends nothing has no say over any balance.
      const actors = accounts.flatMap((account) => [
        { account, program, signs: account === signer.id },
        { account, program: NATIVE_TOKEN, signs: account === signer.id && amount > 0n },
      ])
      const evidence = [...seeds.map((seed) => ({ program, seed })), mark]
      return { actors, root: { account: accounts[0], program }, data: instruction, evidence }
    }
  }
}

export async function nextDraft(parts: Parts, spend: Spend): Promise<Draft> {
  const cursor = parts.books.latest()
  const action = actionSchema.parse(spend.action)
  const inSigner = BigInt(cursor.signer.balance)
  // A program can take all that the signer holds, so that must be just what the call may spend.
  const forSigner = action.kind === 'call' ? spend.amount : 0n
  const draft = await draftInPurse(parts, spend, action)
  if (forSigner > 0n) return inSigner === forSigner ? draft : moveDraft(parts, forSigner - inSigner)
  const lacksFunds =
    draft.spare < feeFor(cursor, { gas: draft.gas, bytes: TRANSFER.bytes + draft.call.data.length / 2 })
  return lacksFunds && inSigner > feeWithRoom(cursor, TRANSFER) ? moveDraft(parts, -inSigner) : draft
}

/** It moves nothing, and has the nonce of a transaction that is to be taken back. */
export function withdrawalDraft(parts: Parts): Draft {
  return { ...moveDraft(parts, 0n), role: 'withdrawal' }
}

async function draftInPurse(parts: Parts, spend: Spend, action: ActorAction): Promise<Draft> {
  const { books, purse, sequencer } = parts
  const spare = BigInt(books.latest().purse.balance) - (action.kind === 'transfer' ? spend.amount : 0n)
  const draft: Draft = { role: 'spend', call: callOf(parts, spend), gas: 0n, payer: purse, spare }
  if (action.kind === 'call') {
    const cosigner = action.accounts.includes(parts.signer.id) ? signerOf(parts) : undefined
    return { ...draft, gas: BigInt(GAS_LIMIT), cosigner }
  }
  if (action.kind !== 'deploy') return draft
  for (const { keys, call, gas } of segmentSteps(parts, spend.key, action.code)) {
    const { data, nonce } = await sequencer.account(keys.id)
    if (!data[PROGRAM_LOADER]) return { ...draft, role: 'preparation', call, gas, cosigner: { ...keys, nonce } }
  }
  const { keys, gas } = headerStep(parts, spend.key, action.code, { program: ZERO_ID, seed: ZERO_ID })
  return { ...draft, gas, cosigner: { ...keys, nonce: (await sequencer.account(keys.id)).nonce } }
}

/** Moves `amount` from the purse to the signer, or back if it is below 0. */
function moveDraft(parts: Parts, amount: bigint): Draft {
  const { books, purse, signer } = parts
  const cursor = books.latest()
  const [inPurse, fee] = [BigInt(cursor.purse.balance), feeWithRoom(cursor, TRANSFER)]
  const move = { role: 'preparation', gas: 0n, isMove: true } as const
  if (amount > 0n || (amount === 0n && inPurse >= feeFor(cursor, TRANSFER))) {
    const call = transferCall(purse.id, signer.id, amount, [{ key: signer.initialKey }])
    return { ...move, call, payer: purse, spare: inPurse - amount }
  }
  const back = { ...move, cosigner: signerOf(parts) }
  if (inPurse >= fee)
    return { ...back, call: transferCall(signer.id, purse.id, -amount, []), payer: purse, spare: inPurse }
  const sum = greatest(-amount - fee, 0n)
  const call = transferCall(signer.id, purse.id, sum, [])
  return { ...back, call, payer: signer, spare: BigInt(cursor.signer.balance) - sum }
}

function signerOf({ signer, books }: Parts): Signer {
  return { ...signer, nonce: BigInt(books.latest().signer.nonce) }
}
