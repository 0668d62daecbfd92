// A pack is a tar archive (ustar) of pieces, each named by its hash. Names, modes and times are in the manifest, so
// every header is the same but for the name and the size, and a piece can be read from the disk straight into place.

import { badManifest } from './manifest.ts'
import { TAR_BLOCK_BYTES } from './sizes.ts'

const HASH_LENGTH = 43
const SIZE_AT = 124
const CHECKSUM_AT = 148

const TEMPLATE = Buffer.alloc(TAR_BLOCK_BYTES)
TEMPLATE.write('0000600\x000000000\x000000000\x00', 100, 'latin1')
TEMPLATE.write('00000000000\x00        0', 136, 'latin1')
TEMPLATE.write('ustar\x0000', 257, 'latin1')
const TEMPLATE_SUM = TEMPLATE.reduce((sum, byte) => sum + byte)

export const END_OF_ARCHIVE = new Uint8Array(2 * TAR_BLOCK_BYTES)

/** What a piece of this length takes in a pack. */
export function memberBytes(length: number): number {
  return TAR_BLOCK_BYTES * (1 + Math.ceil(length / TAR_BLOCK_BYTES))
}

/** Makes a member at `at` of the piece that already lies one block further on, and returns where it ends. */
export function closeMember(frame: Buffer, at: number, hash: string, length: number): number {
  const size = length.toString(8).padStart(11, '0')
  let sum = TEMPLATE_SUM
  for (const character of hash + size) sum += character.charCodeAt(0)
  frame.set(TEMPLATE, at)
  frame.write(hash, at, 'latin1')
  frame.write(size, at + SIZE_AT, 'latin1')
  frame.write(`${sum.toString(8).padStart(6, '0')}\0`, at + CHECKSUM_AT, 'latin1')
  const end = at + memberBytes(length)
  frame.fill(0, at + TAR_BLOCK_BYTES + length, end)
  return end
}

/** A frame holds whole members only. */
export function* membersOf(frame: Buffer): Generator<{ hash: string; piece: Buffer; member: Buffer }> {
  for (let at = 0; at < frame.length && frame[at] !== 0; ) {
    const size = frame.toString('latin1', at + SIZE_AT, at + SIZE_AT + 11)
    const length = Number.parseInt(size, 8)
    const end = at + memberBytes(length)
    if (!/^[0-7]{11}$/.test(size) || end > frame.length) throw badManifest('one of its packs cannot be read')
    const start = at + TAR_BLOCK_BYTES
    const hash = frame.toString('latin1', at, at + HASH_LENGTH)
    yield { hash, piece: frame.subarray(start, start + length), member: frame.subarray(at, end) }
    at = end
  }
}
