// Tells a home that has stayed in place from one that was put back by copying. The database names an empty file, with
// its inode and its change time, which no tool can copy. Each start, each clean stop and each minute with a write
// replaces that file, so an earlier database names one that is gone, or that the copying has made anew.
import { randomUUID } from 'node:crypto'
import { readdirSync, statSync } from 'node:fs'
import { rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import type { Background } from '../async/background.ts'
import { MINUTE_MS } from '../async/clock.ts'
import { Lock } from '../async/concurrency.ts'
import { syncPath } from './files.ts'
import type { Cell, Store } from './store.ts'

const PREFIX = '.marker-'

const markerSchema = z.object({ name: z.string(), fingerprint: z.string() })

/** What a database names while it has no marker of its own. No such file is ever made, so it always fits. */
const NO_MARKER = { name: `${PREFIX}none`, fingerprint: 'missing' }

function markersIn(home: string): string[] {
  return readdirSync(home).filter((name) => name.startsWith(PREFIX))
}

function markerCell(store: Store): Cell<z.infer<typeof markerSchema>> {
  return store.cell('home.marker', markerSchema)
}

function fingerprintOf(path: string): string {
  const found = statSync(path, { bigint: true, throwIfNoEntry: false })
  return found ? `${found.ino} ${found.ctimeNs}` : 'missing'
}

/** A database of format 1 names no marker. If one lies beside it, it was copied over a home that had gone on. */
export function wasCopied(home: string, store: Store): boolean {
  const marker = markerCell(store).get()
  if (marker === undefined) return markersIn(home).length > 0
  return marker.fingerprint !== fingerprintOf(join(home, marker.name))
}

/** A marker is on the disk before the database names it, and until it names the next, so a kill never looks like a copy. */
export async function replaceMarker(home: string, store: Store): Promise<void> {
  if (markerCell(store).get() === undefined) forgetMarker(store)
  // This fails if the store has ended, and the home may then be another process's.
  await store.durable()
  const earlier = markersIn(home)
  const name = `${PREFIX}${randomUUID()}`
  const path = join(home, name)
  await writeFile(path, '', { mode: 0o600 })
  await Promise.all([syncPath(path), syncPath(home)])
  markerCell(store).set({ name, fingerprint: fingerprintOf(path) })
  await store.durable()
  for (const other of earlier) await rm(join(home, other), { force: true })
}

/**
 * Replaces the marker soon after each write, and at the stop. Without the first, a copy of a running home could be put
 * back unnoticed after a kill, by a tool that leaves unchanged files alone, as rsync does.
 */
export function keepReplacingMarker(home: string, store: Store, background: Background): void {
  const turns = new Lock()
  const replace = (): Promise<void> => turns.run(() => replaceMarker(home, store))
  const timer = background.timer('copy marker', replace)
  store.committing.on(() => {
    // The marker's own commit must not keep an idle agent writing.
    if (turns.free() > 0) timer.setWithin(MINUTE_MS)
  })
  background.onStop(replace)
}

/** For a home that is known to have moved: its next start takes it to be in place. */
export function forgetMarker(store: Store): void {
  markerCell(store).set(NO_MARKER)
}
