// Homes can lie anywhere, and nothing lists them. So each folder that a sandbox shows is searched for them.
import { execFile } from 'node:child_process'
import { existsSync, readdirSync, statSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { MINUTE_MS, systemClock } from '../../../base/async/clock.ts'
import { searchPath } from '../../../base/programs.ts'
import { homeFiles } from '../../../base/store/home.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { ancestors } from '../../../core/gate/paths.ts'

const PHRASE_FILE = basename(homeFiles('').phrase)
const KEEP_SEARCH_MS = 10 * MINUTE_MS

const searches = new Map<string, { stamp: string; atMs: number; homes: Promise<string[]> }>()

/** The home in which a real path lies, if any. A home has its phrase before it has anything else worth hiding. */
export function homeAround(path: string): string | undefined {
  return ancestors(path).find((folder) => existsSync(homeFiles(folder).phrase))
}

/** The homes in these folders, at any depth. */
export async function homesIn(folders: readonly string[]): Promise<string[]> {
  return (await findUnder(folders, ['-name', PHRASE_FILE])).map(dirname)
}

/**
 * Like `homesIn`, for installed software, which is too large to search at every call. An answer is used again until
 * the folder's top two levels change, and for ten minutes at most.
 */
export function homesInSoftware(folder: string): Promise<string[]> {
  const subfolders = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isDirectory())
  const changedMs = (name: string): unknown => statSync(join(folder, name), { throwIfNoEntry: false })?.ctimeMs
  const stamp = ['.', ...subfolders.map(({ name }) => name)].map(changedMs).join()
  const atMs = systemClock.elapsedMs()
  const last = searches.get(folder)
  if (last?.stamp === stamp && atMs - last.atMs < KEEP_SEARCH_MS) return last.homes
  const homes = homesIn([folder])
  homes.catch(() => searches.delete(folder))
  searches.set(folder, { stamp, atMs, homes })
  return homes
}

/** What `find` selects with `test` under absolute paths. It follows no link. */
export async function findUnder(paths: readonly string[], test: readonly string[]): Promise<string[]> {
  if (paths.length === 0) return []
  const args = [...paths, '-path', '/proc', '-prune', '-o', ...test, '-print0']
  return new Promise((resolve, reject) => {
    execFile('find', args, { env: { PATH: searchPath() }, maxBuffer: Number.POSITIVE_INFINITY }, (cause, found) => {
      // It exits with 1 after passing a folder that this user cannot read, which no skill can read either.
      if (!cause || cause.code === 1) resolve(found.split('\0').slice(0, -1))
      else reject(new AgentError('unavailable', `The sandbox needs the program find, which failed.`, { cause }))
    })
  })
}
