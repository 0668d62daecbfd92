import { type ChildProcess, type StdioOptions, spawn } from 'node:child_process'
import { readFile } from 'node:fs/promises'
import { type Clock, SECOND_MS } from '../../base/async/clock.ts'
import { Timer } from '../../base/async/timer.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'

export interface Limits {
  seconds: number
  memoryMb: number
}

const MEMORY_CHECK_MS = 100
const STDERR_TAIL = 1000

/** A child process that gets none of the agent's environment variables, is held to limits, and never outlives the agent. */
export class SupervisedProcess {
  readonly child: ChildProcess
  /** Resolves when the process has ended: with why, unless it exited with 0. */
  readonly ended: Promise<AgentError | undefined>
  readonly #clock: Clock
  readonly #limits: Limits
  readonly #memoryCheck: Timer
  #killedFor: AgentError | undefined

  constructor(command: readonly string[], options: { cwd: string; stdio: StdioOptions; clock: Clock; limits: Limits }) {
    const [program = '', ...args] = command
    const { cwd, stdio } = options
    this.#clock = options.clock
    this.#limits = options.limits
    this.#memoryCheck = new Timer(options.clock, () => this.#checkMemory())
    this.child = spawn(program, args, { cwd, stdio, detached: true, env: { PATH: process.env.PATH, LANG: 'C.UTF-8' } })
    let stderr = ''
    this.child.stderr?.setEncoding('utf8').on('data', (text: string) => {
      stderr = (stderr + text).slice(-STDERR_TAIL)
    })
    for (const stream of this.child.stdio) stream?.on('error', () => {})
    const reaper = this.child.pid === undefined ? undefined : startReaper(this.child.pid)
    this.child.once('exit', () => reaper?.stdin?.end())
    this.ended = new Promise<AgentError | undefined>((resolve) => {
      this.child.once('error', (error) =>
        resolve(new AgentError('skill_failed', `It could not start: ${messageOf(error)}.`)),
      )
      this.child.once('close', (code, signal) => resolve(this.#killedFor ?? this.#explain(signal ?? code, stderr)))
    }).finally(() => this.#memoryCheck.clear())
    this.#memoryCheck.set(MEMORY_CHECK_MS)
  }

  /** Ends the process once `limitMs` of time has passed. The returned function stops the count, and gives what is left. */
  countDown(limitMs = this.#limits.seconds * SECOND_MS, allowedSeconds = this.#limits.seconds): () => number {
    const startedMs = this.#clock.elapsedMs()
    const late = new AgentError('timeout', `It ran longer than the limit of ${allowedSeconds} s.`)
    const cancel = this.#clock.after(limitMs, () => this.kill(late))
    return () => {
      cancel()
      return limitMs - (this.#clock.elapsedMs() - startedMs)
    }
  }

  kill(reason: AgentError): void {
    this.#killedFor ??= reason
    this.child.kill('SIGKILL')
  }

  #explain(status: string | number | null, stderr: string): AgentError | undefined {
    if (status === 0) return undefined
    if (status === 'SIGABRT') return this.#outOfMemory()
    return new AgentError('skill_failed', `Its process ended with ${status}. ${stderr.trim()}`.trim())
  }

  #outOfMemory(): AgentError {
    return new AgentError('limit_exceeded', `It used more memory than the limit of ${this.#limits.memoryMb} MiB.`)
  }

  async #checkMemory(): Promise<void> {
    const status = await readFile(`/proc/${this.child.pid}/status`, 'utf8').catch(() => undefined)
    if (status === undefined || this.child.exitCode !== null || this.child.signalCode !== null) return
    const residentKb = Number(/^VmRSS:\s*(\d+)/m.exec(status)?.[1])
    if (residentKb > this.#limits.memoryMb * 1024) this.kill(this.#outOfMemory())
    else this.#memoryCheck.set(MEMORY_CHECK_MS)
  }
}

/** Kills the process group when its input closes: when the leader exits, or when the agent dies, however it dies. */
function startReaper(groupId: number): ChildProcess {
  const script = 'read _; kill -s KILL -- "-$0"'
  const reaper = spawn('/bin/sh', ['-c', script, String(groupId)], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  })
  reaper.on('error', () => {}).stdin.on('error', () => {})
  return reaper
}
