import { PIECE_BYTES } from './manifest.ts'

export const TAR_BLOCK_BYTES = 512
/** The most that a frame holds before it is compressed: two whole pieces with their tar headers. */
export const FRAME_BYTES = 2 * (PIECE_BYTES + TAR_BLOCK_BYTES)
export const FRAMES_IN_PACK = 16
