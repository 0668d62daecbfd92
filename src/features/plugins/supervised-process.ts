import { type ChildProcess, type StdioOptions, spawn } from 'node:child_process'
import { readdir, readFile } from 'node:fs/promises'
import { type Clock, SECOND_MS } from '../../base/async/clock.ts'
import { Timer } from '../../base/async/timer.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Launch } from './sandbox/bubblewrap.ts'

export interface Limits {
  seconds: number
  memoryMb: number
}

export interface Supervision {
  clock: Clock
  limits: Limits
  /** Takes what the process prints for its author to read. */
  print(text: string): void
}

const MEMORY_CHECK_MS = 100
const STDERR_TAIL = 1000
/** Of what one call prints, so much is kept. */
const PRINTED_CHARACTERS = 64_000
/** `EX_DATAERR` in sysexits.h: the input was wrong. */
const BAD_INPUT_STATUS = 65
/** How Node ends when its heap is full, as it reaches us directly and through bubblewrap. */
const ABORTED = ['SIGABRT', 128 + 6]

/** A child process that gets none of the agent's environment variables, is held to limits, and never outlives the agent. */
export class SupervisedProcess {
  readonly child: ChildProcess
  /** Resolves when the process has ended: with why, unless it exited with 0. */
  readonly ended: Promise<AgentError | undefined>
  readonly #clock: Clock
  readonly #limits: Limits
  readonly #memoryCheck: Timer
  readonly #print: Supervision['print']
  #printable = PRINTED_CHARACTERS
  #killedFor: AgentError | undefined

  constructor({ command, cwd, env }: Launch, stdio: StdioOptions, { clock, limits, print }: Supervision) {
    const [program = '', ...args] = command
    this.#clock = clock
    this.#limits = limits
    this.#print = print
    this.#memoryCheck = new Timer(clock, () => this.#checkMemory())
    this.child = spawn(program, args, { cwd, stdio, detached: true, env })
    let stderr = ''
    this.child.stderr?.setEncoding('utf8').on('data', (text: string) => {
      stderr = (stderr + text).slice(-STDERR_TAIL)
      this.print(text)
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

  print(text: string): void {
    if (this.#printable <= 0) return
    this.#print(text.slice(0, this.#printable))
    this.#printable -= text.length
    if (this.#printable <= 0) this.#print('(The rest of what this call printed is left out.)')
  }

  /** A new call begins in this process. */
  allowMoreOutput(): void {
    this.#printable = PRINTED_CHARACTERS
  }

  kill(reason: AgentError): void {
    this.#killedFor ??= reason
    this.child.kill('SIGKILL')
  }

  #explain(status: string | number | null, stderr: string): AgentError | undefined {
    if (status === 0) return undefined
    if (ABORTED.includes(status ?? '')) return this.#outOfMemory()
    if (status === BAD_INPUT_STATUS) return new AgentError('invalid_argument', stderr.trim() || 'It refused the input.')
    return new AgentError('skill_failed', `Its process ended with ${status}. ${stderr.trim()}`.trim())
  }

  #outOfMemory(): AgentError {
    return new AgentError('limit_exceeded', `It used more memory than the limit of ${this.#limits.memoryMb} MiB.`)
  }

  async #checkMemory(): Promise<void> {
    const residentKb = await residentKbOfTree(String(this.child.pid))
    if (this.child.pid === undefined || this.child.exitCode !== null || this.child.signalCode !== null) return
    if (residentKb > this.#limits.memoryMb * 1024) this.kill(this.#outOfMemory())
    else this.#memoryCheck.set(MEMORY_CHECK_MS)
  }
}

/** The memory that a process and all its descendants hold. One that has just ended counts for nothing. */
async function residentKbOfTree(pid: string): Promise<number> {
  const read = (name: string): Promise<string> => readFile(`/proc/${pid}/${name}`, 'utf8').catch(() => '')
  const [status, threads] = await Promise.all([read('status'), readdir(`/proc/${pid}/task`).catch(() => [])])
  const lists = await Promise.all(threads.map((thread) => read(`task/${thread}/children`)))
  const children = await Promise.all((lists.join(' ').match(/\d+/g) ?? []).map(residentKbOfTree))
  return children.reduce((sum, kb) => sum + kb, Number(/^VmRSS:\s*(\d+)/m.exec(status)?.[1] ?? 0))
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
