// The agents of this user on this machine. A home can be anywhere, so `agent up` leaves a link to it in one folder.
import { createHash } from 'node:crypto'
import { mkdir, readdir, realpath, symlink } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { defaultFolder, type HomeRecord, readHomeRecord } from '../../../base/store/home.ts'
import { hasCode } from '../../../base/values/errors.ts'

const baseFolder = (): string => dirname(defaultFolder('agent'))
const linksFolder = (): string => join(baseFolder(), 'homes')

export async function rememberHome(home: string): Promise<void> {
  await mkdir(linksFolder(), { recursive: true, mode: 0o700 })
  await symlink(home, join(linksFolder(), createHash('sha256').update(home).digest('hex').slice(0, 16))).catch(
    (error: unknown) => {
      if (!hasCode(error, 'EEXIST')) throw error
    },
  )
}

/** Those that `agent up` has started and those beside the default home, without any that have been removed. */
export async function knownHomes(): Promise<(HomeRecord & { home: string })[]> {
  const paths = (await Promise.all([baseFolder(), linksFolder()].map(pathsIn))).flat()
  const homes = await Promise.allSettled(
    paths.map(async (path) => ({ record: await readHomeRecord(path), home: await realpath(path) })),
  )
  const agents = new Map<string, HomeRecord>()
  for (const found of homes) {
    if (found.status === 'fulfilled' && found.value.record?.role === 'agent')
      agents.set(found.value.home, found.value.record)
  }
  return [...agents].map(([home, record]) => ({ ...record, home })).sort((a, b) => a.home.localeCompare(b.home))
}

async function pathsIn(folder: string): Promise<string[]> {
  const names = await readdir(folder).catch((error: unknown) => {
    if (hasCode(error, 'ENOENT')) return []
    throw error
  })
  return names.map((name) => join(folder, name))
}
