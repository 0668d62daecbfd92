import { readFileSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { setTimeout as delay } from 'node:timers/promises'
import { AgentError, hasCode } from '../../base/values/errors.ts'

const LOOK_EVERY_MS = 25
const KILL_WAIT_MS = 10_000

/**
 * One particular process. The system gives a process id out again, so it is known by its id, the boot and the moment
 * at which it started, and no signal reaches another process that has the id now.
 */
export class KnownProcess {
  readonly pid: number
  readonly #identity: string

  /** The process that has this id now. */
  static withId(pid: number): KnownProcess | undefined {
    const identity = inspect(pid)?.identity
    return identity === undefined ? undefined : new KnownProcess(pid, identity)
  }

  /** The process that called `record` with this path, unless it has ended. */
  static recordedIn(path: string): KnownProcess | undefined {
    const identity = readOrEmpty(path)
    const recorded = new KnownProcess(Number.parseInt(identity, 10), identity)
    return recorded.state === 'ended' ? undefined : recorded
  }

  /** Writes down which process this one is. */
  static record(path: string): Promise<void> {
    return writeFile(path, inspect(process.pid)?.identity ?? '', { mode: 0o600 })
  }

  private constructor(pid: number, identity: string) {
    this.pid = pid
    this.#identity = identity
  }

  /** SIGSTOP and Ctrl-Z suspend a process. */
  get state(): 'running' | 'suspended' | 'ended' {
    const found = inspect(this.pid)
    if (found?.identity !== this.#identity || found.stateLetter === 'Z') return 'ended'
    return found.stateLetter === 'T' ? 'suspended' : 'running'
  }

  signal(name: NodeJS.Signals): void {
    try {
      if (this.state !== 'ended') process.kill(this.pid, name)
    } catch (error) {
      if (!hasCode(error, 'ESRCH')) throw error
    }
  }

  /** Asks it to stop, and kills it if it has not after `graceMs`. */
  async end(graceMs: number): Promise<void> {
    this.signal('SIGTERM')
    this.signal('SIGCONT')
    if (await this.#endsWithin(graceMs)) return
    this.signal('SIGKILL')
    if (await this.#endsWithin(KILL_WAIT_MS)) return
    throw new AgentError('timeout', `Process ${this.pid} outlives SIGKILL. It may be frozen, or waiting for a disk.`)
  }

  /** The end of a process that is not our child has no event. */
  async #endsWithin(limitMs: number): Promise<boolean> {
    const deadlineMs = performance.now() + limitMs
    while (this.state !== 'ended' && performance.now() < deadlineMs) await delay(LOOK_EVERY_MS)
    return this.state === 'ended'
  }
}

function inspect(pid: number): { identity: string; stateLetter: string | undefined } | undefined {
  const stat = readOrEmpty(`/proc/${pid}/stat`)
  if (stat === '') return undefined
  // The program's name, in brackets, may hold anything. The state follows it, and the start time 19 fields later.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
  const bootId = readOrEmpty('/proc/sys/kernel/random/boot_id').trim()
  return { identity: `${pid} ${bootId} ${fields[19]}\n`, stateLetter: fields[0] }
}

function readOrEmpty(path: string): string {
  try {
    return readFileSync(path, 'utf8')
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ESRCH', 'ENOTDIR')) return ''
    throw error
  }
}
