// Reads the backups that release 0.1.0 wrote. After a first line come records: one byte of type, four of length
// (big-endian), and the body. A file starts with a record that describes it as JSON, and its data records follow.
import type { Batches } from '../../base/store/blocks.ts'
import { type ArchivedFile, archivedFileSchema, type SaveFile, unreadable } from './archived-file.ts'

export const FORMAT_1_LINE = Buffer.from('logos-agent-backup/1\n')

const RECORD = { file: 1, data: 2 }
const HEAD_BYTES = 5
const MAX_RECORD_BYTES = 1024 * 1024

type Record = { type: number; body: Buffer }

/** `afterFirstLine` is the rest of the backup, decrypted. */
export async function unpackFormat1(afterFirstLine: Batches, save: SaveFile): Promise<void> {
  const records = readRecords(afterFirstLine)
  let next = await records.next()
  async function* content(): Batches {
    for (next = await records.next(); !next.done && next.value.type === RECORD.data; next = await records.next()) {
      yield [next.value.body]
    }
  }
  while (!next.done) await save(describedBy(next.value), content())
}

async function* readRecords(batches: Batches): AsyncGenerator<Record, void> {
  let rest = Buffer.alloc(0)
  for await (const batch of batches) {
    rest = Buffer.concat([rest, ...batch])
    while (rest.length >= HEAD_BYTES) {
      const end = HEAD_BYTES + rest.readUInt32BE(1)
      if (end > HEAD_BYTES + MAX_RECORD_BYTES) throw unreadable()
      if (end > rest.length) break
      yield { type: rest.readUInt8(0), body: rest.subarray(HEAD_BYTES, end) }
      rest = rest.subarray(end)
    }
  }
  if (rest.length > 0) throw unreadable()
}

function describedBy({ type, body }: Record): ArchivedFile {
  if (type !== RECORD.file) throw unreadable()
  try {
    return archivedFileSchema.parse(JSON.parse(body.toString()))
  } catch {
    throw unreadable()
  }
}
