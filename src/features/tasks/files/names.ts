import { extname } from 'node:path'

/** File systems take 255 bytes, and a number may still be added. */
const MAX_STEM_BYTES = 200
const MAX_EXTENSION_BYTES = 32

/**
 * Makes a name that someone else chose into the name of an ordinary file: with no folder, not hidden, not an option
 * to a command, and with no character that a terminal obeys or hides.
 */
export function plainName(given: string): string {
  const last = given.slice(Math.max(given.lastIndexOf('/'), given.lastIndexOf('\\')) + 1)
  const name = last
    .slice(0, 1024)
    .replace(/[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu, '_')
    .trim()
    .replace(/^[.~-]/, '_')
  const [stem, extension] = split(name || 'file')
  const { read } = new TextEncoder().encodeInto(stem, new Uint8Array(MAX_STEM_BYTES))
  return stem.slice(0, read) + extension
}

/** `report.csv`, then `report-2.csv`, and so on. */
export function numberedName(name: string, number: number): string {
  const [stem, extension] = split(name)
  return number === 1 ? name : `${stem}-${number}${extension}`
}

function split(name: string): [stem: string, extension: string] {
  const extension = Buffer.byteLength(extname(name)) <= MAX_EXTENSION_BYTES ? extname(name) : ''
  return [name.slice(0, name.length - extension.length), extension]
}
