// The chunks of an age file depend only on their places, so two threads can work on one large file. The result is the
// same ordinary age file that a stream would give.
import { constants } from 'node:fs'
import { type FileHandle, open, stat } from 'node:fs/promises'
import { type Thread, withThreads } from '../../base/async/threads.ts'
import { type Blocks, changedWhileRead, type ReadOptions, readBlocks, writeBatches } from '../../base/store/blocks.ts'
import { diskFull, spareBytes } from '../../base/store/room.ts'
import { MAX_START_BYTES, newStart, type Opener, type Readers, readStart, seal, unseal } from './age.ts'
import { CHUNK_BYTES, damagedContent, TAG_BYTES } from './age-payload.ts'
import { CHUNKS_IN_TURN, type Conversion, type cipherOperations } from './cipher-operations.ts'

/** The mode of ciphertext files. The embedded node makes a hard link to a read-only file instead of a copy. */
export const READ_ONLY = 0o400

/** Below this size, starting the threads takes longer than they save. */
export const LARGE_FILE_BYTES = 64 * 1024 * 1024

/** What is to be stored: a stream, a file on this machine, or what `write` encrypts itself, giving its size. */
export type Content =
  Blocks | ({ path: string; size: number } & ReadOptions) | { write(file: NewFile): Promise<number> }

/** All that another thread needs to write an age file, or to read one, whose first chunk lies at `start`. */
export type NewFile = { path: string; mode: number; header: Uint8Array; fileKey: Uint8Array; nonce: Uint8Array }
export type OpenedFile = { path: string; start: number; fileKey: Uint8Array; nonce: Uint8Array }

/** Encrypts to a new file, and gives the sizes before and after. */
export async function sealTo(
  path: string,
  content: Content,
  readers: Readers,
): Promise<{ fileKey: Uint8Array; size: number; sealedBytes: number }> {
  if ('write' in content) {
    const { start: header, ...keys } = await newStart(readers)
    const size = await content.write({ path, mode: READ_ONLY, header, ...keys })
    return { fileKey: keys.fileKey, size, sealedBytes: (await stat(path)).size }
  }
  if (!('path' in content) || content.size < LARGE_FILE_BYTES) {
    const tally = { size: 0 }
    const { fileKey, batches } = await seal(
      measured('path' in content ? readBlocks(content.path, content) : content, tally),
      readers,
    )
    const sealedBytes = await writeBatches(path, batches, READ_ONLY)
    return { fileKey, size: tally.size, sealedBytes }
  }
  const { start, ...keys } = await newStart(readers)
  return withFiles(content.path, path, READ_ONLY, async (source, target) => {
    const before = await source.stat()
    if (!before.isFile() || before.size === 0) throw changedWhileRead(content.path)
    await target.writeFile(start)
    const from = { file: source.fd, start: 0, bytes: before.size }
    const conversion = { direction: 'seal', ...keys, from, to: { file: target.fd, start: start.length } } as const
    await convert(conversion, { path, target }, content).finally(async () => {
      const after = await source.stat()
      if (after.mtimeMs !== before.mtimeMs || after.size !== before.size) throw changedWhileRead(content.path)
    })
    return { fileKey: keys.fileKey, size: before.size, sealedBytes: (await target.stat()).size }
  })
}

/** The content of an age file on this machine. It can be read as a stream, or be written to a file, which is faster. */
export class SealedFile {
  readonly #path: string
  readonly #openers: readonly Opener[]
  readonly #options: ReadOptions

  constructor(path: string, openers: readonly Opener[], options: ReadOptions) {
    this.#path = path
    this.#openers = openers
    this.#options = options
  }

  [Symbol.asyncIterator](): AsyncIterator<Uint8Array[]> {
    return unseal(readBlocks(this.#path, this.#options), this.#openers)[Symbol.asyncIterator]()
  }

  async open(): Promise<OpenedFile> {
    const file = await open(this.#path)
    const { buffer, bytesRead } = await file.read(Buffer.alloc(MAX_START_BYTES)).finally(() => file.close())
    const opened = await readStart(buffer.subarray(0, bytesRead), this.#openers)
    if (!opened) throw damagedContent()
    return { path: this.#path, start: opened.length, fileKey: opened.fileKey, nonce: opened.nonce }
  }

  /** Makes a new file, and returns its size. After a failure it may hold a part of the content. */
  async writeTo(path: string): Promise<number> {
    const { size } = await stat(this.#path)
    if (size < LARGE_FILE_BYTES) return writeBatches(path, this)
    return withFiles(this.#path, path, 0o600, async (source, target) => {
      const { start, fileKey, nonce } = await this.open()
      const from = { file: source.fd, start, bytes: size - start }
      // It has to be flushed anyway, and filling the system's cache with it can take longer than the disk does.
      const uncached = await open(path, constants.O_WRONLY | constants.O_NOFOLLOW | constants.O_DIRECT).catch(
        () => undefined,
      )
      const to = { file: target.fd, start: 0, uncached: uncached?.fd }
      await convert({ direction: 'open', fileKey, nonce, from, to }, { path, target }, this.#options).finally(() =>
        uncached?.close(),
      )
      return (await target.stat()).size
    })
  }
}

async function* measured(blocks: Blocks, tally: { size: number }): AsyncGenerator<Uint8Array> {
  for await (const block of blocks) {
    tally.size += block.length
    yield block
  }
}

async function withFiles<T>(
  from: string,
  to: string,
  mode: number,
  work: (source: FileHandle, target: FileHandle) => Promise<T>,
): Promise<T> {
  const source = await open(from, constants.O_RDONLY | constants.O_NONBLOCK)
  try {
    const target = await open(to, 'wx', mode)
    return await work(source, target).finally(() => target.close())
  } finally {
    await source.close()
  }
}

/** The target is flushed as it grows, so that the caller's final sync has little left to do. */
async function convert(
  conversion: Conversion,
  { path, target }: { path: string; target: FileHandle },
  { signal, onProgress }: ReadOptions,
): Promise<void> {
  const { bytes } = conversion.from
  const chunkBytes = CHUNK_BYTES + (conversion.direction === 'open' ? TAG_BYTES : 0)
  const chunks = Math.ceil(bytes / chunkBytes)
  let next = 0
  let flushing: Promise<void> | undefined
  const work = async (thread: Thread<typeof cipherOperations>): Promise<void> => {
    while (next < chunks) {
      const first = next
      next = Math.min(chunks, first + CHUNKS_IN_TURN)
      const leftBytes = bytes - first * chunkBytes
      const [, roomBytes] = await Promise.all([thread.call('convert', conversion, first, next), spareBytes(path)])
      if (roomBytes < leftBytes - CHUNKS_IN_TURN * chunkBytes) throw diskFull()
      onProgress?.(Math.min(bytes, next * chunkBytes), bytes)
      // A failed flush stays in place, to be thrown below: the kernel reports a write error only once.
      flushing ??= target.datasync().then(() => {
        flushing = undefined
      })
      flushing.catch(() => {})
    }
  }
  // Each thread has its next turn waiting, so that it never stands idle.
  await withThreads<typeof cipherOperations, unknown>('cipher-thread', signal, (threads) =>
    Promise.all([...threads, ...threads].map(work)),
  )
  await flushing
}
