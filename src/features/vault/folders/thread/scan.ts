import { hash as digest } from 'node:crypto'
import { closeSync, fstatSync, openSync, readlinkSync, readSync, type Stats } from 'node:fs'
import { hasCode } from '../../../../base/values/errors.ts'
import { causeOf } from '../../local-files.ts'
import {
  contentOf,
  type Entry,
  entryLines,
  type Head,
  isLineOf,
  lineOf,
  NOTHING,
  PIECE_BYTES,
  piecesOf,
  readEntries,
  readEntry,
  UNSTEADY,
} from '../manifest.ts'
import { comesBefore, onDisk, textOf } from '../names.ts'
import { Remarks } from '../remarks.ts'
import { TAR_BLOCK_BYTES } from '../sizes.ts'
import { closeMember, memberBytes } from '../tar.ts'
import { linesIn, TextFrames } from './compression.ts'
import { readAhead } from './read-ahead.ts'
import { READ_FLAGS } from './reading-operations.ts'
import { type Tree, walk } from './walk.ts'

/** The snapshot before this one. `usable` holds the numbers of the packs that may serve again. */
export type Earlier = { frames: Buffer[]; head: Head; usable: number[] }

/** `length` is how much of the frame is filled. It is 0 only at the end. */
export type Step = { length: number; isDone: boolean; files: number }

export type ScanResult = {
  isUnchanged: boolean
  files: number
  bytes: number
  remarks: Remarks
  /** By the number of a pack, how much of it the snapshot needs. */
  usedBytes: Map<number, number>
}

/** Walks a folder beside the manifest of its last snapshot. It writes the new manifest, and fills frames with new pieces. */
export class Scan {
  readonly #tree: Tree
  readonly #earlier: Earlier | undefined
  readonly #usable: Set<number>
  readonly #areAllUsable: boolean
  readonly #remarks = new Remarks()
  readonly #steps = this.#run()
  /** By inode, the files that have more than one name. */
  readonly #groups = new Map<string, Entry>()
  /** By the number of a pack, how much this scan has put into it. */
  readonly #addedBytes = new Map<number, number>()
  #known: Map<string, number> | undefined
  #frame: Buffer = Buffer.alloc(0)
  #filled = 0
  #pack = 0
  #files = 0
  #bytes = 0
  #sameLines = 0
  #entries: TextFrames | undefined

  constructor(tree: Tree, earlier?: Earlier) {
    this.#tree = tree
    this.#earlier = earlier
    this.#usable = new Set(earlier?.usable)
    this.#areAllUsable = this.#usable.size === earlier?.head.packs.length
  }

  /** Goes on until `frame`, which is for this pack, is full. */
  fill(frame: Uint8Array, pack: number): Step {
    this.#pack = pack
    this.#frame = Buffer.from(frame.buffer, frame.byteOffset, frame.length)
    this.#filled = 0
    const isDone = this.#steps.next().done === true
    return { length: this.#filled, isDone, files: this.#files }
  }

  /** The new manifest's entries. They are not written until they are first asked for, which a difference does. */
  entries(): TextFrames {
    if (this.#entries) return this.#entries
    this.#entries = new TextFrames()
    const lines = this.#earlierLines()
    for (let left = this.#sameLines; left > 0; left--) this.#entries.write(`${lines.next().value}\n`)
    return this.#entries
  }

  result(): ScanResult {
    // A first snapshot that has read every file needs all that it has added, so its manifest need not be read again.
    const usedBytes = this.#earlier || this.#remarks.problems > 0 ? this.#countUsedBytes() : this.#addedBytes
    return { isUnchanged: !this.#entries, files: this.#files, bytes: this.#bytes, remarks: this.#remarks, usedBytes }
  }

  #countUsedBytes(): Map<number, number> {
    const usedBytes = new Map<number, number>()
    for (const entry of readEntries(linesIn(this.#entries?.frames() ?? []))) {
      for (const { pack, hash, length } of piecesOf(entry)) {
        if (this.#knownPieces().delete(hash)) usedBytes.set(pack, (usedBytes.get(pack) ?? 0) + memberBytes(length))
      }
    }
    return usedBytes
  }

  *#run(): Generator<void, void> {
    const before = this.#earlierLines()
    let next = before.next().value
    const found = readAhead(this.#tree.root, walk(this.#tree, this.#remarks), (stats) => !this.#isSettled(stats))
    for (const { path, stats } of found) {
      const entry = entryFor(path, stats)
      // Most files are as they were, and their lines need not even be taken apart.
      if (next && stats.nlink === 1 && this.#areAllUsable && this.#isSettled(stats) && isLineOf(next, entry)) {
        this.#add(entry, next, next)
        next = before.next().value
        continue
      }
      for (; next && comesBefore(readEntry(next).path, path); next = before.next().value) this.entries()
      const old = next && readEntry(next).path === path ? next : undefined
      if (old) next = before.next().value
      try {
        if (entry.type === 'link') entry.content = readlinkSync(onDisk(this.#tree.root, path), 'latin1')
        if (entry.type === 'file' && !this.#takeOver(entry, stats, old)) yield* this.#read(entry, stats)
        if (entry.type === 'file' && stats.nlink > 1) this.#joinGroup(entry, stats)
        this.#add(entry, lineOf(entry), old)
      } catch (error) {
        if (!(error instanceof Error && 'syscall' in error)) throw error
        if (!hasCode(error, 'ENOENT')) this.#remarks.add(textOf(path), causeOf(error), true)
        if (old) this.entries()
      }
    }
    if (next) this.entries()
  }

  #earlierLines(): Generator<string, undefined> {
    return entryLines(linesIn(this.#earlier?.frames ?? []))
  }

  #add({ type, size }: Entry, line: string, oldLine: string | undefined): void {
    if (type === 'file') this.#files++
    this.#bytes += size
    if (!this.#entries && line === oldLine) this.#sameLines++
    else this.entries().write(`${line}\n`)
  }

  #joinGroup(entry: Entry, { dev }: Stats): void {
    if (entry.group !== NOTHING || entry.stamp === UNSTEADY) return
    entry.group = String(this.#groups.size)
    this.#groups.set(`${dev} ${entry.stamp} ${entry.size} ${entry.modified}`, entry)
  }

  /** A file system's clock is coarse, so a file that was read just after a write may have been written again unseen. */
  #isSettled(stats: Stats): boolean {
    const tickMs = stats.ctimeMs % 1000 === 0 ? 2000 : 20
    return stats.isFile() && stats.ctimeMs + tickMs < (this.#earlier?.head.startedMs ?? 0)
  }

  /** Gives `entry` its content without reading it, if that is known from another name or from the last snapshot. */
  #takeOver(entry: Entry, stats: Stats, oldLine: string | undefined): boolean {
    const twin = stats.nlink > 1 && this.#groups.get(`${stats.dev} ${entry.stamp} ${entry.size} ${entry.modified}`)
    if (twin) {
      entry.group = twin.group
      entry.content = twin.content
      return true
    }
    const old = oldLine === undefined ? undefined : readEntry(oldLine)
    if (!old || !this.#isSettled(stats) || !isLineOf(oldLine ?? '', { ...entry, group: old.group })) return false
    if (!piecesOf(old).every(({ pack }) => this.#usable.has(pack))) return false
    entry.content = old.content
    return true
  }

  *#read(entry: Entry, found: Stats): Generator<void, void> {
    const file = openSync(onDisk(this.#tree.root, entry.path), READ_FLAGS)
    try {
      // The walk is ahead of the reading, and a file that was saved in between is not in doubt.
      const opened = fstatSync(file)
      const stats = opened.isFile() ? opened : found
      if (stats.ino !== found.ino || stats.ctimeMs !== found.ctimeMs) Object.assign(entry, entryFor(entry.path, stats))
      const pieces: { pack: number; hash: string }[] = []
      let size = 0
      while (size < stats.size) {
        const wanted = Math.min(PIECE_BYTES, stats.size - size)
        if (this.#filled + memberBytes(wanted) > this.#frame.length) {
          yield
        }
        const start = this.#filled + TAR_BLOCK_BYTES
        const piece = readFully(file, this.#frame.subarray(start, start + wanted))
        if (piece.length > 0) pieces.push(this.#keep(piece))
        size += piece.length
        if (piece.length < wanted) break
      }
      const after = fstatSync(file)
      entry.size = size
      entry.content = contentOf(pieces)
      if (stampOf(after) === entry.stamp && after.size === size && after.mtimeMs === stats.mtimeMs) return
      entry.stamp = UNSTEADY
      this.#remarks.add(textOf(entry.path), 'it changed while it was being read, so its copy may not be whole', true)
    } finally {
      closeSync(file)
    }
  }

  /** The piece lies at the end of the frame. It stays there only if no pack has it yet. */
  #keep(piece: Buffer): { pack: number; hash: string } {
    const hash = digest('sha256', piece, 'base64url')
    let pack = this.#knownPieces().get(hash)
    if (pack === undefined) {
      pack = this.#pack
      this.#knownPieces().set(hash, pack)
      this.#addedBytes.set(pack, (this.#addedBytes.get(pack) ?? 0) + memberBytes(piece.length))
      this.#filled = closeMember(this.#frame, this.#filled, hash, piece.length)
    }
    return { pack, hash }
  }

  /** By hash, the pack that holds a piece. It is not built until a file has to be read. */
  #knownPieces(): Map<string, number> {
    if (this.#known) return this.#known
    this.#known = new Map()
    for (const entry of readEntries(linesIn(this.#earlier?.frames ?? []))) {
      for (const { pack, hash } of piecesOf(entry)) {
        // A copy, because a slice would keep the manifest's whole text in memory.
        if (this.#usable.has(pack)) this.#known.set(Buffer.from(hash).toString(), pack)
      }
    }
    return this.#known
  }
}

function entryFor(path: string, stats: Stats): Entry {
  const isFile = stats.isFile()
  return {
    type: isFile ? 'file' : stats.isDirectory() ? 'folder' : 'link',
    mode: (stats.mode & 0o7777).toString(8),
    modified: secondsOf(stats.mtimeMs),
    size: isFile ? stats.size : 0,
    stamp: isFile ? stampOf(stats) : NOTHING,
    group: NOTHING,
    content: NOTHING,
    path,
  }
}

/** A time that is out of all range, as damaged file systems give, becomes the nearest that a manifest holds. */
function secondsOf(timeMs: number): string {
  return Math.max(-1e11, Math.min(1e11, timeMs / 1000)).toFixed(6)
}

function stampOf({ ino, ctimeMs }: Stats): string {
  return `${ino}:${ctimeMs}`
}

export function readFully(file: number, space: Buffer): Buffer {
  let filled = 0
  while (filled < space.length) {
    const count = readSync(file, space, filled, space.length - filled, null)
    if (count === 0) break
    filled += count
  }
  return space.subarray(0, filled)
}
