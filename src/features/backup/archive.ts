import * as z from 'zod'
import type { Batches, Blocks } from '../../base/store/blocks.ts'
import { AgentError } from '../../base/values/errors.ts'

/** A backup's content is this line, then records: one byte of type, four of length (big-endian), and the body. */
const MAGIC = Buffer.from('logos-agent-backup/1\n')
/** A file starts with its description as JSON, and its data records follow. */
const RECORD = { file: 1, data: 2 }
const HEAD_BYTES = 5
const MAX_RECORD_BYTES = 1024 * 1024

const fileSchema = z.object({
  path: z
    .string()
    .refine((path) => path.split('/').every((part) => !['', '.', '..'].includes(part) && !part.includes('\0'))),
  mode: z.int().transform((mode) => mode & 0o700),
})

/** `path` is relative, with `/` between its parts. */
export type ArchivedFile = z.output<typeof fileSchema>

type Record = { type: number; body: Buffer }

export async function* pack(files: AsyncIterable<ArchivedFile & { content: Blocks }>): AsyncGenerator<Uint8Array> {
  yield MAGIC
  for await (const { path, mode, content } of files) {
    yield* record(RECORD.file, Buffer.from(JSON.stringify({ path, mode })))
    for await (const block of content) {
      for (let offset = 0; offset < block.length; offset += MAX_RECORD_BYTES) {
        yield* record(RECORD.data, block.subarray(offset, offset + MAX_RECORD_BYTES))
      }
    }
  }
}

/** Calls `save` for each file in turn, which must read all of its content. No path leads out of the archive's root. */
export async function unpack(
  archive: Batches,
  save: (file: ArchivedFile, content: Batches) => Promise<unknown>,
): Promise<void> {
  const records = readRecords(archive)
  try {
    let next = await records.next()
    async function* content(): Batches {
      for (next = await records.next(); !next.done && next.value.type === RECORD.data; next = await records.next()) {
        yield [next.value.body]
      }
    }
    while (!next.done) await save(describedBy(next.value), content())
  } finally {
    await records.return()
  }
}

function record(type: number, body: Uint8Array): Uint8Array[] {
  const head = Buffer.alloc(HEAD_BYTES, type)
  head.writeUInt32BE(body.length, 1)
  return [head, body]
}

async function* readRecords(archive: Batches): AsyncGenerator<Record, void> {
  let rest = Buffer.alloc(0)
  let begun = false
  for await (const batch of archive) {
    rest = Buffer.concat([rest, ...batch])
    if (!begun) {
      if (rest.length < MAGIC.length) continue
      if (!rest.subarray(0, MAGIC.length).equals(MAGIC)) throw unreadable()
      rest = rest.subarray(MAGIC.length)
      begun = true
    }
    while (rest.length >= HEAD_BYTES) {
      const end = HEAD_BYTES + rest.readUInt32BE(1)
      if (end > HEAD_BYTES + MAX_RECORD_BYTES) throw unreadable()
      if (end > rest.length) break
      yield { type: rest.readUInt8(0), body: rest.subarray(HEAD_BYTES, end) }
      rest = rest.subarray(end)
    }
  }
  if (!begun || rest.length > 0) throw unreadable()
}

function describedBy({ type, body }: Record): ArchivedFile {
  if (type !== RECORD.file) throw unreadable()
  try {
    return fileSchema.parse(JSON.parse(body.toString()))
  } catch {
    throw unreadable()
  }
}

export function unreadable(): AgentError {
  return new AgentError('unsupported', 'The file is no backup of an agent, or one by a newer release of logos-agent.')
}
