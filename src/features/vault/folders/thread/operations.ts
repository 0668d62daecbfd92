// What the agent can ask of a thread. Files are read and written here with blocking calls, which cost a fraction of the
// others, and which stall nothing else if a disk hangs. A thread serves one piece of work, and ends with it.
import { AgentError } from '../../../../base/values/errors.ts'
import type { NewFile, OpenedFile } from '../../large-files.ts'
import {
  badManifest,
  checkedEntries,
  type Entry,
  entryLines,
  type Head,
  headText,
  type Piece,
  piecesOf,
  readEntries,
  readHead,
} from '../manifest.ts'
import { ROOT, searchForm, textOf } from '../names.ts'
import { membersOf } from '../tar.ts'
import { framesOf, PackFile } from './age-files.ts'
import { decompress, linesIn, TextFrames } from './compression.ts'
import { Excerpt } from './excerpt.ts'
import { PieceWriter } from './pieces.ts'
import { type Destination, Restoration, selected } from './restoration.ts'
import { Scan } from './scan.ts'
import type { Tree } from './walk.ts'

type Size = { files: number; bytes: number }

let manifest: Buffer[] = []
/** By number. One pack may still be ending as the next begins. */
const packFiles: PackFile[] = []
let scan: Scan
let restoration: Restoration
let writer: PieceWriter
let excerpt: Excerpt

const entriesAt = (only: string, most: Size): Iterable<Entry> => selected(checkedEntries(linesIn(manifest)), only, most)
const manifestOf = (head: Head, entries: TextFrames): Uint8Array =>
  Buffer.concat([...new TextFrames().write(headText(head)).frames(), ...entries.frames()])

export const operations = {
  /** Takes the manifest that the calls after it work on. */
  open(file: OpenedFile): Head {
    manifest = Array.from(framesOf(file), (frame) => Buffer.from(frame))
    return readHead(linesIn(manifest))
  },

  /** Throws unless a restore would accept the manifest. */
  check(most: Size): void {
    const numbers = new Set(readHead(linesIn(manifest)).packs.map(({ number }) => number))
    for (const entry of entriesAt(ROOT, most)) {
      if (piecesOf(entry).some(({ pack }) => !numbers.has(pack)))
        throw badManifest('it needs a pack that it does not name')
    }
  },
  /** The same entries under another head. */
  manifestWith(head: Head): Uint8Array {
    const entries = new TextFrames()
    for (const line of entryLines(linesIn(manifest))) entries.write(`${line}\n`)
    return manifestOf(head, entries)
  },

  beginPackFile(number: number, file: NewFile): void {
    packFiles[number] = new PackFile(file)
  },
  append: (number: number, members: Uint8Array) => packFiles[number]?.append(members) ?? 0,
  endPackFile(number: number): number {
    const size = packFiles[number]?.end() ?? 0
    delete packFiles[number]
    return size
  },

  beginScan(tree: Tree, earlier?: { head: Head; usable: number[] }): void {
    scan = new Scan(tree, earlier && { ...earlier, frames: manifest })
  },
  fill: (frame: Uint8Array, pack: number) => scan.fill(frame, pack),
  scanResult: () => scan.result(),
  scannedManifest: (head: Head) => manifestOf(head, scan.entries()),

  planRestoration(to: Destination, only: string, most: Size) {
    restoration = new Restoration(to)
    return restoration.plan(entriesAt(only, most))
  },
  beginRestoration: () => restoration.begin(),
  takePlacements: (pack: number) => restoration.takePlacements(pack),
  finishRestoration: (unfinished: string[]) => restoration.finish(unfinished),
  beginPack(folder: string, placements: Uint8Array[]): void {
    writer = new PieceWriter(folder, placements)
  },
  /** Returns how many bytes it wrote. */
  unpack(pack: OpenedFile): number {
    let written = 0
    for (const frame of framesOf(pack)) written += writer.write(frame)
    return written
  },
  unfinished: () => writer.unfinished(),

  piecesOfFile(only: string, most: Size) {
    for (const entry of entriesAt(only, most)) {
      if (entry.path !== only) continue
      if (entry.type === 'file') return piecesOf(entry)
      break
    }
    const advice = 'Name one file in it with --path (only), or give a folder to write to.'
    throw new AgentError('invalid_argument', `That is a folder or a link, which has no content to send. ${advice}`)
  },
  /** Puts pieces of a pack into `space`, each at the places that go with its hash. Returns how many places it filled. */
  copyPieces(pack: OpenedFile, wanted: Piece[], space: Uint8Array): number {
    const filled = new Set<Piece>()
    for (const frame of framesOf(pack)) {
      for (const { hash, piece } of membersOf(decompress(frame))) {
        for (const place of wanted.filter((one) => one.hash === hash && one.length === piece.length)) {
          space.set(piece, place.offset)
          filled.add(place)
        }
      }
      if (filled.size === wanted.length) break
    }
    return filled.size
  },

  beginExcerpt(only: string, most: Size) {
    excerpt = new Excerpt(entriesAt(only, most), only)
    const needs = [...excerpt.needs].map(([source, { number, usedBytes }]) => ({ source, number, usedBytes }))
    return { summary: excerpt.summary, needs }
  },
  appendNeeded(number: number, source: number, pack: OpenedFile): void {
    for (const frame of framesOf(pack)) {
      const members = excerpt.filter(source, frame)
      if (members.length > 0) packFiles[number]?.append(members)
    }
  },
  excerptManifest: (head: Head) => manifestOf(head, excerpt.entries),

  /** Up to `limit` entries whose path holds `text`, apart from those that are `known`. */
  search(text: string, known: string[], limit: number) {
    const [wanted, skipped] = [searchForm(text), new Set(known)]
    const found: Pick<Entry, 'type' | 'path' | 'size' | 'modified'>[] = []
    for (const { type, path, size, modified } of readEntries(linesIn(manifest))) {
      if (found.length >= limit) break
      const shown = textOf(path)
      if (path !== ROOT && searchForm(shown).includes(wanted) && !skipped.has(shown))
        found.push({ type, path: shown, size, modified })
    }
    return found
  },
}

export type FolderOperations = typeof operations
