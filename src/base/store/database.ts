import { closeSync, openSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import Database from 'better-sqlite3-multiple-ciphers'
import { AgentError, hasCode, messageOf } from '../values/errors.ts'
import { convert, type Encryption, isEncrypted, useKey } from './encryption.ts'
import { restoreAdvice } from './last-backup.ts'
import { takeSeal } from './seal.ts'

/** The version of everything in a home. Raise it with any migration that follows a release. */
export const FORMAT = 2

const IN_MEMORY = ':memory:'

/** The latest connection of this process to each database file, by its device and inode. */
const connections = new Map<string, Database.Database>()

/** Opens a home's database and holds it against other processes until it is closed. */
export function openDatabase(path: string, encryption?: Encryption): Database.Database {
  const { database, wasEncrypted } = connect(path, encryption)
  try {
    database.pragma('locking_mode = EXCLUSIVE')
    const format = database.pragma('user_version', { simple: true }) as number
    if (format > FORMAT) {
      throw new AgentError(
        'unsupported',
        `${path} has format ${format}, and this release reads up to format ${FORMAT}. Upgrade logos-agent.`,
      )
    }
    const integrity = takeSeal(path) ? 'ok' : String(database.pragma('quick_check(1)', { simple: true }))
    if (integrity !== 'ok') throw damagedDatabase(path, integrity.replaceAll('\n', ' '))
    database.pragma('journal_mode = WAL')
    database.pragma('synchronous = FULL')
    // Spent message keys and removed files must not stay behind in free pages.
    database.pragma('secure_delete = ON')
    database.pragma('temp_store = MEMORY')
    database.exec('BEGIN EXCLUSIVE')
    if (format < FORMAT) database.pragma(`user_version = ${FORMAT}`)
    database.exec(`
      CREATE TABLE IF NOT EXISTS migrations (component TEXT PRIMARY KEY, applied INTEGER NOT NULL) STRICT;
      CREATE TABLE IF NOT EXISTS cells (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
      COMMIT`)
    if (!encryption || encryption.isOn === wasEncrypted) return database
    convert(database, encryption)
  } catch (error) {
    database.close()
    throw explain(error, path)
  }
  database.close()
  return openDatabase(path, encryption)
}

/** Keeps other processes out of a new home during `work`, without writing to its database. */
export async function whileHolding<T>(path: string, work: () => Promise<T>): Promise<T> {
  const { database } = connect(path)
  try {
    database.exec('BEGIN EXCLUSIVE')
    return await work()
  } catch (error) {
    throw explain(error, path)
  } finally {
    database.close()
  }
}

function connect(path: string, encryption?: Encryption): { database: Database.Database; wasEncrypted: boolean } {
  if (path === IN_MEMORY) return { database: new Database(path), wasEncrypted: false }
  createPrivately(path)
  for (const [file, { open }] of connections) if (!open) connections.delete(file)
  const { dev, ino } = statSync(path, { bigint: true })
  if (connections.has(`${dev} ${ino}`)) throw heldByAnother(path)
  const wasEncrypted = encryption !== undefined && isEncrypted(path)
  const database = openFile(path)
  connections.set(`${dev} ${ino}`, database)
  if (wasEncrypted) useKey(database, encryption.key)
  return { database, wasEncrypted }
}

/** The first database of a process loads SQLite's binary, which an install can have skipped or built for another Node. */
function openFile(path: string): Database.Database {
  try {
    return new Database(path, { timeout: 0 })
  } catch (cause) {
    if (!/^ERR_DLOPEN/.test(codeOf(cause)) && !messageOf(cause).includes('bindings file')) throw cause
    const message =
      `SQLite is not built for this Node (${process.version}). Where logos-agent is installed, run ` +
      '`npm rebuild better-sqlite3-multiple-ciphers`, and allow that package to run its install script.'
    throw new AgentError('unavailable', message, { cause })
  }
}

/** Only a new file is touched: closing a descriptor of an open database would drop this process's lock on it. */
function createPrivately(path: string): void {
  try {
    closeSync(openSync(path, 'wx', 0o600))
  } catch (error) {
    if (!hasCode(error, 'EEXIST')) throw error
  }
}

export function damagedDatabase(path: string, cause: string): AgentError {
  const advice = restoreAdvice(dirname(path))
  return new AgentError('damaged', `The database ${path} is damaged (${cause}) and was left as it is. ${advice}`)
}

/** Whether SQLite has met a page that makes no sense. */
export function isDamage(error: unknown): boolean {
  return /^SQLITE_(CORRUPT|NOTADB)/.test(codeOf(error))
}

export function unwritableDatabase(path: string, cause: unknown): AgentError {
  const problem = `The database ${path} could not be written (${messageOf(cause)})`
  const advice = 'Nothing that was answered is lost. Make room on the disk, or mend it, then start the agent again.'
  return new AgentError('unavailable', `${problem}. ${advice}`, { cause })
}

export function codeOf(error: unknown): string {
  return error instanceof Error && 'code' in error ? String(error.code) : ''
}

function heldByAnother(path: string): AgentError {
  return new AgentError('conflict', `Another process holds ${path}. Stop it with \`agent down\`, or use another home.`)
}

function explain(error: unknown, path: string): unknown {
  if (hasCode(error, 'SQLITE_BUSY')) return heldByAnother(path)
  if (isDamage(error)) return damagedDatabase(path, messageOf(error))
  return /^SQLITE_(FULL|IOERR)/.test(codeOf(error)) ? unwritableDatabase(path, error) : error
}
