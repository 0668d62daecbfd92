import { existsSync, statSync } from 'node:fs'
import { chmod, mkdir } from 'node:fs/promises'
import { isDeepStrictEqual } from 'node:util'
import { type Clock, systemClock } from '../base/async/clock.ts'
import { homeKey } from '../base/identity/home-keys.ts'
import { Identity, newPhrase } from '../base/identity/identity.ts'
import { assertDecoded, isPhraseFileLocked, readPhraseFile, writePhraseFile } from '../base/identity/phrase-file.ts'
import { mergeConnection, readableConnection } from '../base/store/connection.ts'
import { keepReplacingMarker, replaceMarker, wasCopied } from '../base/store/copy-marker.ts'
import { damagedDatabase, whileHolding } from '../base/store/database.ts'
import {
  type Connection,
  type HomeRecord,
  homeFiles,
  type NetworkName,
  type Role,
  readHomeRecord,
  writeHomeRecord,
} from '../base/store/home.ts'
import { MemoryFolder } from '../base/store/memory-folder.ts'
import { Restorations } from '../base/store/restored.ts'
import { storedAddress } from '../base/store/rows.ts'
import { AgentError } from '../base/values/errors.ts'
import type { Log } from '../base/values/log.ts'
import { type Core, createCore } from '../core/gate/core.ts'
import { openStore } from '../features/keepers/returned-database.ts'
import { assertHidable } from '../features/plugins/sandbox/home-search.ts'
import { openLogFile } from './log-file.ts'
import { convertFiles } from './protection.ts'

const STICKY = 0o1000

export interface HomeOptions {
  home: string
  role: Role
  /** A new home is `local` by default. An existing home refuses another network than its own. */
  network?: NetworkName
  /** Added to what the home remembers. An empty text forgets a field. */
  connection?: Connection
  /** For a new home, in place of a fresh phrase. An existing home refuses another phrase than its own. */
  phrase?: string
  /** Opens a home that has this passphrase, and encrypts one that has none. */
  passphrase?: string
  clock?: Clock
  /** By default, `agent.log` in the home. */
  log?: Log
}

export interface OpenHome {
  core: Core
  record: HomeRecord
  created: boolean
}

/** Opens a home, creating it if it is new, and holds it against other processes until the core stops. */
export async function openHome(options: HomeOptions): Promise<OpenHome> {
  const { home, clock = systemClock } = options
  const files = homeFiles(home)
  const known = await readHomeRecord(home)
  if (known) assertUsable(known, options)
  await assertHidable(home)
  await mkdir(home, { recursive: true, mode: 0o700 })
  if (statSync(home).mode & STICKY) {
    throw new AgentError('invalid_argument', `${home} is shared by all users. Give --home a folder of its own.`)
  }
  await chmod(home, 0o700)
  const identity = await loadIdentity(options, known)
  const isLocked = await isPhraseFileLocked(files.phrase)
  if (options.passphrase && !isLocked) assertDecoded(options.passphrase)
  const hasPassphrase = isLocked || Boolean(options.passphrase)
  const memory = hasPassphrase ? new MemoryFolder(home) : undefined
  // An agent cannot run without that folder, and is refused before anything is encrypted.
  if (options.role === 'agent') memory?.make()
  const store = openStore(home, clock, { key: homeKey(identity, 'database'), isOn: hasPassphrase })
  try {
    const restorations = new Restorations(store, clock)
    const owned = store.cell('address', storedAddress)
    if (known && owned.get() === undefined) throw damagedDatabase(files.database, 'it has lost its content')
    if (owned.get() === undefined) {
      owned.set(identity.address)
      // Keys from a given phrase may have been used before.
      if (options.phrase !== undefined) restorations.note('phrase')
    }
    if (owned.get() !== identity.address) throw mismatch(files.database, files.phrase)
    if (wasCopied(home, store)) restorations.note('copy')
    const network = known?.network ?? options.network ?? 'local'
    const connection = mergeConnection(store, network, known?.connection, options.connection)
    await replaceMarker(home, store)

    memory?.remove()
    await convertFiles(home, identity, hasPassphrase)
    const record: HomeRecord = { role: options.role, network, address: identity.address, connection }
    const written = hasPassphrase ? { ...record, connection: readableConnection(connection) } : record
    if (!isDeepStrictEqual(written, known)) await writeHomeRecord(home, written)
    // The phrase comes last, so a home that asks for its passphrase has nothing left in the clear.
    if (options.passphrase && !(await isPhraseFileLocked(files.phrase))) {
      await writePhraseFile(files.phrase, identity.phrase(), options.passphrase)
    }

    const logKey = hasPassphrase ? homeKey(identity, 'log') : undefined
    const { log, close } = options.log ? { log: options.log, close: () => {} } : openLogFile(files.log, logKey)
    const core = createCore({ home, network, identity, clock, log, store, memory })
    core.background.onStop(close)
    core.background.onStop(() => memory?.remove())
    keepReplacingMarker(home, store, core.background)
    return { core, record, created: known === undefined }
  } catch (error) {
    store.abandon()
    throw error
  }
}

function assertUsable(known: HomeRecord, { home, role, network }: HomeOptions): void {
  if (known.role !== role) {
    throw new AgentError(
      'conflict',
      `${home} is an ${known.role}'s home. An ${role} needs its own: pass another --home.`,
    )
  }
  if (network && network !== known.network) {
    const advice = `Use another --home for the ${network} network.`
    throw new AgentError('conflict', `${home} belongs to the ${known.network} network. ${advice}`)
  }
  const { database, phrase } = homeFiles(home)
  if (!statSync(database, { throwIfNoEntry: false })?.size) throw damagedDatabase(database, 'it is missing or empty')
  if (!existsSync(phrase)) {
    throw new AgentError('damaged', `${phrase} is missing. Write the 24 words back into it, or restore a backup.`)
  }
}

async function loadIdentity({ home, phrase, passphrase }: HomeOptions, known?: HomeRecord): Promise<Identity> {
  const { phrase: path, record, database } = homeFiles(home)
  const wanted = phrase === undefined ? undefined : new Identity(phrase)
  if (!existsSync(path)) {
    const identity = wanted ?? new Identity(newPhrase())
    // Two processes must not each create an identity.
    const isFirst = await whileHolding(database, async () => {
      if (existsSync(path)) return false
      await writePhraseFile(path, identity.phrase(), passphrase)
      return true
    })
    if (isFirst) return identity
  }
  const identity = new Identity(await readPhraseFile(path, passphrase))
  if (known && known.address !== identity.address) throw mismatch(record, path)
  if (wanted && wanted.address !== identity.address) {
    throw new AgentError('conflict', `${home} holds another identity already. Pass a new --home for this phrase.`)
  }
  return identity
}

function mismatch(file: string, phrase: string): AgentError {
  return new AgentError('damaged', `${file} belongs to another identity than ${phrase}. Restore a backup.`)
}
