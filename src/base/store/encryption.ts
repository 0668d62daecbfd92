// An encrypted database has each page, in its WAL too, sealed with ChaCha20-Poly1305 by SQLite3 Multiple Ciphers.
import { closeSync, fsyncSync, openSync, readSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import Database from 'better-sqlite3-multiple-ciphers'

/** A database's key, and whether it should be encrypted. One that is found in the other state is converted. */
export type Encryption = { key: Buffer; isOn: boolean }

const CLEAR_HEADER = Buffer.from('SQLite format 3\0')

/** This process must not have the database open: closing any descriptor of a file drops the process's lock on it. */
export function isEncrypted(path: string): boolean {
  const start = Buffer.alloc(CLEAR_HEADER.length)
  return withDescriptor(path, (descriptor) => readSync(descriptor, start)) > 0 && !startsInTheClear(start)
}

/** Whether a file that starts with these bytes, however few, may be a database that is not encrypted. */
export function startsInTheClear(start: Uint8Array): boolean {
  return start.subarray(0, CLEAR_HEADER.length).every((byte, index) => byte === CLEAR_HEADER[index])
}

/** Where `convert` writes the new form of a database. */
export function draftPathOf(path: string): string {
  return `${path}.part`
}

/** Call before the first read. */
export function useKey(database: Database.Database, key: Buffer): void {
  database.pragma("cipher = 'chacha20'")
  database.pragma(`key = ${rawKey(key)}`)
}

/**
 * Replaces an open database with a copy that is encrypted if it was not, and the reverse. The caller then closes it.
 * After a kill, the file is as it was or wholly converted.
 */
export function convert(database: Database.Database, { key, isOn }: Encryption): void {
  const path = database.name
  const draftPath = draftPathOf(path)
  // SQLite would apply what is left in the WAL to the new file.
  database.pragma('wal_checkpoint(TRUNCATE)')
  withDescriptor(`${path}-wal`, fsyncSync)
  try {
    writeFileSync(draftPath, '', { mode: 0o600 })
    database.prepare('VACUUM INTO ?').run(draftPath)
    const draft = new Database(draftPath)
    try {
      if (isOn) draft.pragma("cipher = 'chacha20'")
      else useKey(draft, key)
      // A draft needs no journal, and no page of it may reach a temporary file.
      draft.pragma('journal_mode = MEMORY')
      draft.pragma('temp_store = MEMORY')
      draft.pragma(`rekey = ${isOn ? rawKey(key) : "''"}`)
    } finally {
      draft.close()
    }
    withDescriptor(draftPath, fsyncSync)
    renameSync(draftPath, path)
    withDescriptor(dirname(path), fsyncSync)
  } finally {
    rmSync(draftPath, { force: true })
  }
}

/** The key is random already, so the library's own slow derivation is skipped. */
function rawKey(key: Buffer): string {
  return `'raw:${key.toString('hex')}'`
}

function withDescriptor<T>(path: string, use: (descriptor: number) => T): T {
  const descriptor = openSync(path, 'r')
  try {
    return use(descriptor)
  } finally {
    closeSync(descriptor)
  }
}
