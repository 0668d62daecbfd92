import { lstatSync, readdirSync, type Stats } from 'node:fs'
import ignore from 'ignore'
import { homeFiles } from '../../../../base/store/home.ts'
import { hasCode } from '../../../../base/values/errors.ts'
import { isSecretOfHome } from '../../../../core/gate/paths.ts'
import { causeOf } from '../../local-files.ts'
import { onDisk, ROOT, textOf } from '../names.ts'
import type { Remarks } from '../remarks.ts'

/** `root` and `closed` are absolute byte strings. `exclude` holds lines as in `.gitignore`. */
export type Tree = { root: string; exclude: string[]; closed: string[] }

const HOME_NAMES = [homeFiles('.').record, homeFiles('.').phrase]

/** Whether a folder with these names in it is an agent's home, or is otherwise closed to skills. */
export function isClosed(path: string, closed: readonly string[], names: readonly string[] = []): boolean {
  return closed.includes(path) || isSecretOfHome(path) || HOME_NAMES.every((name) => names.includes(name))
}

/** Each folder, file and symbolic link, in the order of a manifest, for one `lstat` each. It follows no link. */
export function* walk({ root, exclude, closed }: Tree, remarks: Remarks): Generator<{ path: string; stats: Stats }> {
  const options = { ignorecase: false, allowRelativePaths: true }
  const patterns = exclude.length > 0 ? ignore(options).add(exclude) : undefined
  // A matcher remembers each path that it is asked about, so none is kept for long.
  const isExcluded = (path: string): boolean =>
    patterns !== undefined && ignore(options).add(patterns).ignores(textOf(path))
  const waiting = [ROOT]
  for (let path = waiting.pop(); path !== undefined; path = waiting.pop()) {
    let stats: Stats
    let names: string[] | undefined
    try {
      stats = lstatSync(onDisk(root, path))
      if (path !== ROOT && isExcluded(stats.isDirectory() ? `${path}/` : path)) continue
      if (stats.isDirectory()) names = readdirSync(onDisk(root, path), 'latin1')
    } catch (error) {
      if (path === ROOT) throw error
      if (!hasCode(error, 'ENOENT') && !isExcluded(path)) remarks.add(textOf(path), causeOf(error), true)
      continue
    }
    const mayBeClosed = names !== undefined || path.endsWith('.env')
    if (mayBeClosed && path !== ROOT && isClosed(`${root}/${path}`, closed, names)) {
      remarks.add(textOf(path), "it is an agent's home, or as secret as one. Use `agent backup` for it", false)
    } else if (!names && !stats.isFile() && !stats.isSymbolicLink()) {
      remarks.add(textOf(path), 'it is a socket, a pipe or a device', false)
    } else {
      yield { path, stats }
      const prefix = path === ROOT ? '' : `${path}/`
      for (const name of names?.sort().reverse() ?? []) waiting.push(prefix + name)
    }
  }
}
