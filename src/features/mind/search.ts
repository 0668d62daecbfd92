// Search by words, in any script. Nothing is indexed, so no second copy of a private text is ever kept.

const MAX_TERMS = 32
const EXCERPT_CHARACTERS = 600

/** Ignores case, accents and the widths of characters. */
export function folded(text: string): string {
  return text
    .normalize('NFKD')
    .replace(/[\u0300-\u036f]/g, '')
    .toLowerCase()
}

/** For each word of the query, a function that says where a folded text has it, or -1. */
function findersOf(query: string): ((text: string) => number)[] {
  // The segmenter also finds the words of scripts that are written without spaces.
  const segments = [...new Intl.Segmenter('en', { granularity: 'word' }).segment(query.slice(0, 2000))]
  const words = segments.flatMap(({ segment }) => folded(segment).match(/[\p{L}\p{N}\p{M}]+/gu) ?? [])
  return [...new Set(words)].slice(0, MAX_TERMS).map((word) => {
    if (/^[a-z0-9]+$/.test(word)) {
      const stem = word.replace(/(?<=[a-z]{3})(ing|ed|es|e|s)$/, '')
      const pattern = new RegExp(`(?<![a-z0-9])${stem}(ing|ed|es|e|s)?(?![a-z0-9])`)
      return (text) => text.search(pattern)
    }
    // Most other languages that have endings change only the last letters of a long word.
    const stem = /^[\p{Script=Cyrillic}\p{Script=Greek}]{6,}$/u.test(word) ? word.slice(0, -2) : word
    return (text) => text.indexOf(stem)
  })
}

/** The items that have any word of the query, best first. A word counts for more the fewer items have it. */
export function search<Item>(query: string, items: readonly Item[], textOf: (item: Item) => string): Item[] {
  const scored = items.map((item) => ({ item, text: folded(textOf(item)), score: 0 }))
  for (const find of findersOf(query)) {
    const hits = scored.filter(({ text }) => find(text) >= 0)
    for (const hit of hits) hit.score += Math.log(1 + items.length / hits.length)
  }
  const found = scored.filter(({ score }) => score > 0)
  return found.sort((one, other) => other.score - one.score).map(({ item }) => item)
}

/** The part of a long text that matches the query best. */
export function excerpt(query: string, text: string): string {
  if (text.length <= EXCERPT_CHARACTERS) return text
  const step = EXCERPT_CHARACTERS / 2
  const starts = Array.from({ length: Math.ceil(text.length / step) }, (_, index) => index * step)
  // Half of a surrogate pair would make the text invalid for a provider.
  const windows = starts.map((start) => text.slice(start, start + EXCERPT_CHARACTERS).replace(/\p{Surrogate}/gu, ''))
  return `…${search(query, windows, String)[0] ?? windows[0]}…`
}

/** The share of the words of `one`, from 0 to 1, that `other` has too. */
export function sharedWords(one: string, other: string): number {
  const finders = findersOf(one)
  const text = folded(other)
  return finders.filter((find) => find(text) >= 0).length / Math.max(1, finders.length)
}
