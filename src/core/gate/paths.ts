import { existsSync } from 'node:fs'
import { mkdir, readlink, realpath } from 'node:fs/promises'
import { basename, dirname, join, relative, resolve, sep } from 'node:path'
import { homeFiles } from '../../base/store/home.ts'
import { isMemoryFolder } from '../../base/store/memory-folder.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import { expandTilde } from '../../base/values/typed-path.ts'
import { isOutsider } from './authority.ts'
import type { Core } from './core.ts'
import type { SkillContext } from './skill.ts'

/**
 * The real path that a skill may use for `path`, which need not exist yet. It lies inside the files folder, with
 * links followed, or was handed to this call. Every home, and `closedFolders`, stay closed if the files folder holds them.
 */
export async function confinePath(core: Core, context: SkillContext, path: string): Promise<string> {
  if (context.handedPaths.includes(path)) return path
  if (isOutsider(context.caller)) throw new AgentError('forbidden', 'A peer cannot name a path.')
  if (path.includes('\0')) throw new AgentError('invalid_argument', 'A path cannot hold a NUL character.')
  const folder = filesFolderOf(core)
  await mkdir(folder, { recursive: true, mode: 0o700 })
  const [root, real] = await Promise.all([realpath(folder), followLinks(resolve(folder, expandTilde(path)))])
  const closed = await Promise.all([core.home, ...core.closedFolders.map((get) => get())].map(followLinks))
  const isClosed = (other: string): boolean => contains(root, other) && contains(other, real)
  if ([...closed, ...ancestors(real).filter(isHome)].some(isClosed)) {
    throw new AgentError(
      'forbidden',
      `The path ${path.slice(0, 200)} is in a home or in the skills folder, or holds the agent's bytecode.`,
    )
  }
  if (contains(root, real)) return real
  const hint = 'For other files use `agent put` and `agent get`.'
  throw new AgentError('forbidden', `The path ${path.slice(0, 200)} is outside the files folder (${folder}). ${hint}`)
}

export function filesFolderOf(core: Core): string {
  return core.config.filesDir.get() ?? join(core.home, 'files')
}

export function contains(folder: string, path: string): boolean {
  return relative(folder, path).split(sep)[0] !== '..'
}

/** `path` itself, and each folder above it. */
export function ancestors(path: string): string[] {
  return dirname(path) === path ? [path] : [path, ...ancestors(dirname(path))]
}

/**
 * Whether this is as secret as a home, though it lies outside one: a home's folder in memory, or the file in which a
 * service has its passphrase.
 */
export function isSecretOfHome(path: string): boolean {
  return isMemoryFolder(path) || /\/logos-agent(-[0-9a-f]{8})?\.service\.env$/.test(path)
}

export function isHome(folder: string): boolean {
  const { record, phrase } = homeFiles(folder)
  return isSecretOfHome(folder) || (existsSync(record) && existsSync(phrase))
}

/** The real path of `path`, which need not exist yet. */
export async function followLinks(path: string): Promise<string> {
  try {
    return await realpath(path)
  } catch (error) {
    if (!hasCode(error, 'ENOENT', 'ENOTDIR')) throw error
    const folder = await followLinks(dirname(path))
    // A link to a file that is not there yet still decides where that file would be made.
    const target = await readlink(path).catch(() => undefined)
    return target === undefined ? join(folder, basename(path)) : followLinks(resolve(folder, target))
  }
}
