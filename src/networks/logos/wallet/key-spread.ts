// For each note, the wallet's file repeats every other note of the same key pair. So notes are spread over more key
// pairs as they come. How many are in use follows from the number of notes alone, and thus every wallet of one phrase
// knows which key pairs it must scan for. These numbers can never change: a restore relies on them.
import type { ShieldedKeys } from './ids.ts'

export const NOTES_A_KEY = 16
const FEWEST_KEYS_HELD = 4

/** A wallet's key pairs in the order of their making, from the root on, and how many notes it has ever had. */
export type KeySpread = { keys: readonly ShieldedKeys[]; notes: number }

/** No key pair beyond so many has been handed out. It doubles, as the layers of the wallet's key tree do. */
export function keysInUse(notes: number): number {
  let keys = 1
  while (keys * NOTES_A_KEY <= notes) keys *= 2
  return keys
}

/** A wallet scans for key pairs before they are used, since a copy of it that is further along may hand them out. */
export function keysToHold(notes: number): number {
  return Math.max(FEWEST_KEYS_HELD, 2 * keysInUse(notes))
}
