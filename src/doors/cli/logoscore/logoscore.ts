import { join } from 'node:path'
import type { Connection } from '../../../base/store/home.ts'
import { KnownProcess } from '../../control/known-process.ts'
import { claimedDaemon } from '../../module/host-commands.ts'

type DaemonFile = 'folder' | 'modules' | 'settings' | 'log' | 'installed' | 'supervisor' | 'userFolder'

/** Each home has a daemon of its own, because `lez_core` holds one wallet. */
export function daemonFiles(home: string): Record<DaemonFile, string> {
  const folder = join(home, 'logoscore')
  return {
    folder,
    modules: join(folder, 'modules'),
    settings: join(folder, 'logosctl-settings.json'),
    log: join(folder, 'daemon.log'),
    installed: join(folder, 'installed-bundle'),
    supervisor: join(folder, 'supervisor.pid'),
    userFolder: join(folder, 'home'),
  }
}

/** A standalone node takes the place of its module. */
export function stockModules({ storageUrl, messagingUrl }: Connection): string[] {
  return ['lez_core', ...(storageUrl ? [] : ['storage_module']), ...(messagingUrl ? [] : ['delivery_module'])]
}

/** This home's daemon, if it runs. */
export function findDaemon(home: string): KnownProcess | undefined {
  const { folder } = daemonFiles(home)
  const claimed = claimedDaemon(folder)
  return claimed?.command.includes(folder) ? KnownProcess.withId(claimed.pid) : undefined
}

export function findSupervisor(home: string): KnownProcess | undefined {
  return KnownProcess.recordedIn(daemonFiles(home).supervisor)
}
