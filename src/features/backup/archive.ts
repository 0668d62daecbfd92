// A backup's content is a tar archive of plain files. The first is `backup.json`, which gives the format.
import type { Readable, Writable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import * as tar from 'tar-stream'
import * as z from 'zod'
import { type Batches, type Blocks, collect } from '../../base/store/blocks.ts'
import { type ArchivedFile, archivedFileSchema, type SaveFile, unreadable } from './archived-file.ts'
import { FORMAT_1_LINE, unpackFormat1 } from './format-1.ts'

const FORMAT = 2
const MANIFEST = 'backup.json'
const MAX_MANIFEST_BYTES = 64 * 1024

/** Where the backup was made: the home, and the home folder of its user. */
const originSchema = z.object({ home: z.string(), user_folder: z.string() })
const manifestSchema = originSchema.partial().extend({ format: z.literal(FORMAT) })

export type Origin = z.infer<typeof originSchema>

/** `content` must hold exactly `size` bytes. */
export type FileToPack = ArchivedFile & { size: number; modified: Date; content: Blocks }

export async function* pack(files: AsyncIterable<FileToPack>, origin: Partial<Origin>): AsyncGenerator<Uint8Array> {
  const archive = tar.pack()
  async function fill(): Promise<void> {
    archive.entry({ name: MANIFEST, mode: 0o600 }, `${JSON.stringify({ format: FORMAT, ...origin })}\n`)
    for await (const { path, mode, size, modified, content } of files) {
      await pipeline(copies(content), asNodeStream(archive.entry({ name: path, mode, size, mtime: modified })))
    }
    archive.finalize()
  }
  const filling = fill().catch((error: Error) => archive.destroy(error))
  try {
    yield* asNodeStream(archive)
  } finally {
    archive.destroy()
    await filling
  }
}

/**
 * Calls `save` for each file of a backup of any format, in turn, and returns what the backup says of its origin.
 * Memory does not grow with the backup's size.
 */
export async function unpack(archive: Batches, save: SaveFile): Promise<Partial<Origin>> {
  const batches = archive[Symbol.asyncIterator]()
  async function* after(start: Buffer): Batches {
    yield [start]
    for (let next = await batches.next(); !next.done; next = await batches.next()) yield next.value
  }
  try {
    let start = Buffer.alloc(0)
    while (start.length < FORMAT_1_LINE.length) {
      const next = await batches.next()
      if (next.done) throw unreadable()
      start = Buffer.concat([start, ...next.value])
    }
    if (!start.subarray(0, FORMAT_1_LINE.length).equals(FORMAT_1_LINE)) return await unpackTar(after(start), save)
    await unpackFormat1(after(start.subarray(FORMAT_1_LINE.length)), save)
    return {}
  } finally {
    await batches.return?.()
  }
}

async function unpackTar(archive: Batches, save: SaveFile): Promise<Partial<Origin>> {
  const members = tar.extract()
  // A failure of the source also ends `members`, and is thrown below.
  pipeline(joined(archive), asNodeStream(members)).catch(() => {})
  let manifest: z.infer<typeof manifestSchema> | undefined
  try {
    for await (const member of members) {
      const { name, mode, type, size } = member.header
      const content = singly(asNodeStream(member))
      if (type !== 'file') throw unreadable()
      if (manifest) await save(archivedFileSchema.parse({ path: name, mode }), content)
      else if (name !== MANIFEST || size > MAX_MANIFEST_BYTES) throw unreadable()
      else manifest = manifestSchema.parse(JSON.parse((await collect(content)).toString()))
    }
  } catch (error) {
    // Our own errors and the system's have a code. Those of the three parsers have none.
    throw error instanceof Error && 'code' in error ? error : unreadable()
  }
  if (!manifest) throw unreadable()
  return manifest
}

/** tar-stream keeps a block until it is read, and by then the block's source may have overwritten it. */
async function* copies(blocks: Blocks): AsyncGenerator<Buffer> {
  for await (const block of blocks) yield Buffer.from(block)
}

/** Large parts take fewer system calls to write. */
async function* joined(batches: Batches): AsyncGenerator<Buffer> {
  for await (const batch of batches) yield Buffer.concat(batch)
}

async function* singly(parts: AsyncIterable<Buffer>): Batches {
  for await (const part of parts) yield [part]
}

/** tar-stream's streams work as Node's do, but their declared types are those of the streamx package. */
function asNodeStream(stream: object): Readable & Writable {
  return stream as Readable & Writable
}
