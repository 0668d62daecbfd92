import { distance } from 'fastest-levenshtein'
import unhomoglyph from 'unhomoglyph'
import * as z from 'zod'

export const MAX_NAME_CHARACTERS = 40

/** Nothing in a name can be invisible, or pass for the punctuation of our own sentences. */
const NAME = /^\p{L}[\p{L}\p{M}\p{N} '._-]*$/u
const INVISIBLE = /\p{Default_Ignorable_Code_Point}/u
/** What a parameter for an address may hold besides a name. */
const RESERVED = /^(logos1|group-|self$|[0-9a-f]{32})/

/** The one spelling under which a name is looked up, whatever its letter case and spacing. */
export function keyOf(name: string): string {
  return tidy(name).normalize('NFKC').toUpperCase().toLowerCase()
}

export const contactNameSchema = z
  .string()
  .transform(tidy)
  .pipe(
    z
      .string()
      .max(MAX_NAME_CHARACTERS, `A name has at most ${MAX_NAME_CHARACTERS} characters.`)
      .refine(
        (name) => NAME.test(name) && !INVISIBLE.test(name),
        "A name starts with a letter, and holds only letters, digits, spaces and the signs . _ - '.",
      )
      .refine((name) => !RESERVED.test(keyOf(name)), 'That could be taken for an address. The name comes first.'),
  )

/** Tells whether someone who reads or types `name` could take it for another: by Unicode's table, or by one slip. */
export function lookAlikeTest(name: string): (other: string) => boolean {
  const own = shapesOf(name)
  const areClose = (a: string, b: string): boolean =>
    a === b || (Math.max(a.length, b.length) >= 4 && distance(a, b) === 1)
  return (other) => shapesOf(other).some((shape) => own.some((mine) => areClose(mine, shape)))
}

function tidy(name: string): string {
  return name.normalize('NFC').trim().replace(/\s+/g, ' ').replaceAll('’', "'")
}

/** A name can be written in either case, and letters that look alike in one case may not in the other. */
function shapesOf(name: string): string[] {
  return [name, name.toLowerCase(), name.toUpperCase()].map((spelling) =>
    unhomoglyph(spelling.normalize('NFKD'))
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]/gu, '')
      .replaceAll('rn', 'm')
      .replaceAll('i', 'l'),
  )
}
