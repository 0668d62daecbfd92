import { readFileSync } from 'node:fs'
import { basename, join, resolve } from 'node:path'
import * as z from 'zod'
import { shellWord } from '../../base/values/shell.ts'

/** How each of Logos Core's two programs spells its commands for modules. */
export const HOST_COMMANDS = {
  logoscore: { load: ['load-module'], unload: ['unload-module'], list: ['list-modules'] },
  logosctl: { load: ['module', 'load'], unload: ['module', 'unload'], list: ['module', 'ls'] },
} as const

export type HostName = keyof typeof HOST_COMMANDS

const stateSchema = z.object({ pid: z.int() })

export function daemonStateFile(configDir: string): string {
  return join(configDir, 'daemon/state.json')
}

/** The process that this folder's daemon says it is. After a power cut the file stays, and the id may be anyone's. */
export function claimedDaemon(configDir: string): { pid: number; command: string[] } | undefined {
  try {
    const { pid } = stateSchema.parse(JSON.parse(readFileSync(daemonStateFile(configDir), 'utf8')))
    return { pid, command: readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0') }
  } catch {
    return undefined
  }
}

/**
 * How to load a module into the host that gave this one `stateDir`, which a daemon puts in `data/MODULE/INSTANCE`.
 * Empty for a host that has no command for it, such as Basecamp.
 */
export function loadAdvice(stateDir: string, module: string): string {
  const configDir = resolve(stateDir, '../../..')
  const program = claimedDaemon(configDir)?.command.find((word) => /logos(core|ctl)/.test(basename(word)))
  if (!program) return ''
  const { load } = HOST_COMMANDS[basename(program).includes('logosctl') ? 'logosctl' : 'logoscore']
  return `If it stays away, run \`${[program, '--config-dir', configDir, ...load, module].map(shellWord).join(' ')}\`.`
}
