// Takes the place of the SQLite package in the bundle. Opening files and preparing statements would be a quarter of a run,
// so each database stays open in memory. A commit becomes a savepoint, and all of a run is undone before the next.
import { writeFileSync } from 'node:fs'
import Sqlite from 'better-sqlite3-multiple-ciphers'

const AS_SAVEPOINT = { 'BEGIN EXCLUSIVE': 'SAVEPOINT batch', BEGIN: 'SAVEPOINT batch', COMMIT: 'RELEASE batch' }
const rewrite = (sql: string) => sql.replace(/^BEGIN( EXCLUSIVE)?$|\bCOMMIT$/, (verb) => AS_SAVEPOINT[verb])

const sets = new Map<string, Map<string, Connection>>()
let current: Map<string, Connection>

/** Switches to the named set of databases, as they were when it was frozen. */
export function useDatabases(name: string) {
  current = sets.get(name) ?? new Map()
  sets.set(name, current)
  for (const [path, { sqlite, isFrozen }] of current) {
    if (isFrozen) sqlite.exec('ROLLBACK TO frozen')
    else current.delete(path) && sqlite.close()
  }
}

export function freezeDatabases() {
  for (const connection of current.values()) {
    connection.sqlite.exec('SAVEPOINT frozen')
    connection.isFrozen = true
  }
}

/** The bytes of a database, with the writes of any open commit. */
export function saveDatabase(path: string): Buffer {
  return current.get(path).sqlite.serialize()
}

export function loadDatabase(path: string, bytes: Buffer) {
  current.set(path, new Connection(bytes))
}

class Connection {
  isFrozen = false
  readonly sqlite: Sqlite.Database
  readonly #statements = new Map()

  constructor(bytes?: Buffer) {
    this.sqlite = new Sqlite(bytes ?? ':memory:')
  }

  prepare(sql: string) {
    if (!this.#statements.has(sql)) this.#statements.set(sql, this.sqlite.prepare(rewrite(sql)))
    return this.#statements.get(sql)
  }

  exec = (sql: string) => this.sqlite.exec(rewrite(sql))
  transaction = (work) => this.sqlite.transaction(work)
  pragma = (text: string, options) => (text.startsWith('user_version') ? this.sqlite.pragma(text, options) : 'ok')

  /** What is not committed is lost. */
  close() {
    try {
      this.sqlite.exec('ROLLBACK TO batch; RELEASE batch')
    } catch (error) {
      if (!error.message.startsWith('no such savepoint')) throw error
    }
  }
}

export default function Database(path: string) {
  if (!current.has(path)) {
    current.set(path, new Connection())
    writeFileSync(path, 'SQLite format 3\0')
  }
  // A process that was killed before it had a core could close nothing, and its commit ends with it.
  current.get(path).close()
  return current.get(path)
}
