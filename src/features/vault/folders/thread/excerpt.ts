import { basename } from 'node:path'
import { contentOf, type Entry, lineOf, NOTHING, piecesOf, UNSTEADY } from '../manifest.ts'
import { isWithin, ROOT } from '../names.ts'
import { memberBytes, membersOf } from '../tar.ts'
import { decompress, TextFrames } from './compression.ts'

/** What the excerpt needs of one pack of the snapshot, and the number that it gives that pack. */
export type PackNeed = { number: number; hashes: Set<string>; usedBytes: number }

/**
 * A manifest of one path of a snapshot, for someone else. It tells nothing of the folders above that path, of inodes,
 * or of how many packs and links the rest has.
 */
export class Excerpt {
  readonly entries = new TextFrames()
  readonly needs = new Map<number, PackNeed>()
  readonly summary = { files: 0, bytes: 0 }
  readonly #groups = new Map<string, string>()

  constructor(entries: Iterable<Entry>, only: string) {
    for (const entry of entries) {
      if (!isWithin(only, entry.path)) continue
      if (entry.path !== only) this.#add(entry, only === ROOT ? entry.path : entry.path.slice(only.length + 1))
      else if (entry.type === 'folder') this.#add(entry, ROOT)
      else {
        const blank = { mode: '700', size: 0, stamp: NOTHING, group: NOTHING, content: NOTHING }
        this.#add({ ...entry, ...blank, type: 'folder' }, ROOT)
        this.#add(entry, basename(only))
      }
    }
  }

  /** The members of a pack's frame that are needed. */
  filter(pack: number, frame: Buffer): Buffer {
    const kept = [...membersOf(decompress(frame))].filter(({ hash }) => this.needs.get(pack)?.hashes.has(hash))
    return Buffer.concat(kept.map(({ member }) => member))
  }

  #add(entry: Entry, path: string): void {
    const pieces = piecesOf(entry).map(({ pack, hash, length }) => {
      const need = this.needs.get(pack) ?? { number: this.needs.size, hashes: new Set(), usedBytes: 0 }
      this.needs.set(pack, need)
      if (!need.hashes.has(hash)) need.usedBytes += memberBytes(length)
      need.hashes.add(hash)
      return { pack: need.number, hash }
    })
    if (entry.group !== NOTHING && !this.#groups.has(entry.group)) this.#groups.set(entry.group, `${this.#groups.size}`)
    const group = this.#groups.get(entry.group) ?? NOTHING
    const stamp = entry.stamp === UNSTEADY ? UNSTEADY : NOTHING
    const content = entry.type === 'file' ? contentOf(pieces) : entry.content
    this.entries.write(`${lineOf({ ...entry, path, group, stamp, content })}\n`)
    if (entry.type !== 'file') return
    this.summary.files++
    this.summary.bytes += entry.size
  }
}
