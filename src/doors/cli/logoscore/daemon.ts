import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, existsSync, openSync, statSync } from 'node:fs'
import { mkdir, writeFile } from 'node:fs/promises'
import { setTimeout as delay } from 'node:timers/promises'
import { type Configuration, FLAGS, setupOf, variablesOf } from '../../../agent/flags.ts'
import { SECOND_MS } from '../../../base/async/clock.ts'
import { readTextIfPresent } from '../../../base/store/files.ts'
import { type Connection, readHomeRecord } from '../../../base/store/home.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { resultOf } from '../../../base/values/reply.ts'
import { replySchema } from '../../../base/values/schemas.ts'
import { ControlClient } from '../../control/client.ts'
import { askDaemon, daemonFiles, daemonPid, findLogoscore, findModule, stockModules } from './logoscore.ts'

const PATIENCE_MS = 30 * SECOND_MS
const LOOK_EVERY_MS = 25

export interface UpOptions {
  /** Leave the daemon running and return. Otherwise return once it has ended, by a signal or `agent down`. */
  detach: boolean
  note(text: string): void
  onReady(): Promise<unknown>
}

/** Runs the home's agent as a module, in a logoscore daemon of its own. A failed start leaves nothing running. */
export async function upInLogoscore(home: string, given: Configuration, options: UpOptions): Promise<void> {
  const record = await readHomeRecord(home)
  const connection = { ...record?.connection, ...given.connection }
  const program = findLogoscore(connection)
  await downLogoscore(home)
  await mkdir(daemonFiles(home).modules, { recursive: true, mode: 0o700 })
  await installModule(home, connection, options.note)

  options.note(`Starting ${program}`)
  const daemon = startDaemon(program, home, connection, daemonEnvironment(home, given))
  await once(daemon, 'spawn')
  const ended = once(daemon, 'exit')
  const stop = (): boolean => daemon.kill()
  process.on('SIGINT', stop).on('SIGTERM', stop)
  try {
    const started = async (): Promise<boolean> => {
      if (daemon.exitCode === null && daemon.signalCode === null) return (await daemonPid(home)) !== undefined
      throw new AgentError('unavailable', `logoscore ended as it started. See ${daemonFiles(home).log}.`)
    }
    await until(started, `logoscore did not start. See ${daemonFiles(home).log}.`)
    await loadModules(program, home, connection)
    const client = await ControlClient.connect(home)
    resultOf(await client.request('apply', setupOf(given)).finally(() => client.close()))
    await options.onReady()
  } catch (error) {
    daemon.kill()
    await ended
    throw error
  }
  if (options.detach) return daemon.unref()

  const [code, signal] = await ended
  if (code !== 0 && signal !== 'SIGTERM') {
    throw new AgentError('interrupted', `logoscore ended with ${signal ?? code}. See ${daemonFiles(home).log}.`)
  }
}

/** Resolves once the home's daemon has ended, with whether it had one. */
export async function downLogoscore(home: string): Promise<boolean> {
  const pid = await daemonPid(home)
  if (pid === undefined) return false
  process.kill(pid, 'SIGTERM')
  await until(
    async () => !(await readTextIfPresent(`/proc/${pid}/cmdline`).catch(() => '')),
    `logoscore (process ${pid}) does not stop.`,
  )
  return true
}

/** A module that is installed already will do when there is no bundle. */
async function installModule(home: string, connection: Connection, note: UpOptions['note']): Promise<void> {
  const { bundlePath, installBundle } = await import('./install.ts')
  const files = daemonFiles(home)
  const bundle = bundlePath('agent')
  if (!existsSync(bundle) && findModule('agent', home, connection)) return
  const { size, mtimeMs } = statSync(bundle, { throwIfNoEntry: false }) ?? {}
  const stamp = `${bundle} ${size} ${mtimeMs}`
  if ((await readTextIfPresent(files.installed)) === stamp && findModule('agent', home, connection)) return
  note('Installing the module')
  await installBundle(bundle, { base: files.folder })
  await writeFile(files.installed, stamp)
}

function startDaemon(program: string, home: string, { modulesDir }: Connection, env: NodeJS.ProcessEnv): ChildProcess {
  const files = daemonFiles(home)
  const folders = [...(modulesDir ? [modulesDir] : []), files.modules].flatMap((folder) => ['-m', folder])
  const log = openSync(files.log, 'w', 0o600)
  // Its own process group, so that Ctrl-C reaches only us and the modules stop in order.
  const daemon = spawn(program, ['--config-dir', files.folder, '-D', ...folders], {
    detached: true,
    stdio: ['ignore', log, log],
    cwd: files.folder,
    env,
  })
  closeSync(log)
  return daemon
}

/** Settings go over the control socket instead, once, so that no secret among them reaches the other modules. */
function daemonEnvironment(home: string, { connection, passphrase }: Configuration): NodeJS.ProcessEnv {
  const ours = new Set([...FLAGS.flatMap(variablesOf), 'AGENT_MODEL_KEY'])
  const inherited = Object.entries(process.env).filter(([name]) => !ours.has(name))
  const connecting = FLAGS.flatMap((flag) => {
    const value = flag.connection && connection[flag.connection]
    return value ? [[variablesOf(flag)[0], String(value)]] : []
  })
  return {
    ...Object.fromEntries([...inherited, ...connecting]),
    AGENT_HOME: home,
    AGENT_NETWORK: 'logos',
    AGENT_PASSPHRASE: passphrase,
  }
}

async function loadModules(program: string, home: string, connection: Connection): Promise<void> {
  for (const name of stockModules(connection)) {
    await askDaemon(program, home, ['load-module', name]).catch((cause) => {
      if (findModule(name, home, connection)) throw cause
      throw new AgentError(
        'unavailable',
        `The module ${name} is not installed. Give its parent folder to --modules-dir.`,
      )
    })
  }
  await askDaemon(program, home, ['load-module', 'agent'])
  // A load is reported as done even if the plugin cannot be opened.
  const { result } = await askDaemon(program, home, ['call', 'agent', 'health'])
  resultOf(replySchema.parse(JSON.parse(String(result))))
}

/** Neither the daemon's start nor the end of a process that is not our child has an event. */
async function until(isDone: () => Promise<boolean>, late: string): Promise<void> {
  const deadlineMs = performance.now() + PATIENCE_MS
  while (!(await isDone())) {
    if (performance.now() > deadlineMs) throw new AgentError('timeout', late)
    await delay(LOOK_EVERY_MS)
  }
}
