import zstd from '@foxglove/wasm-zstd'
import { FRAME_BYTES, framed, PREFIX_BYTES, sizesOf } from '../frames.ts'
import { badManifest } from '../manifest.ts'

const LEVEL = 1
const TEXT_FRAME_BYTES = 64 * 1024

export const compressionLoaded = zstd.isLoaded

export function compress(plain: Uint8Array): Buffer {
  return framed(zstd.compress(plain, LEVEL), plain.length)
}

export function decompress(frame: Uint8Array): Buffer {
  const { plainBytes } = sizesOf(frame)
  try {
    return zstd.decompress(frame.subarray(PREFIX_BYTES), plainBytes)
  } catch {
    throw badManifest('its compressed data cannot be read')
  }
}

/** A manifest stays compressed in memory, and is read a frame at a time. */
export function* linesIn(frames: readonly Uint8Array[]): Generator<string> {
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
  readonly #frames: Uint8Array[] = []
  #text = ''

  write(text: string): this {
    this.#text += text
    if (this.#text.length >= TEXT_FRAME_BYTES) this.frames()
    return this
  }

  frames(): Uint8Array[] {
    const bytes = Buffer.from(this.#text, 'latin1')
    for (let at = 0; at < bytes.length; at += FRAME_BYTES)
      this.#frames.push(compress(bytes.subarray(at, at + FRAME_BYTES)))
    this.#text = ''
    return this.#frames
  }
}
