// A backup that has come back from a keeper waits beside the database, and takes its place when the home is next opened.
import { existsSync, renameSync } from 'node:fs'
import { copyFile, mkdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import type { Clock } from '../../base/async/clock.ts'
import { homeKey } from '../../base/identity/home-keys.ts'
import { type Batches, writeBatches } from '../../base/store/blocks.ts'
import { forgetMarker } from '../../base/store/copy-marker.ts'
import type { Encryption } from '../../base/store/encryption.ts'
import { replaceFile } from '../../base/store/files.ts'
import { homeFiles } from '../../base/store/home.ts'
import { Restorations, restoredCell } from '../../base/store/restored.ts'
import { jsonColumn } from '../../base/store/rows.ts'
import { type Cell, Store } from '../../base/store/store.ts'
import { jsonSchema } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'

const RETURNED_FILE = 'returned.db'

const cellRow = z.object({ name: z.string(), value: jsonColumn(jsonSchema) })

/** The id of the restore after which keepers are searched for, though the database names some. */
export function searchCell(store: Store): Cell<string> {
  return store.cell('keepers.search', z.string())
}

/** When the backup was made that this home has become, until the owner has been told. */
export function returnedCell(store: Store): Cell<number> {
  return store.cell('keepers.returned', z.number())
}

export function hasReturnedDatabase(home: string): boolean {
  return existsSync(join(home, RETURNED_FILE))
}

export function discardReturnedDatabase(home: string): Promise<void> {
  return rm(join(home, RETURNED_FILE), { force: true })
}

/** The backup of a home that had no passphrase is in the clear, so it is encrypted in the work folder first. */
export async function saveReturnedDatabase(core: Core, madeAtMs: number, content: Batches): Promise<void> {
  const folder = core.workFolder('returning')
  await rm(folder, { recursive: true, force: true })
  await mkdir(folder, { recursive: true, mode: 0o700 })
  try {
    const path = homeFiles(folder).database
    await writeBatches(path, content)
    const store = new Store(path, core.clock, { key: homeKey(core.identity, 'database'), isOn: core.hasPassphrase })
    returnedCell(store).set(madeAtMs)
    store.close()
    await replaceFile(join(core.home, RETURNED_FILE), (draft) => copyFile(path, draft))
  } finally {
    await rm(folder, { recursive: true, force: true })
  }
}

/** Opens a home's database, after putting a returned one in its place. A kill leaves the one or the other. */
export function openStore(home: string, clock: Clock, encryption: Encryption): Store {
  const { database } = homeFiles(home)
  const present = new Store(database, clock, encryption)
  if (!hasReturnedDatabase(home)) return present
  try {
    const returned = new Store(join(home, RETURNED_FILE), clock, encryption)
    try {
      carryOver(present, returned, clock)
    } finally {
      returned.close()
    }
  } finally {
    present.close()
  }
  renameSync(join(home, RETURNED_FILE), database)
  return new Store(database, clock, encryption)
}

/**
 * How this machine connects stays. So do the settings of a home that has been in use since a restore from the phrase,
 * for they are newer. At a first start they are left to that start, which applies them again.
 */
function carryOver(present: Store, returned: Store, clock: Clock): void {
  const { from, id } = restoredCell(present).get() ?? {}
  const settings = from === 'phrase' && searchCell(present).get() === id ? 'setting.*' : ''
  const sql = `SELECT * FROM cells WHERE name IN ('home.connection', 'channel.airtime') OR name GLOB ?`
  for (const { name, value } of present.rows(cellRow, sql, settings)) returned.cell(name, jsonSchema).set(value)
  const restorations = new Restorations(returned, clock)
  restorations.note('backup')
  searchCell(returned).set(restorations.latest()?.id)
  forgetMarker(returned)
}
