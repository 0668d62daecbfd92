// A home as it was at one moment, and the ways in which it comes back.
import { join } from 'node:path'
import { forgetMarker } from '../../src/base/store/copy-marker.ts'
import { homeFiles } from '../../src/base/store/home.ts'
import { Restorations } from '../../src/base/store/restored.ts'
import { Store } from '../../src/base/store/store.ts'
import { loadDatabase, saveDatabase } from './databases.ts'
import { type Entries, readFolder, writeFolder } from './folders.ts'
import { settingsOf } from './homes.ts'
import type { Machine } from './machine.ts'
import type { World } from './world.ts'

export type Image = { atMs: number; files: Entries; database: Buffer }

/**
 * - `backup`: what `agent restore` makes of a backup. The archive itself has tests of its own, and is left out.
 * - `phrase`: a new home from the 24 words, with the first settings typed again.
 * - `copy`: every file is put back, as by `cp`.
 */
export type Way = 'backup' | 'phrase' | 'copy'

const IN_A_BACKUP = /^(home\.json|recovery-phrase|agent\.db|vault|files|skills)(\/|$)/

/** The machine must have no commit open. */
export function imageOf({ timeline }: World, { home }: Machine): Image {
  return { atMs: timeline.now(), files: readFolder(home), database: saveDatabase(homeFiles(home).database) }
}

/** Gives a machine that is off a new home. Returns as much of the image as that home has. */
export function putBack(world: World, machine: Machine, image: Image, way: Way): Image {
  const count = world.formerHomes.push(machine.home)
  machine.home = join(world.dir, `${machine.name}-${count}`)
  if (way === 'phrase') {
    const phrase = image.files.find(({ path }) => path === 'recovery-phrase').content.toString()
    machine.firstStart = { phrase, typedSettings: settingsOf(machine, world.owner) }
    return { atMs: -Infinity, files: [], database: Buffer.alloc(0) }
  }
  const { database } = homeFiles(machine.home)
  const files = image.files.filter(({ path }) => way !== 'backup' || IN_A_BACKUP.test(path))
  writeFolder(machine.home, files)
  loadDatabase(database, image.database)
  if (way === 'backup') {
    const store = new Store(database, world.timeline)
    new Restorations(store, { ...world.timeline, now: () => world.timeline.now() + machine.skewMs }).note('backup')
    forgetMarker(store)
    store.close()
  }
  return { ...image, files }
}
