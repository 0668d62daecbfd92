import { existsSync, readdirSync, renameSync } from 'node:fs'
import { chmod, copyFile, mkdir, mkdtemp, readdir, rm } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { systemClock } from '../../base/async/clock.ts'
import { encryptionOf } from '../../base/identity/home-keys.ts'
import { readBlocks } from '../../base/store/blocks.ts'
import { mergeConnection, readableConnection } from '../../base/store/connection.ts'
import { forgetMarker } from '../../base/store/copy-marker.ts'
import type { Encryption } from '../../base/store/encryption.ts'
import { syncFileSystem, syncPath } from '../../base/store/files.ts'
import { type HomeRecord, homeFiles, readHomeRecord, writeHomeRecord } from '../../base/store/home.ts'
import { MemoryFolder } from '../../base/store/memory-folder.ts'
import { type Restoration, Restorations } from '../../base/store/restored.ts'
import { Store } from '../../base/store/store.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import { settingCell } from '../../core/gate/settings.ts'
import type { Progress } from '../../core/gate/skill.ts'
import { assertHidable } from '../plugins/sandbox/home-search.ts'
import { unseal } from '../vault/age.ts'
import { explained, sizeOfFile } from '../vault/local-files.ts'
import { unreadable } from './archived-file.ts'
import { type MovedPath, relocate } from './relocate.ts'
import { type Unpacked, unpackHome } from './unpack-home.ts'

const DRAFT_PREFIX = '.restoring-'

export type Restored = Pick<HomeRecord, 'address' | 'network' | 'role'> & { moved: MovedPath[]; authority: JsonObject }

/** The settings that say who commands the agent and what it may spend. A backup cannot know if they changed later. */
const AUTHORITY_SETTINGS = ['owner', 'approvers', 'per_tx_limit', 'per_period_limit', 'asset_limits']

type HomePassphrase = (draft: string) => Promise<string | undefined>

export interface RestoreOptions {
  home: string
  path: string
  passphrase: string
  /** Gives the passphrase of the home that is unpacked in `draft`. By default, it is the backup's. */
  homePassphrase?: HomePassphrase
  onProgress?: (progress: Progress) => void
}

export async function restoreBackup(options: RestoreOptions): Promise<Restored> {
  const { home, path, passphrase, homePassphrase = async () => passphrase, onProgress } = options
  await sizeOfFile(path)
  const sealed = readBlocks(path, { onProgress: (done, total) => onProgress?.({ stage: 'restoring', done, total }) })
  return restoreHome({ home, from: 'backup', homePassphrase }, async (draft, memory) => {
    try {
      return await unpackHome(unseal(sealed, [{ passphrase: passphrase.normalize() }]), draft, memory)
    } catch (error) {
      if (hasCode(error, 'locked')) throw new AgentError('locked', `The passphrase does not open ${path}.`)
      if (!hasCode(error, 'damaged')) throw error
      throw new AgentError('damaged', `${path} is cut short, altered, or no backup. Nothing was restored.`)
    }
  })
}

/**
 * Lets `fill` make a home in a draft folder, marks it as restored, and only then moves it into the empty `home`.
 * For a home that was made elsewhere, `fill` returns its origin, and what it kept out of the draft.
 */
export function restoreHome(
  { home, from, homePassphrase }: { home: string; from: Restoration['from']; homePassphrase?: HomePassphrase },
  fill: (draft: string, memory: MemoryFolder) => Promise<Unpacked | undefined>,
): Promise<Restored> {
  return explained(`restore into ${home}`, async () => {
    assertEmpty(home)
    await assertHidable(home)
    await mkdir(home, { recursive: true, mode: 0o700 })
    await chmod(home, 0o700)
    for (const leftover of (await readdir(home)).filter(isDraft)) await rm(join(home, leftover), { recursive: true })
    // Inside the home, which may be a volume of its own.
    const draft = await mkdtemp(join(home, DRAFT_PREFIX))
    const memory = new MemoryFolder(draft)
    try {
      const unpacked = await fill(draft, memory)
      const files = homeFiles(draft)
      const record = unpacked?.record ?? (await readHomeRecord(draft))
      const database = unpacked?.database ?? files.database
      if (!record || !existsSync(files.phrase) || !existsSync(database)) throw unreadable()
      const encryption = await unlock(draft, homePassphrase)
      const store = new Store(database, systemClock, encryption)
      let moved: MovedPath[] = []
      const authority: Record<string, Json | undefined> = {}
      try {
        if (unpacked) {
          const remembered = mergeConnection(store, record.network, record.connection)
          const relocated = relocate({ home, connection: remembered, store }, unpacked.origin)
          const connection = encryption.isOn ? readableConnection(relocated.connection) : relocated.connection
          await writeHomeRecord(draft, { ...record, connection })
          moved = relocated.moved
        }
        for (const key of AUTHORITY_SETTINGS) authority[key] = settingCell(store, key).get()
        new Restorations(store, systemClock).note(from)
        forgetMarker(store)
        await store.durable()
      } finally {
        store.close()
      }
      if (database !== files.database) await copyFile(database, files.database)
      await syncFileSystem(draft)
      assertEmpty(home)
      // The record goes first and the database last, so a home that a kill leaves half moved refuses to start.
      const [first, last] = [basename(files.record), basename(files.database)]
      for (const name of [first, ...readdirSync(draft).filter((other) => other !== first && other !== last), last]) {
        renameSync(join(draft, name), join(home, name))
      }
      await syncPath(home)
      return { address: record.address, network: record.network, role: record.role, moved, authority }
    } finally {
      await rm(draft, { recursive: true, force: true })
      memory.remove()
    }
  })
}

async function unlock(draft: string, homePassphrase?: HomePassphrase): Promise<Encryption> {
  try {
    return await encryptionOf(draft, await homePassphrase?.(draft))
  } catch (error) {
    if (!hasCode(error, 'locked')) throw error
    const advice = 'Give the one that it had when the backup was made, in AGENT_PASSPHRASE. Nothing was restored.'
    throw new AgentError('locked', `The home in this backup has a passphrase of its own. ${advice}`)
  }
}

export function assertEmpty(home: string): void {
  if (!existsSync(home) || readdirSync(home).every((name) => isDraft(name) || name === 'lost+found')) return
  throw new AgentError('conflict', `${home} is not empty, and a restore overwrites nothing. Pass a new --home.`)
}

function isDraft(name: string): boolean {
  return name.startsWith(DRAFT_PREFIX)
}
