import { rm } from 'node:fs/promises'
import { type Configuration, setupOf } from '../../../agent/flags.ts'
import { abortable, sleep, systemClock } from '../../../base/async/clock.ts'
import { readHomeRecord } from '../../../base/store/home.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { resultOf } from '../../../base/values/reply.ts'
import { replySchema } from '../../../base/values/schemas.ts'
import { ControlClient } from '../../control/client.ts'
import { KnownProcess } from '../../control/known-process.ts'
import { hasPassphrase } from '../passphrases.ts'
import { Daemon } from './daemon.ts'
import { DaemonLog } from './daemon-log.ts'
import { daemonEnvironment } from './environment.ts'
import { HostProgram } from './host-program.ts'
import { daemonFiles, stockModules } from './logoscore.ts'
import { Reloader, Restarts } from './reloader.ts'

/** Each waits 15 seconds. */
const START_ASKS = 60

interface Stack {
  home: string
  program: HostProgram
  stock: string[]
  env: NodeJS.ProcessEnv
  log: DaemonLog
  /** Aborts on Ctrl-C and `agent down`. */
  signal: AbortSignal
}

/**
 * Runs the home's agent as a module in a daemon of its own, until a signal or `agent down`. It keeps the daemon's log,
 * and starts again whatever dies. A failed first start rejects, and leaves nothing running.
 */
export async function superviseHost(
  home: string,
  given: Configuration,
  onReady: () => Promise<unknown>,
): Promise<void> {
  const connection = { ...(await readHomeRecord(home))?.connection, ...given.connection }
  const program = await HostProgram.find(home, connection)
  const files = daemonFiles(home)
  const stopping = new AbortController()
  const stop = (): void => stopping.abort(new AgentError('canceled', 'The start was interrupted.'))
  process.on('SIGINT', stop).on('SIGTERM', stop).on('SIGHUP', stop)
  const log = await DaemonLog.open(home, given.passphrase)
  await KnownProcess.record(files.supervisor)
  const env = daemonEnvironment(home, given)
  const stack = { home, program, stock: stockModules(connection), env, log, signal: stopping.signal }
  try {
    const crash = await runDaemon(stack, async () => {
      if (given.passphrase && !(await hasPassphrase(home))) {
        throw new AgentError('unsupported', 'The installed agent module is too old to take the passphrase. Upgrade it.')
      }
      await log.protectIfWanted()
      await applyFlags(home, given)
      await onReady()
    })
    await keepRestarting(stack, crash)
  } finally {
    log.close()
    await rm(files.supervisor, { force: true })
  }
}

async function keepRestarting(stack: Stack, firstCrash: string | undefined): Promise<void> {
  const { log, signal } = stack
  const restarts = new Restarts(systemClock)
  for (let crash = firstCrash; crash !== undefined && !signal.aborted; ) {
    log.error({ cause: crash }, 'starting Logos Core again')
    crash = await sleep(systemClock, restarts.waitMs(), signal)
      .then(() => {
        restarts.count()
        return runDaemon(stack, async () => {})
      })
      .catch(messageOf)
  }
}

/** One run of the daemon. Resolves once it has ended: with the cause, unless it was asked to stop. */
async function runDaemon(stack: Stack, onLoaded: () => Promise<unknown>): Promise<string | undefined> {
  const { home, program, env, log, signal } = stack
  let reloader: Reloader | undefined
  const daemon = await Daemon.spawn(program, home, env, (line) => {
    log.printed(line)
    reloader?.notice(line)
  })
  try {
    const modules = await abortable(
      daemon.ready().then(() => loadModules(stack)),
      signal,
    )
    const broken = Promise.withResolvers<string>()
    const onBroken = (): void => broken.resolve('the module that gives out tokens died')
    reloader = new Reloader({ program, modules, clock: systemClock, log, onBroken })
    await abortable(onLoaded(), signal)
    return await abortable(Promise.race([daemon.ended, broken.promise]), signal).catch(() => undefined)
  } finally {
    await reloader?.stop()
    await daemon.stop()
  }
}

/** Returns the modules to keep loaded, among which are those that the stock ones brought with them. */
async function loadModules({ program, stock, signal }: Stack): Promise<Set<string>> {
  // Newer releases start a storage node unasked, which would join the public network for nothing.
  if (!stock.includes('storage_module') && (await program.loadedModules()).has('storage_module')) {
    await program.unload('storage_module')
  }
  for (const name of stock) {
    await program.load(name).catch((cause: unknown) => {
      if (program.hasModule(name)) throw cause
      throw new AgentError('unavailable', `The module ${name} is not installed. ${program.installAdvice(name)}`)
    })
  }
  await program.load('agent')
  // A load is reported as done even if the plugin cannot be opened.
  await startSession(program, signal)
  return new Set([...(await program.loadedModules()).keys(), ...stock, 'agent'])
}

/** The module says `timeout` while its start goes on, as one does that fetches a backup from a keeper. */
async function startSession(program: HostProgram, signal: AbortSignal): Promise<void> {
  for (let asked = 1; ; asked++) {
    const reply = replySchema.parse(JSON.parse(String(await program.call('agent', 'startSessionJson', 'up'))))
    if (reply.ok || reply.code !== 'timeout' || asked === START_ASKS || signal.aborted) return void resultOf(reply)
  }
}

async function applyFlags(home: string, given: Configuration): Promise<void> {
  const client = await ControlClient.connect(home)
  resultOf(await client.request('apply', setupOf(given)).finally(() => client.close()))
}
