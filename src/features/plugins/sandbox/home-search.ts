// Homes can lie anywhere, and nothing lists them. So each folder that a sandbox shows is searched for them.
import { execFile } from 'node:child_process'
import { existsSync, opendirSync, readdirSync, realpathSync, statSync } from 'node:fs'
import { basename, dirname, join, relative, sep } from 'node:path'
import { MINUTE_MS, systemClock } from '../../../base/async/clock.ts'
import { searchPath } from '../../../base/programs.ts'
import { homeFiles } from '../../../base/store/home.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { ancestors, contains, followLinks, isSecretOfHome } from '../../../core/gate/paths.ts'
import { sandboxShowing } from './running.ts'
import { systemSoftware } from './software.ts'

const PHRASE_FILE = basename(homeFiles('').phrase)
const KEEP_SEARCH_MS = 10 * MINUTE_MS

/** The system's software is too large to search whole, so a home may lie at most this many levels deep in it. */
const SYSTEM_LEVELS = 2

/** The test by which `find` selects a folder that not everyone may list and enter. */
const RESTRICTED_FOLDER = ['-type', 'd', '!', '-perm', '-555']

const searches = new Map<string, { stamp: string; atMs: number; homes: Promise<string[]> }>()

/** The home in which a real path lies, if any. A home has its phrase before it has anything else worth hiding. */
export function homeAround(path: string): string | undefined {
  return ancestors(path).find((folder) => isSecretOfHome(folder) || existsSync(homeFiles(folder).phrase))
}

/**
 * Refuses a place where the skills of another agent could read a home: one that the search would miss, or, for a new
 * home, one that a running skill is shown.
 */
export async function assertHidable(home: string): Promise<void> {
  const real = await followLinks(home)
  const folder = systemFolders().find((system) => contains(system, real))
  if (folder !== undefined && relative(folder, real).split(sep).length > SYSTEM_LEVELS) {
    const problem = `${home} lies deep in ${folder}, which every third-party skill can read, and cannot be hidden there`
    throw new AgentError('invalid_argument', `${problem}. Move it, for example to /var/lib, and pass that with --home.`)
  }
  const sandbox = existsSync(homeFiles(real).phrase) ? undefined : sandboxShowing(real)
  if (sandbox) {
    const problem = `${home} lies in ${sandbox.folder}, which a running skill or MCP server (process ${sandbox.pid}) can read`
    throw new AgentError('conflict', `${problem}. Choose another place, or stop its agent while you make this home.`)
  }
}

function systemFolders(): string[] {
  return systemSoftware()
    .filter(existsSync)
    .map((folder) => realpathSync.native(folder))
}

/**
 * What must be hidden in these folders: each home, each secret that a home keeps outside itself, and each folder that
 * cannot be searched, since whoever knows a name in it may still reach that.
 */
export async function homesIn(folders: readonly string[], { levels }: { levels?: number } = {}): Promise<string[]> {
  const depth = levels === undefined ? undefined : levels + 1
  const { found, isWhole } = await find(folders, ['(', '-name', PHRASE_FILE, '-o', '-name', 'logos-agent*', ')'], depth)
  const homes = found.filter((path) => basename(path) === PHRASE_FILE).map(dirname)
  const unsearched = isWhole ? [] : (await find(folders, RESTRICTED_FOLDER, levels)).found.filter(cannotBeSearched)
  return [...homes, ...found.filter(isSecretOfHome), ...unsearched]
}

function cannotBeSearched(folder: string): boolean {
  try {
    // With the dot, this needs both the right to enter the folder and the right to list it.
    opendirSync(`${folder}/.`).closeSync()
    return false
  } catch {
    return true
  }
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
  const homes = homesIn([folder], systemFolders().includes(folder) ? { levels: SYSTEM_LEVELS } : {})
  homes.catch(() => searches.delete(folder))
  searches.set(folder, { stamp, atMs, homes })
  return homes
}

/** What `find` selects with `test` under absolute paths. It follows no link. */
export async function findUnder(paths: readonly string[], test: readonly string[]): Promise<string[]> {
  return (await find(paths, test)).found
}

async function find(
  paths: readonly string[],
  test: readonly string[],
  maxDepth?: number,
): Promise<{ found: string[]; isWhole: boolean }> {
  if (paths.length === 0) return { found: [], isWhole: true }
  const depth = maxDepth === undefined ? [] : ['-maxdepth', String(maxDepth)]
  const args = [...paths, ...depth, '-path', '/proc', '-prune', '-o', ...test, '-print0']
  return new Promise((resolve, reject) => {
    execFile('find', args, { env: { PATH: searchPath() }, maxBuffer: Number.POSITIVE_INFINITY }, (cause, found) => {
      // It exits with 1 after passing a folder that this user cannot read.
      if (!cause || cause.code === 1) resolve({ found: found.split('\0').slice(0, -1), isWhole: !cause })
      else reject(new AgentError('unavailable', `The sandbox needs the program find, which failed.`, { cause }))
    })
  })
}
