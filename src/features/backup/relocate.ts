import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, relative } from 'node:path'
import { type Connection, defaultFolder } from '../../base/store/home.ts'
import type { Store } from '../../base/store/store.ts'
import { contains } from '../../core/gate/paths.ts'
import { settingCell } from '../../core/gate/settings.ts'
import type { Origin } from './archive.ts'

export type MovedPath = { name: string; from: string; to: string }

const CONNECTION_PATHS = { localDir: '--local-dir', modulesDir: '--modules-dir', logoscore: '--logoscore' } as const
const PATH_SETTINGS = ['files_dir', 'skills_dir']
/** Any user's default folder of the local network, which also tells where that user's own folder is. */
const DEFAULT_LOCAL_DIR = /^(.*)\/\.logos-agent\/local$/

/**
 * Points the paths that a restored home remembers at their new places. The default folder of the local network becomes
 * this user's, where this user's other homes look. Any other path stays if it exists here. If not, and it lay in the
 * old home or in the old user's folder, it moves to the same place in the new one.
 */
export function relocate(
  restored: { home: string; connection: Connection; store: Store },
  origin: Partial<Origin>,
): { connection: Connection; moved: MovedPath[] } {
  const { home, store } = restored
  const connection = { ...restored.connection }
  const oldUserFolder = DEFAULT_LOCAL_DIR.exec(connection.localDir ?? '')?.[1] ?? origin.user_folder
  const moved: MovedPath[] = []

  function placeOf(path: string): string {
    if (DEFAULT_LOCAL_DIR.test(path)) return defaultFolder('local')
    // A program may be given by its name alone.
    if (!path.startsWith('/') || existsSync(path)) return path
    if (origin.home && contains(origin.home, path)) return join(home, relative(origin.home, path))
    const isUsers = oldUserFolder && oldUserFolder !== '/' && contains(oldUserFolder, path)
    return isUsers ? join(homedir(), relative(oldUserFolder, path)) : path
  }

  function move(name: string, from: string): string {
    const to = placeOf(from)
    if (to !== from) moved.push({ name, from, to })
    return to
  }

  for (const field of Object.keys(CONNECTION_PATHS) as (keyof typeof CONNECTION_PATHS)[]) {
    const path = connection[field]
    if (path) connection[field] = move(CONNECTION_PATHS[field], path)
  }
  for (const key of PATH_SETTINGS) {
    const setting = settingCell(store, key)
    const path = setting.get()
    if (path && typeof path === 'string') setting.set(move(key, path))
  }
  return { connection, moved }
}
