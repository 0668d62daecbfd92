// What one look at the chain says of the step under way. Nothing here writes anything.
import { atLeastZero } from '../../../../base/store/tally.ts'
import type { Cost, Failure } from '../../../rail.ts'
import { firstNonce, noteId } from '../ids.ts'
import type { Holding, Profile } from '../port.ts'
import { tookEffect } from '../programs/effects.ts'
import type { LezAction } from './action.ts'
import type { Books } from './books.ts'
import type { View } from './observer.ts'
import type { Step } from './step.ts'

export const MAY_HAVE_RUN: Failure = {
  code: 'interrupted',
  message: 'It may have run before the agent was restored. Check the program, then ask again if need be.',
}

/** An account that differs from the books. `signed` means that its nonce has moved. */
export type Change = Holding & { gain: bigint; isNew: boolean; signed: boolean }

export const totalGain = (changes: Change[]): bigint => changes.reduce((sum, { gain }) => sum + gain, 0n)

/** `books` already reflect `view`, and `touched` are the changes to the accounts that the step may change. */
export type Evidence = { step: Step; view: View; books: Books; touched: Change[] }

/**
 * - `undecided`: it has not landed, and still can.
 * - `taken_back`: it has not landed, and now it cannot.
 * - `moved`: it has moved money between our own accounts, and the spend goes on.
 * - `paid`: the spend itself has landed.
 */
export function judgeTransfer(evidence: Evidence): 'undecided' | 'taken_back' | 'moved' | 'paid' {
  if (guardAdvance(evidence) === 0n) return 'undecided'
  if (wasTakenBack(evidence)) return 'taken_back'
  return evidence.step.final ? 'paid' : 'moved'
}

/**
 * - `undecided` and `taken_back`: as for a transfer.
 * - `refused`: it is in a block, and did not have the effect that was asked for.
 * - `worked`: it is in a block, and did.
 * - `unknown`: a lost home has taken it back, before or after it ran, and has gone on.
 */
export function judgeProgram(
  evidence: Evidence,
  { effect, before }: Step['act'] & { kind: 'program' },
  { action, isJustRestored }: { action: LezAction; isJustRestored: boolean },
): 'undecided' | 'taken_back' | 'refused' | 'worked' | 'unknown' {
  const { view } = evidence
  const isTakenBack = wasTakenBack(evidence)
  const hasEffect = tookEffect(effect, before, view.measured ?? null)
  // Others can change a call's accounts, so only our own nonce shows that it ran. Taking it back uses one nonce too.
  const leftTrace = action.kind === 'call' ? guardAdvance(evidence) > (isTakenBack ? 1n : 0n) : hasEffect
  if (view.includedHash === undefined && !leftTrace) return isTakenBack ? 'taken_back' : 'undecided'
  if (view.includedHash === undefined && action.kind === 'call' && isTakenBack && isJustRestored) return 'unknown'
  return hasEffect || effect.accounts.length === 0 ? 'worked' : 'refused'
}

/** What a program transaction has taken from the signer and from the fee payer since the last look. */
export function newlyTaken({ step, touched, books }: Evidence, { signer, feePayer }: Profile): Cost {
  const takenBack = books.get(noteId(step.voidTo))
  // Only another home can have spent from what was taken back, and what is missing is then that home's doing.
  if (takenBack && takenBack.nonce !== firstNonce(takenBack.id)) return { amount: 0n, fee: 0n }
  function lossOf(account: string): bigint {
    // What is taken back from the guard goes to a note of ours, so it is no loss.
    const changes = touched.filter(({ id, isPublic }) => id === account || (!isPublic && step.guard?.id === account))
    return atLeastZero(-totalGain(changes))
  }
  return { amount: lossOf(signer), fee: lossOf(feePayer) }
}

/** How far the guard's nonce has moved. A public account's counts its transactions, and a note's only differs. */
function guardAdvance({ step: { guard }, books }: Evidence): bigint {
  return guard ? (books.get(guard.id)?.nonce ?? 0n) - BigInt(guard.nonce) : 0n
}

function wasTakenBack({ step, view, books }: Evidence): boolean {
  return view.overtaken || books.get(noteId(step.voidTo)) !== undefined
}
