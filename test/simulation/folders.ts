import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join, relative } from 'node:path'

/** A folder's files, and its folders, which have no `content`. */
export type Entries = { path: string; content?: Buffer }[]

export function readFolder(dir: string): Entries {
  return readdirSync(dir, { recursive: true, withFileTypes: true }).map((entry) => {
    const path = join(entry.parentPath, entry.name)
    return { path: relative(dir, path), content: entry.isFile() ? readFileSync(path) : undefined }
  })
}

/** Replaces all that `dir` holds. */
export function writeFolder(dir: string, entries: Entries) {
  rmSync(dir, { recursive: true, force: true })
  mkdirSync(dir)
  for (const { path, content } of entries) {
    if (content) writeFileSync(join(dir, path), content, { mode: 0o600 })
    else mkdirSync(join(dir, path), { mode: 0o700 })
  }
}
