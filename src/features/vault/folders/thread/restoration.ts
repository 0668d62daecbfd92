import { hash as digest } from 'node:crypto'
import * as fs from 'node:fs'
import { AgentError } from '../../../../base/values/errors.ts'
import { badManifest, type Entry, NOTHING, PIECE_BYTES, piecesOf, UNSTEADY } from '../manifest.ts'
import { isWithin, onDisk, parentOf, ROOT, textOf } from '../names.ts'
import { Remarks, someOf } from '../remarks.ts'
import { TextFrames } from './compression.ts'
import type { Placement } from './pieces.ts'
import { readFully } from './scan.ts'
import { isClosed } from './walk.ts'

/** The paths are absolute byte strings. `draft` is a folder that is not there yet, on the same disk as `target`. */
export type Destination = { target: string; draft: string; closed: string[]; overwrite: boolean; isForeign: boolean }

export type Plan = { files: number; bytes: number; bytesToWrite: number; packs: number[] }

const LONGEST_PATH = process.platform === 'linux' ? 4095 : 1023
const LONGEST_NAME = 255

/**
 * Puts a snapshot's entries into a folder. All is first written into a fresh draft folder, where no link exists until
 * the last byte is in, and then moved into place. Nothing in the target is ever followed, or written into.
 */
export class Restoration {
  readonly #to: Destination
  readonly #remarks = new Remarks()
  readonly #placements = new Map<number, TextFrames>()
  /** Folders of the snapshot that the target has already. */
  readonly #merged = new Set<string>()
  /** What goes from the draft to the target, each with all that it holds. */
  readonly #moves: { path: string; isFile: boolean; replaces: boolean; isFolder: boolean }[] = []
  readonly #conflicts: string[] = []
  readonly #folders: Entry[] = []
  readonly #links: Entry[] = []
  /** Files that no single piece completes. */
  readonly #filesToClose: Entry[] = []
  readonly #firstNames = new Map<string, string>()
  readonly #otherNames: { path: string; first: string }[] = []

  constructor(to: Destination) {
    this.#to = to
  }

  /** Decides on each entry, and writes nothing. */
  plan(entries: Iterable<Entry>): Plan {
    const plan = { files: 0, bytes: 0, bytesToWrite: 0 }
    let leftOut: string | undefined
    for (const entry of entries) {
      const { type, path, size } = entry
      if (leftOut !== undefined && isWithin(leftOut, path)) continue
      if (!this.#fits(entry)) {
        this.#remarks.add(textOf(path), 'its path is too long for this place', true)
        leftOut = path
        continue
      }
      if (type === 'file') {
        plan.files++
        plan.bytes += size
      }
      if (entry.stamp === UNSTEADY) this.#remarks.add(textOf(path), 'it was changing while it was stored', false)
      if (this.#isNeeded(entry)) plan.bytesToWrite += this.#include(entry)
    }
    if (this.#conflicts.length > 0) {
      const advice = 'Nothing was written. Choose another folder, or replace them with --force (overwrite).'
      throw new AgentError(
        'conflict',
        `The target has other files by these names: ${someOf(this.#conflicts)}. ${advice}`,
      )
    }
    return { ...plan, packs: [...this.#placements.keys()] }
  }

  begin(): void {
    for (const { path } of this.#folders) fs.mkdirSync(this.#inDraft(path), 0o700)
    for (const { path } of this.#filesToClose) fs.closeSync(fs.openSync(this.#inDraft(path), 'wx', 0o600))
  }

  /** Hands over what is to be done with one pack. */
  takePlacements(pack: number): Uint8Array[] {
    const placements = this.#placements.get(pack)?.frames() ?? []
    this.#placements.delete(pack)
    return placements
  }

  /** Moves all into place but the files that lack a piece, and returns those with their other names. */
  finish(unfinished: readonly string[]): { remarks: Remarks; lost: string[] } {
    const lost = new Set(unfinished)
    for (const entry of this.#filesToClose) this.#setModeAndTime(this.#inDraft(entry.path), entry)
    for (const path of lost) fs.rmSync(this.#inDraft(path), { force: true })
    for (const { path, first } of this.#otherNames) {
      if (lost.has(first)) lost.add(path)
      else fs.linkSync(this.#inDraft(first), this.#inDraft(path))
    }
    // A disk that ignores letter case could take one link's name for a folder on the way to the next. That folder was
    // made above, though, so the first of the two links is refused.
    for (const { path, content, modified } of this.#links) {
      fs.symlinkSync(Buffer.from(content, 'latin1'), this.#inDraft(path))
      fs.lutimesSync(this.#inDraft(path), timeOf(modified), timeOf(modified))
    }
    const moves = this.#moves.filter(({ path }) => !lost.has(path))
    // What is replaced must not be gone after a power cut while its successor is not yet on the disk.
    for (const { path, isFile, replaces } of moves) if (isFile && replaces) flush(this.#inDraft(path))
    for (const { path, replaces, isFolder } of moves) {
      if (replaces && isFolder) fs.unlinkSync(onDisk(this.#to.target, path))
      fs.renameSync(this.#inDraft(path), onDisk(this.#to.target, path))
    }
    fs.rmSync(this.#inDraft(ROOT), { recursive: true, force: true })
    for (const entry of this.#folders.reverse()) {
      if (!this.#merged.has(entry.path)) this.#setModeAndTime(onDisk(this.#to.target, entry.path), entry)
    }
    return { remarks: this.#remarks, lost: [...lost].map(textOf) }
  }

  #fits({ type, path, content }: Entry): boolean {
    const nameLength = path.length - path.lastIndexOf('/') - 1
    const pathLength = Math.max(this.#to.draft.length, this.#to.target.length) + 1 + path.length
    return (
      nameLength <= LONGEST_NAME && pathLength <= LONGEST_PATH && (type !== 'link' || content.length <= LONGEST_PATH)
    )
  }

  /** Compares an entry with what the target has in its place. */
  #isNeeded(entry: Entry): boolean {
    const { target, closed, overwrite } = this.#to
    const { type, path } = entry
    const place = onDisk(target, path)
    const mayExist = path === ROOT || this.#merged.has(parentOf(path))
    const there = mayExist ? fs.lstatSync(place, { throwIfNoEntry: false }) : undefined
    const names = there?.isDirectory() ? fs.readdirSync(place, 'latin1') : undefined
    if (isClosed(path === ROOT ? target : `${target}/${path}`, closed, names)) {
      const problem = `${textOf(path === ROOT ? target : path)} is an agent's home, or is closed like one`
      throw new AgentError('forbidden', `${problem}. Nothing was written. Choose another folder.`)
    }
    if (!mayExist) return true
    if (names && type === 'folder') {
      this.#merged.add(path)
      return true
    }
    if (names || (there && (path === ROOT || !(there.isFile() || there.isSymbolicLink())))) {
      const problem = `${textOf(`${target}/${path}`).replace(/\/\.$/, '')} is in the way of a ${type}`
      throw new AgentError('conflict', `${problem}. Nothing was written. Move it, or choose another folder.`)
    }
    if (there && !overwrite) {
      if (!holdsSame(place, there, entry)) this.#conflicts.push(textOf(path))
      return false
    }
    this.#moves.push({ path, isFile: type === 'file', isFolder: type === 'folder', replaces: there !== undefined })
    return true
  }

  /** Returns how many bytes it will take. */
  #include(entry: Entry): number {
    const { type, path, group, size } = entry
    if (type !== 'file') {
      ;(type === 'folder' ? this.#folders : this.#links).push(structuredClone(entry))
      return 0
    }
    const first = this.#firstNames.get(group)
    if (first !== undefined) {
      this.#otherNames.push({ path, first })
      return 0
    }
    if (group !== NOTHING) this.#firstNames.set(group, path)
    const pieces = piecesOf(entry)
    const closing = pieces.length === 1 ? ([this.#modeOf(entry), timeOf(entry.modified)] as const) : ([] as const)
    if (pieces.length !== 1) this.#filesToClose.push(structuredClone({ ...entry, content: NOTHING }))
    for (const { pack, hash, offset, length } of pieces) {
      if (!this.#placements.has(pack)) this.#placements.set(pack, new TextFrames())
      const placement: Placement = [hash, path, offset, length, ...closing]
      this.#placements.get(pack)?.write(`${JSON.stringify(placement)}\n`)
    }
    return size
  }

  /** Owners are not kept, so no file may run as its owner. Someone else cannot make a file writable for others. */
  #modeOf({ type, mode }: Entry): number {
    const allowed = this.#to.isForeign ? 0o755 : type === 'folder' ? 0o3777 : 0o777
    return Number.parseInt(mode, 8) & allowed
  }

  #setModeAndTime(place: string | Buffer, entry: Entry): void {
    fs.utimesSync(place, timeOf(entry.modified), timeOf(entry.modified))
    fs.chmodSync(place, this.#modeOf(entry))
  }

  #inDraft(path: string): string | Buffer {
    return onDisk(this.#to.draft, path)
  }
}

/** The entries at and under `only`, and the folders above it. It refuses more than the snapshot was said to hold. */
export function* selected(
  entries: Iterable<Entry>,
  only: string,
  most: { files: number; bytes: number },
): Generator<Entry> {
  let { files, bytes } = most
  let isFound = false
  for (const entry of entries) {
    if (entry.type === 'file') {
      files--
      bytes -= entry.size
      if (files < 0 || bytes < 0) throw badManifest('it holds more than its sender said')
    }
    isFound ||= entry.path === only
    if (isWithin(only, entry.path) || (entry.type === 'folder' && isWithin(entry.path, only))) yield entry
  }
  if (isFound) return
  const advice = 'Give it from the top of the folder, as `agent files --search` shows it.'
  throw new AgentError('not_found', `This version of the folder has no ${textOf(only).slice(0, 200)}. ${advice}`)
}

/** As text, because Node takes a negative number for "now". It cuts to the microsecond, so half of one is added. */
function timeOf(seconds: string): string {
  return `${seconds}${seconds.startsWith('-') ? '' : '5'}`
}

function holdsSame(place: string | Buffer, there: fs.Stats, entry: Entry): boolean {
  if (there.isSymbolicLink()) return entry.type === 'link' && fs.readlinkSync(place, 'latin1') === entry.content
  if (entry.type !== 'file' || there.size !== entry.size) return false
  const space = Buffer.allocUnsafe(Math.min(PIECE_BYTES, entry.size))
  const file = fs.openSync(place, 'r')
  try {
    return piecesOf(entry).every(({ hash }) => digest('sha256', readFully(file, space), 'base64url') === hash)
  } finally {
    fs.closeSync(file)
  }
}

function flush(place: string | Buffer): void {
  const { mode } = fs.statSync(place)
  // It cannot be opened unless its owner may read it.
  fs.chmodSync(place, mode | 0o400)
  const file = fs.openSync(place, 'r')
  try {
    fs.fchmodSync(file, mode)
    fs.fsyncSync(file)
  } finally {
    fs.closeSync(file)
  }
}
