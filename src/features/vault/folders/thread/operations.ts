// What the agent can ask of a thread. Files are read and written here with blocking calls, which cost a fraction of the
// others, and which stall nothing else if a disk hangs. A thread serves one piece of work, and ends with it.
import { AgentError } from '../../../../base/values/errors.ts'
import { checkedEntries, type Entry, type Head, headText, piecesOf, readEntries, readHead } from '../manifest.ts'
import { ROOT, searchForm, textOf } from '../names.ts'
import { membersOf } from '../tar.ts'
import { compress, decompress, linesIn, TextFrames } from './compression.ts'
import { Excerpt } from './excerpt.ts'
import { PieceWriter, type Placement } from './pieces.ts'
import { type Destination, Restoration, selected } from './restoration.ts'
import { Scan } from './scan.ts'
import type { Tree } from './walk.ts'

type Size = { files: number; bytes: number }

let manifest: Uint8Array[] = []
let scan: Scan
let restoration: Restoration
let writer: PieceWriter
let excerpt: Excerpt

const entriesAt = (only: string, most: Size): Iterable<Entry> => selected(checkedEntries(linesIn(manifest)), only, most)
const manifestOf = (head: Head, entries: TextFrames): Uint8Array =>
  Buffer.concat([...new TextFrames().write(headText(head)).frames(), ...entries.frames()])

export const operations = {
  compress,

  /** Takes the manifest that the calls after it work on. */
  open(frames: Uint8Array[]): Head {
    manifest = frames
    return readHead(linesIn(manifest))
  },

  beginScan(tree: Tree, firstPack: number, earlier?: { head: Head; usable: number[] }): void {
    scan = new Scan(tree, firstPack, earlier && { ...earlier, frames: manifest })
  },
  fill: (frame: Uint8Array) => scan.fill(frame),
  scanResult: () => scan.result(),
  scannedManifest: (head: Head) => manifestOf(head, scan.entries),

  planRestoration(to: Destination, only: string, most: Size) {
    restoration = new Restoration(to)
    return restoration.plan(entriesAt(only, most))
  },
  beginRestoration: () => restoration.begin(),
  takePlacements: (pack: number) => restoration.takePlacements(pack),
  finishRestoration: (unfinished: string[]) => restoration.finish(unfinished),
  beginPack(folder: string, placements: Placement[]): void {
    writer = new PieceWriter(folder, placements)
  },
  writeFrame: (frame: Uint8Array) => writer.write(frame),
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
  piecesIn(frame: Uint8Array, hashes: string[]): [string, Uint8Array][] {
    const found = [...membersOf(decompress(frame))].filter(({ hash }) => hashes.includes(hash))
    return found.map(({ hash, piece }) => [hash, new Uint8Array(piece)])
  },

  beginExcerpt(only: string, most: Size) {
    excerpt = new Excerpt(entriesAt(only, most), only)
    const needs = [...excerpt.needs].map(([source, { number, usedBytes }]) => ({ source, number, usedBytes }))
    return { summary: excerpt.summary, needs }
  },
  filterFrame: (pack: number, frame: Uint8Array) => excerpt.filter(pack, frame),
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
