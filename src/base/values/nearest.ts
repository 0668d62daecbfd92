import { distance } from 'fastest-levenshtein'

/** Whether `typed` is `word` but for a slip or two. */
export function isSlipFor(typed: string, word: string): boolean {
  return slipsBetween(typed, word) <= (typed.length < 5 ? 1 : 2)
}

/** The known word that was most likely meant: one that is a slip or two away, or else one that holds what was typed. */
export function nearest(typed: string, known: Iterable<string>): string | undefined {
  const wanted = typed.trim().toLowerCase().slice(0, 100)
  const isNear = (word: string): boolean =>
    isSlipFor(wanted, word) || (wanted.length >= 3 && word.toLowerCase().includes(wanted))
  return [...known].filter(isNear).sort((a, b) => slipsBetween(wanted, a) - slipsBetween(wanted, b))[0]
}

/** A sentence to append to an error, with a space before it, or nothing if no word is near. */
export function didYouMean(typed: string, known: Iterable<string>): string {
  const word = nearest(typed, known)
  return word === undefined ? '' : ` Did you mean ${word}?`
}

function slipsBetween(typed: string, word: string): number {
  return distance(typed.slice(0, 100).toLowerCase(), word.toLowerCase())
}
