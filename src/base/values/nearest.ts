import { distance } from 'fastest-levenshtein'

/** The known word that was most likely meant: one that is a slip or two away, or else one that holds what was typed. */
export function nearest(typed: string, known: Iterable<string>): string | undefined {
  const wanted = typed.trim().toLowerCase().slice(0, 100)
  const [best] = [...known]
    .map((word) => ({ word, slips: distance(wanted, word.toLowerCase()) }))
    .filter(({ word, slips }) => {
      const isPart = wanted.length >= 3 && word.toLowerCase().includes(wanted)
      return isPart || slips <= (wanted.length < 5 ? 1 : 2)
    })
    .sort((a, b) => a.slips - b.slips)
  return best?.word
}

/** A sentence to append to an error, with a space before it, or nothing if no word is near. */
export function didYouMean(typed: string, known: Iterable<string>): string {
  const word = nearest(typed, known)
  return word === undefined ? '' : ` Did you mean ${word}?`
}
