import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { packagePath } from '../../../base/package.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { contains } from '../../../core/gate/paths.ts'
import { findUnder, homesIn } from './home-search.ts'
import { mayShow, outermost, realPaths, type View } from './mounts.ts'

/**
 * Node's flags for a script where there is no sandbox. It may then read `view`, and may not write elsewhere, start
 * processes or threads, or load native code. Node follows every link, so this throws if one leads out.
 */
export async function permissionFlags(view: View): Promise<string[]> {
  const wanted = realPaths([...(view.own ? [view.own] : []), ...view.software, ...view.readable, ...view.writable])
  const allowed = wanted.filter((path) => mayShow(path, view))
  const closed = [...(await homesIn(outermost(allowed))), ...realPaths(view.hidden)]
  const open = allowed.flatMap((path) => partsBeside(closed, path))
  // Node 20 aborts if one allowed path lies inside another.
  const readable = outermost([
    ...new Set([...open, ...realPaths([packagePath('dist/js'), packagePath('package.json')])]),
  ])
  // A link to any folder leads out, through `link/..`.
  const staysInside = (link: string): boolean =>
    realPaths([link]).some((real) => statSync(real).isFile() && readable.some((path) => contains(path, real)))
  const link = (await findUnder(readable, ['-type', 'l'])).find((path) => !staysInside(path))
  if (link) throw new AgentError('forbidden', `It could follow the link ${link}.`)
  return [
    process.allowedNodeEnvironmentFlags.has('--permission') ? '--permission' : '--experimental-permission',
    ...readable.map((path) => `--allow-fs-read=${path}`),
    ...view.writable.map((path) => `--allow-fs-write=${path}`),
    // The permission model does not check the files that `node:sqlite` opens.
    ...(process.allowedNodeEnvironmentFlags.has('--experimental-sqlite') ? ['--no-experimental-sqlite'] : []),
    '--no-warnings',
  ]
}

/** Node can hide nothing inside a folder that it shows, so one that holds a closed folder is shown entry by entry. */
function partsBeside(closed: string[], path: string): string[] {
  // Node would take a star for a pattern.
  if (closed.includes(path) || path.includes('*')) return []
  if (!closed.some((folder) => contains(path, folder))) return [path]
  return readdirSync(path).flatMap((name) => partsBeside(closed, join(path, name)))
}
