// Packs and manifests are compressed in frames of a few MiB, so that they can be read in bounded memory. Each is a zstd
// frame behind a "skippable frame" that gives its sizes, which the stock tool passes over (RFC 8878, 3.1.2).
import loadZstd from '@foxglove/wasm-zstd/dist/wasm-zstd.js'
import { badManifest } from '../manifest.ts'
import { FRAME_BYTES, FRAME_MARK, isFramed } from '../sizes.ts'

const LEVEL = 1
const TEXT_FRAME_BYTES = 64 * 1024
const PREFIX_BYTES = 16
const LARGEST_FRAME_BYTES = FRAME_BYTES + FRAME_BYTES / 8

const zstd = await loadZstd()
const [plainAt, frameAt] = [zstd._malloc(FRAME_BYTES), zstd._malloc(LARGEST_FRAME_BYTES)]

function heap(at: number, length: number): Buffer {
  return Buffer.from(zstd.HEAPU8.buffer, at, length)
}

/** One frame. Like what `decompress` returns, it is overwritten by the next call of either. */
export function compress(plain: Uint8Array): Buffer {
  heap(plainAt, FRAME_BYTES).set(plain)
  const length = zstd._compress(
    frameAt + PREFIX_BYTES,
    LARGEST_FRAME_BYTES - PREFIX_BYTES,
    plainAt,
    plain.length,
    LEVEL,
  )
  if (length < 0) throw new Error('The data could not be compressed.')
  const frame = heap(frameAt, PREFIX_BYTES + length)
  frame.set(FRAME_MARK)
  for (const [index, value] of [length, plain.length].entries())
    frame.writeUInt32LE(value, FRAME_MARK.length + 4 * index)
  return frame
}

export function decompress(frame: Buffer): Buffer {
  heap(frameAt, LARGEST_FRAME_BYTES).set(frame)
  const length = zstd._decompress(plainAt, FRAME_BYTES, frameAt + PREFIX_BYTES, frame.length - PREFIX_BYTES)
  if (length !== frame.readUInt32LE(12)) throw badManifest('its compressed data cannot be read')
  return heap(plainAt, length)
}

/** Cuts a stream into its frames. Each is overwritten by the next. */
export function* framesIn(parts: Iterable<Uint8Array>): Generator<Buffer> {
  const space = Buffer.allocUnsafe(LARGEST_FRAME_BYTES)
  let filled = 0
  let wanted = PREFIX_BYTES
  for (let part of parts) {
    while (part.length > 0) {
      const taken = part.subarray(0, wanted - filled)
      space.set(taken, filled)
      filled += taken.length
      part = part.subarray(taken.length)
      if (filled < wanted) break
      if (wanted > PREFIX_BYTES) {
        yield space.subarray(0, filled)
        filled = 0
        wanted = PREFIX_BYTES
        continue
      }
      wanted += space.readUInt32LE(8)
      const fits = wanted > PREFIX_BYTES && wanted <= space.length && space.readUInt32LE(12) <= FRAME_BYTES
      if (!isFramed(space) || !fits) throw badManifest('its compressed data cannot be read')
    }
  }
  if (filled > 0) throw badManifest('its compressed data is cut short')
}

/** A manifest stays compressed in memory, and is read a frame at a time. */
export function* linesIn(frames: readonly Buffer[]): Generator<string> {
  let start = ''
  for (const frame of frames) {
    const lines = decompress(frame).toString('latin1').split('\n')
    lines[0] = start + lines[0]
    start = lines.pop() ?? ''
    yield* lines
  }
  if (start !== '') throw badManifest('its last line is cut short')
}

/** Compresses text as it is written. */
export class TextFrames {
  readonly #frames: Buffer[] = []
  #text = ''

  write(text: string): this {
    this.#text += text
    if (this.#text.length >= TEXT_FRAME_BYTES) this.frames()
    return this
  }

  frames(): Buffer[] {
    const bytes = Buffer.from(this.#text, 'latin1')
    for (let at = 0; at < bytes.length; at += FRAME_BYTES)
      this.#frames.push(Buffer.from(compress(bytes.subarray(at, at + FRAME_BYTES))))
    this.#text = ''
    return this.#frames
  }
}
