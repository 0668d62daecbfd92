import { closeSync, constants, fchmodSync, futimesSync, openSync, writeSync } from 'node:fs'
import { badManifest } from '../manifest.ts'
import { onDisk } from '../names.ts'
import { membersOf } from '../tar.ts'
import { decompress } from './compression.ts'

/**
 * Where one piece goes, as a line, for there may be millions: the hash, the offset, the length, the mode and the time,
 * and the path, with NUL between them. The mode is empty if the file has other pieces.
 */
export type Placement = string

/** Writes the pieces of one pack into the files that need them. */
export class PieceWriter {
  readonly #folder: string
  readonly #wanted = new Map<string, string[][]>()

  constructor(folder: string, placements: readonly Placement[]) {
    this.#folder = folder
    for (const placement of placements) {
      const [hash = '', ...place] = placement.split('\0')
      const places = this.#wanted.get(hash)
      if (places) places.push(place)
      else this.#wanted.set(hash, [place])
    }
  }

  /** The files that still lack a piece. */
  unfinished(): string[] {
    return [...this.#wanted.values()].flat().map((place) => place.at(-1) ?? '')
  }

  /** Returns how many bytes it wrote. A frame that comes twice does no harm. */
  write(frame: Uint8Array): number {
    let written = 0
    for (const { hash, piece } of this.#wanted.size > 0 ? membersOf(decompress(frame)) : []) {
      for (const [offset, length, mode, modified = '', path = ''] of this.#wanted.get(hash) ?? []) {
        if (piece.length !== Number(length)) throw badManifest('a piece is not of the size that it states')
        const file = openSync(onDisk(this.#folder, path), mode ? 'wx' : constants.O_WRONLY, 0o600)
        try {
          for (let done = 0; done < piece.length; ) {
            done += writeSync(file, piece, done, piece.length - done, Number(offset) + done)
          }
          if (mode) {
            fchmodSync(file, Number(mode))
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
