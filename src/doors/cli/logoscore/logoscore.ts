import { execFile } from 'node:child_process'
import { accessSync, constants, existsSync, statSync } from 'node:fs'
import { delimiter, dirname, join, resolve } from 'node:path'
import * as z from 'zod'
import { readTextIfPresent } from '../../../base/store/files.ts'
import type { Connection } from '../../../base/store/home.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { oneLine } from '../../../base/values/text.ts'

const stateSchema = z.object({ pid: z.int() })
const answerSchema = z.object({ result: z.unknown().optional(), message: z.string().nullish() })
type DaemonAnswer = z.infer<typeof answerSchema>

/** Each home has a daemon of its own, because `lez_core` holds one wallet. */
export function daemonFiles(home: string): Record<'folder' | 'modules' | 'state' | 'log' | 'installed', string> {
  const folder = join(home, 'logoscore')
  return {
    folder,
    modules: join(folder, 'modules'),
    state: join(folder, 'daemon/state.json'),
    log: join(folder, 'daemon.log'),
    installed: join(folder, 'installed-bundle'),
  }
}

export function findLogoscore({ logoscore }: Connection): string {
  const name = logoscore || 'logoscore'
  const folders = name.includes('/') ? ['.'] : (process.env.PATH ?? '').split(delimiter).filter(Boolean)
  const found = folders.map((folder) => resolve(folder, name)).find(isProgram)
  if (found) return found
  throw new AgentError('not_found', `${name} was not found. Install Logos Core, and give its program to --logoscore.`)
}

/** A standalone node takes the place of its module. */
export function stockModules({ storageUrl, messagingUrl }: Connection): string[] {
  return ['lez_core', ...(storageUrl ? [] : ['storage_module']), ...(messagingUrl ? [] : ['delivery_module'])]
}

/** Looks where the daemon does: in the home, in `--modules-dir`, and beside the program. */
export function findModule(name: string, home: string, connection: Connection): string | undefined {
  const folders = [
    daemonFiles(home).modules,
    connection.modulesDir,
    join(dirname(findLogoscore(connection)), '../modules'),
  ]
  return folders
    .flatMap((folder) => (folder ? [join(folder, name)] : []))
    .find((path) => existsSync(join(path, 'manifest.json')))
}

/** The id of this home's daemon, if it runs. */
export async function daemonPid(home: string): Promise<number | undefined> {
  try {
    const { pid } = stateSchema.parse(JSON.parse((await readTextIfPresent(daemonFiles(home).state)) ?? ''))
    // After a power cut the file stays, and its number may belong to any process.
    const command = await readTextIfPresent(`/proc/${pid}/cmdline`)
    return command?.split('\0').includes(daemonFiles(home).folder) ? pid : undefined
  } catch {
    return undefined
  }
}

/** Runs a client command. It gets no time-out of ours, because killing a waiting client crashes the daemon. */
export function askDaemon(program: string, home: string, args: string[]): Promise<DaemonAnswer> {
  return new Promise((resolve, reject) => {
    execFile(program, ['--config-dir', daemonFiles(home).folder, '--json', ...args], (error, stdout, stderr) => {
      const answer = readAnswer(stdout)
      if (!error && answer) return resolve(answer)
      const reason = oneLine(answer?.message ?? (stderr.trim() || error?.message || 'no answer'))
      reject(
        new AgentError('unavailable', `logoscore ${args.join(' ')} failed: ${reason} See ${daemonFiles(home).log}.`),
      )
    })
  })
}

function readAnswer(stdout: string): DaemonAnswer | undefined {
  try {
    return answerSchema.parse(JSON.parse(stdout))
  } catch {
    return undefined
  }
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK)
    return statSync(path).isFile()
  } catch {
    return false
  }
}
