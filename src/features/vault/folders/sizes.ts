import { PIECE_BYTES } from './manifest.ts'

export const TAR_BLOCK_BYTES = 512
/** The most that a frame holds before it is compressed: two whole pieces with their tar headers. */
export const FRAME_BYTES = 2 * (PIECE_BYTES + TAR_BLOCK_BYTES)
export const FRAMES_IN_PACK = 16

/** How each frame begins: as a skippable zstd frame of eight bytes. */
export const FRAME_MARK = Buffer.from('502a4d1808000000', 'hex')

export function isFramed(start: Uint8Array): boolean {
  return FRAME_MARK.equals(start.subarray(0, FRAME_MARK.length))
}
