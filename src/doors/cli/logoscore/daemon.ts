import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { createInterface } from 'node:readline'
import { SECOND_MS, sleep, systemClock } from '../../../base/async/clock.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { KnownProcess } from '../../control/known-process.ts'
import { daemonStateFile } from '../../module/host-commands.ts'
import type { HostProgram } from './host-program.ts'
import { daemonFiles, findDaemon, findSupervisor } from './logoscore.ts'

const START_WAIT_MS = 30 * SECOND_MS
const LOOK_EVERY_MS = 25
/** The daemon gives each of its modules 5 s to stop. */
const STOP_GRACE_MS = 30 * SECOND_MS

/** One run of a home's daemon, as a child of this process. */
export class Daemon {
  /** Resolves with how it crashed, or with `undefined` if it was asked to stop. */
  readonly ended: Promise<string | undefined>
  readonly #child: ChildProcess
  readonly #home: string

  static async spawn(
    program: HostProgram,
    home: string,
    env: NodeJS.ProcessEnv,
    onLine: (line: string) => void,
  ): Promise<Daemon> {
    const { folder } = daemonFiles(home)
    // A daemon refuses to start while any process has the id in this file, which one that crashed leaves behind.
    if (!findDaemon(home)) await rm(daemonStateFile(folder), { force: true })
    // Its own process group, so that Ctrl-C reaches only us and the modules stop in order.
    const child = spawn(program.path, await program.daemonArguments(), {
      detached: true,
      stdio: ['ignore', 'pipe', 'pipe'],
      cwd: folder,
      env,
    })
    await once(child, 'spawn')
    for (const input of [child.stdout, child.stderr]) createInterface({ input }).on('line', onLine)
    return new Daemon(child, home)
  }

  private constructor(child: ChildProcess, home: string) {
    this.#child = child
    this.#home = home
    this.ended = once(child, 'exit').then(([code, signal]) =>
      code === 0 || signal === 'SIGTERM' ? undefined : String(signal ?? `exit status ${code}`),
    )
  }

  get isRunning(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null
  }

  /** Resolves once it takes commands, of which there is no event. */
  async ready(): Promise<void> {
    const { folder, log } = daemonFiles(this.#home)
    const deadlineMs = systemClock.elapsedMs() + START_WAIT_MS
    while (!existsSync(daemonStateFile(folder))) {
      if (!this.isRunning) throw new AgentError('unavailable', `Logos Core ended as it started. See ${log}.`)
      if (systemClock.elapsedMs() > deadlineMs) throw new AgentError('timeout', `Logos Core did not start. See ${log}.`)
      await sleep(systemClock, LOOK_EVERY_MS)
    }
  }

  async stop(): Promise<void> {
    if (this.isRunning && this.#child.pid) await KnownProcess.withId(this.#child.pid)?.end(STOP_GRACE_MS)
    await this.ended
  }
}

/** Resolves once the home's daemon and its supervisor have ended, with whether it had either. */
export async function downLogoscore(home: string): Promise<boolean> {
  // The supervisor goes first, or it would take a daemon that had to be killed for one that crashed.
  const supervisor = findSupervisor(home)
  await supervisor?.end(STOP_GRACE_MS + 5 * SECOND_MS)
  const daemon = findDaemon(home)
  await daemon?.end(STOP_GRACE_MS)
  return supervisor !== undefined || daemon !== undefined
}
