import { constants } from 'node:fs'
import { type FileHandle, open } from 'node:fs/promises'
import { AgentError } from '../values/errors.ts'
import { diskFull, SMALL_FILE_BYTES, spareBytes } from './room.ts'

/** Bytes in order. A block may be overwritten as soon as the next one is asked for. */
export type Blocks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>
/** Bytes in order, grouped so that each group takes one system call to write. */
export type Batches = AsyncIterable<Uint8Array[]>

const SMALLEST_BLOCK_BYTES = 64 * 1024
const LARGEST_BLOCK_BYTES = 1024 * 1024
const FLUSH_EVERY_BYTES = 32 * 1024 * 1024

export interface ReadOptions {
  signal?: AbortSignal
  onProgress?: (doneBytes: number, totalBytes: number) => void
}

/**
 * Reads a regular file in constant memory. The next block is read on another thread while the caller works on this
 * one. Every block but the last is a multiple of 64 KiB.
 */
export async function* readBlocks(path: string, { signal, onProgress }: ReadOptions = {}): AsyncGenerator<Buffer> {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer for ever.
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK)
  try {
    const before = await file.stat()
    if (!before.isFile()) throw new AgentError('invalid_argument', `${path} is not a regular file.`)
    const blockBytes = before.size > 4 * SMALLEST_BLOCK_BYTES ? LARGEST_BLOCK_BYTES : SMALLEST_BLOCK_BYTES
    let [current, spare] = [Buffer.allocUnsafe(blockBytes), Buffer.allocUnsafe(blockBytes)]
    let reading = fill(file, current)
    for (let doneBytes = 0; ; [current, spare] = [spare, current]) {
      const length = await reading
      signal?.throwIfAborted()
      if (length === blockBytes) reading = handledLater(fill(file, spare))
      if (length > 0) yield current.subarray(0, length)
      doneBytes += length
      onProgress?.(doneBytes, Math.max(before.size, doneBytes))
      if (length < blockBytes) break
    }
    if ((await file.stat()).mtimeMs !== before.mtimeMs) throw changedWhileRead(path)
  } finally {
    await file.close()
  }
}

export function changedWhileRead(path: string): AgentError {
  return new AgentError('conflict', `${path} changed while it was being read. Try again once it is at rest.`)
}

async function fill(file: FileHandle, buffer: Buffer): Promise<number> {
  let filled = 0
  while (filled < buffer.length) {
    const { bytesRead } = await file.read(buffer, filled, buffer.length - filled)
    if (bytesRead === 0) break
    filled += bytesRead
  }
  return filled
}

/**
 * Writes a new file and returns its size. Each batch is written on another thread while the next is made, and a large
 * file is flushed as it grows, so that the caller's final sync has little left to do.
 */
export async function writeBatches(path: string, batches: Batches, mode = 0o600): Promise<number> {
  const file = await open(path, 'wx', mode)
  const writeIfRoom = async (batch: Uint8Array[]): Promise<void> => {
    if (lengthOf(batch) > (await spareBytes(path))) throw diskFull()
    await writeAll(file, batch)
  }
  try {
    let size = 0
    let flushedAt = 0
    let writing = Promise.resolve()
    let flushing: Promise<void> | undefined
    for await (const batch of batches) {
      await writing
      size += lengthOf(batch)
      writing = handledLater(size > SMALL_FILE_BYTES ? writeIfRoom(batch) : writeAll(file, batch))
      if (flushing || size - flushedAt < FLUSH_EVERY_BYTES) continue
      flushedAt = size
      // A failed flush stays in place, to be thrown below: the kernel reports a write error only once.
      flushing = handledLater(
        file.datasync().then(() => {
          flushing = undefined
        }),
      )
    }
    await Promise.all([writing, flushing])
    return size
  } finally {
    await file.close()
  }
}

async function writeAll(file: FileHandle, batch: Uint8Array[]): Promise<void> {
  const length = lengthOf(batch)
  if (length === 0) return
  const { bytesWritten } = await file.writev(batch)
  // A short write hides its cause, such as a full disk, until the next one.
  if (bytesWritten < length) await file.writeFile(Buffer.concat(batch).subarray(bytesWritten))
}

export async function collect(batches: Batches): Promise<Buffer> {
  const parts: Uint8Array[] = []
  for await (const batch of batches) parts.push(...batch)
  return Buffer.concat(parts)
}

export async function* flatten(batches: Batches): AsyncGenerator<Uint8Array> {
  for await (const batch of batches) yield* batch
}

function lengthOf(batch: Uint8Array[]): number {
  return batch.reduce((sum, part) => sum + part.length, 0)
}

/** Keeps a rejection from ending the process before the promise is awaited. */
export function handledLater<T>(work: Promise<T>): Promise<T> {
  work.catch(() => {})
  return work
}
