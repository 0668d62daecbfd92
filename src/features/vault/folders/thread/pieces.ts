import { closeSync, constants, fchmodSync, futimesSync, openSync, writeSync } from 'node:fs'
import { badManifest } from '../manifest.ts'
import { onDisk } from '../names.ts'
import { membersOf } from '../tar.ts'
import { decompress, linesIn } from './compression.ts'

/** Where one piece goes. The mode and the time are given only if the file has no other piece. */
export type Placement = [hash: string, path: string, offset: number, length: number, mode?: number, modified?: string]

/** Writes the pieces of one pack into the files that need them. */
export class PieceWriter {
  readonly #folder: string
  readonly #wanted = new Map<string, Placement[]>()

  /** There may be millions of placements, so they wait as compressed lines of JSON. */
  constructor(folder: string, placements: readonly Uint8Array[]) {
    this.#folder = folder
    for (const line of linesIn(placements.map((frame) => Buffer.from(frame)))) {
      // Unchecked: another thread of this process has just written it.
      const placement = JSON.parse(line) as Placement
      const places = this.#wanted.get(placement[0])
      if (places) places.push(placement)
      else this.#wanted.set(placement[0], [placement])
    }
  }

  /** The files that still lack a piece. */
  unfinished(): string[] {
    return [...this.#wanted.values()].flat().map(([, path]) => path)
  }

  /** Returns how many bytes it wrote. A frame that comes twice does no harm. */
  write(frame: Buffer): number {
    let written = 0
    for (const { hash, piece } of this.#wanted.size > 0 ? membersOf(decompress(frame)) : []) {
      for (const [, path, offset, length, mode = 0, modified] of this.#wanted.get(hash) ?? []) {
        if (piece.length !== length) throw badManifest('a piece is not of the size that it states')
        const file = openSync(onDisk(this.#folder, path), modified ? 'wx' : constants.O_WRONLY, 0o600)
        try {
          for (let done = 0; done < piece.length; ) {
            done += writeSync(file, piece, done, piece.length - done, offset + done)
          }
          if (modified) {
            fchmodSync(file, mode)
            futimesSync(file, modified, modified)
          }
        } finally {
          closeSync(file)
        }
        written += piece.length
      }
      this.#wanted.delete(hash)
    }
    return written
  }
}
