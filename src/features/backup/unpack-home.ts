// Release 0.1.0 encrypted only the phrase of a home with a passphrase. So the rest of such a home is in the clear inside
// its backups, and must not reach the disk before it is encrypted.
import { existsSync } from 'node:fs'
import { mkdir } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { isPhraseFileLocked } from '../../base/identity/phrase-file.ts'
import { type Batches, collect, writeBatches } from '../../base/store/blocks.ts'
import { startsInTheClear } from '../../base/store/encryption.ts'
import { type HomeRecord, homeFiles, parseHomeRecord } from '../../base/store/home.ts'
import type { MemoryFolder } from '../../base/store/memory-folder.ts'
import { type Origin, unpack } from './archive.ts'

export interface Unpacked {
  origin: Partial<Origin>
  /** It is not written, because its URLs may hold passwords. */
  record?: HomeRecord
  /** The path of the database: in the draft, or in memory if it has yet to be encrypted. */
  database: string
}

/** Writes the files of a backup into the folder `draft`. */
export async function unpackHome(archive: Batches, draft: string, memory: MemoryFolder): Promise<Unpacked> {
  const files = homeFiles(draft)
  let record: HomeRecord | undefined
  let database = files.database
  const origin = await unpack(archive, async (file, content) => {
    const path = join(draft, file.path)
    const mode = file.mode | 0o400
    if (path === files.record) {
      record = parseHomeRecord((await collect(content)).toString(), `${file.path} in the backup`)
    } else if (path === files.database) {
      const { start, whole } = await peek(content)
      // Every backup has the phrase before the database.
      const hasPassphrase = existsSync(files.phrase) && (await isPhraseFileLocked(files.phrase))
      if (hasPassphrase && startsInTheClear(start)) database = memory.lend(file.path)
      await writeBatches(database, whole, mode)
    } else {
      await mkdir(dirname(path), { recursive: true, mode: 0o700 })
      await writeBatches(path, content, mode)
    }
  })
  return { origin, record, database }
}

async function peek(content: Batches): Promise<{ start: Buffer; whole: Batches }> {
  const batches = content[Symbol.asyncIterator]()
  const first = await batches.next()
  const start = Buffer.concat(first.done ? [] : first.value)
  async function* whole(): Batches {
    yield [start]
    yield* { [Symbol.asyncIterator]: () => batches }
  }
  return { start, whole: whole() }
}
