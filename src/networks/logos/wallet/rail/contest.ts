// A chain that includes refused calls shows only by a change that a call worked. That proves nothing if another
// transaction has used the same accounts in the same blocks.
import type { RailEvent } from '../../../rail.ts'
import { tookEffect } from '../programs/effects.ts'
import type { Sequencer } from '../sequencer.ts'
import type { View } from './observer.ts'
import type { Step } from './step.ts'

const UNKNOWN =
  'It was included, but another transaction used the same account at that time, and the chain does not say whether ' +
  'the program took or refused this one. Check with program.query before you ask again.'

/** Whether the change that the step's call is judged by may be the work of another transaction. */
export async function isContested(sequencer: Sequencer, { act, afterBlock }: Step, view: View): Promise<boolean> {
  if (act.kind !== 'program' || act.effect.program === undefined) return false
  const { accounts, postcondition } = act.effect
  // A state that was asked for is reached, whoever brought it about.
  if (postcondition?.is === 'equal' || !tookEffect(act.effect, act.before, view.measured ?? null)) return false
  const watched = postcondition ? [postcondition.account] : accounts
  return (await sequencer.mentions(watched, afterBlock + 1, view.head.height)).some((count) => count > 1)
}

/** A contested call is known to have worked only if it took money from the signer. */
export function doubted(event: RailEvent): RailEvent {
  if (event.type !== 'landed' || event.cost.amount > 0n) return event
  return { type: 'failed', key: event.key, failure: { code: 'interrupted', message: UNKNOWN }, cost: event.cost }
}
