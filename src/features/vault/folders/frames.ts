// Packs and manifests are compressed in frames of a few MiB, so that threads can share the work in bounded memory. Each
// is a zstd frame behind a "skippable frame" that gives its sizes, which the stock tool passes over (RFC 8878, 3.1.2).
import type { Batches } from '../../../base/store/blocks.ts'
import { badManifest, PIECE_BYTES } from './manifest.ts'

export const TAR_BLOCK_BYTES = 512
/** The most that a frame holds before it is compressed: two whole pieces with their tar headers. */
export const FRAME_BYTES = 2 * (PIECE_BYTES + TAR_BLOCK_BYTES)
export const FRAMES_IN_PACK = 16
export const PREFIX_BYTES = 16

const SKIPPABLE_FRAME = 0x184d2a50

export function framed(compressed: Uint8Array, plainBytes: number): Buffer {
  const frame = Buffer.allocUnsafeSlow(PREFIX_BYTES + compressed.length)
  for (const [index, value] of [SKIPPABLE_FRAME, 8, compressed.length, plainBytes].entries()) {
    frame.writeUInt32LE(value, 4 * index)
  }
  frame.set(compressed, PREFIX_BYTES)
  return frame
}

export function sizesOf(frame: Uint8Array): { frameBytes: number; plainBytes: number } {
  const prefix = Buffer.from(frame.buffer, frame.byteOffset, PREFIX_BYTES)
  const [frameBytes, plainBytes] = [PREFIX_BYTES + prefix.readUInt32LE(8), prefix.readUInt32LE(12)]
  const isSound = prefix.readUInt32LE(0) === SKIPPABLE_FRAME && frameBytes > PREFIX_BYTES && plainBytes <= FRAME_BYTES
  if (!isSound || frameBytes > 2 * FRAME_BYTES) throw badManifest('its compressed data cannot be read')
  return { frameBytes, plainBytes }
}

/** Cuts a stream into its frames. Each is in memory that threads share, and is overwritten by the next. */
export async function* framesIn(batches: Batches, space = sharedBytes(2 * FRAME_BYTES)): AsyncGenerator<Uint8Array> {
  let filled = 0
  let wanted = PREFIX_BYTES
  for await (const batch of batches) {
    for (let part of batch) {
      while (part.length > 0) {
        const taken = part.subarray(0, wanted - filled)
        space.set(taken, filled)
        filled += taken.length
        part = part.subarray(taken.length)
        if (filled < wanted) break
        if (wanted === PREFIX_BYTES) wanted = sizesOf(space).frameBytes
        else {
          yield space.subarray(0, filled)
          filled = 0
          wanted = PREFIX_BYTES
        }
      }
    }
  }
  if (filled > 0) throw badManifest('its compressed data is cut short')
}

/** A manifest's frames, each in memory of its own. */
export async function collectFrames(batches: Batches): Promise<Uint8Array[]> {
  const frames: Uint8Array[] = []
  for await (const frame of framesIn(batches)) frames.push(new Uint8Array(frame))
  return frames
}

export function sharedBytes(length: number): Uint8Array {
  return new Uint8Array(new SharedArrayBuffer(length))
}
