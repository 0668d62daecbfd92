import { parentPort, type TransferListItem, Worker } from 'node:worker_threads'
import { entryPath } from '../package.ts'
import { AgentError, type ErrorCode, hasCode, messageOf } from '../values/errors.ts'
import type { Background } from './background.ts'
import { PendingReplies } from './pending-replies.ts'
import type { Timer } from './timer.ts'

type Operations = Record<string, (...args: never[]) => unknown>
type Request = { id: number; name: string; args: never[] }
type Failure = { message: string; code?: string; isExpected: boolean }
type Response = { id: number; value: unknown } | { id: number; failure: Failure }

/** A small young generation makes a thread free its buffers soon. The old one bounds what a bad input can take. */
const HEAP_LIMITS = { maxYoungGenerationSizeMb: 3, maxOldGenerationSizeMb: 1024 }
const REST_MS = 5000

/** A worker thread that runs `NAME.entry.ts`, one call at a time, in order. It starts at its first call. */
export class Thread<Served extends Operations> {
  readonly #entry: string
  readonly #replies = new PendingReplies<number, unknown>()
  #worker: Worker | undefined
  #ended: { reason: unknown } | undefined
  #hasFailed = false
  #lastId = 0

  constructor(entry: string) {
    this.#entry = entry
  }

  get waitingCalls(): number {
    return this.#replies.keys().length
  }

  /** It has not ended, and no call has failed, which might have left a file open. */
  get isSound(): boolean {
    return !this.#ended && !this.#hasFailed
  }

  /** Arguments are copied, except for shared memory. */
  call<Name extends keyof Served & string>(name: Name, ...args: Parameters<Served[Name]>) {
    if (this.#ended) return Promise.reject(this.#ended.reason)
    const id = ++this.#lastId
    this.start()
    this.#worker?.postMessage({ id, name, args })
    return this.#replies.wait(id, undefined) as Promise<ReturnType<Served[Name]>>
  }

  /** A start takes some time, which can pass while the first call is prepared. */
  start(): void {
    if (!this.#ended) this.#worker ??= this.#spawn()
  }

  /** Stops it wherever it is, and closes the files that it has open. */
  async end(reason: unknown = new AgentError('canceled', 'The work was stopped.')): Promise<void> {
    this.#ended ??= { reason }
    // Callers hear only once it has stopped, so that they can remove what it was writing.
    await this.#worker?.terminate()
    for (const id of this.#replies.keys()) this.#replies.fail(id, this.#ended.reason)
  }

  #spawn(): Worker {
    const tooLarge = new AgentError('limit_exceeded', 'The work needs more than 1 GiB of memory. Do it in parts.')
    return new Worker(entryPath(this.#entry), { resourceLimits: HEAP_LIMITS, execArgv: [] })
      .on('message', (response: Response) => {
        this.#hasFailed ||= 'failure' in response
        if ('value' in response) this.#replies.answer(response.id, response.value)
        else this.#replies.fail(response.id, errorFrom(response.failure))
      })
      .on('error', (error) => void this.end(hasCode(error, 'ERR_WORKER_OUT_OF_MEMORY') ? tooLarge : error))
  }
}

/** Lends `work` two threads, which end with it or when `signal` aborts. More would only wait for the disk. */
export async function withThreads<Served extends Operations, T>(
  entry: string,
  signal: AbortSignal | undefined,
  work: (threads: [Thread<Served>, Thread<Served>]) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted()
  const threads: [Thread<Served>, Thread<Served>] = [new Thread(entry), new Thread(entry)]
  const end = (): Promise<unknown> => Promise.all(threads.map((thread) => thread.end(signal?.reason)))
  signal?.addEventListener('abort', end)
  try {
    return await work(threads)
  } finally {
    signal?.removeEventListener('abort', end)
    await end()
  }
}

/** For work that is shorter than a thread's start and comes in bursts: the last thread is kept for a few seconds. */
export class WarmThread<Served extends Operations> {
  readonly #entry: string
  readonly #stopping: AbortSignal
  readonly #expiry: Timer
  #resting: Thread<Served> | undefined

  constructor(entry: string, background: Background) {
    this.#entry = entry
    this.#stopping = background.signal
    this.#expiry = background.timer('idle thread', () => this.#take()?.end())
    background.onStop(() => this.#take()?.end())
  }

  /** Lends `work` a thread that no other work has meanwhile. It ends when `signal` aborts. */
  async lend<T>(signal: AbortSignal, work: (thread: Thread<Served>) => Promise<T>): Promise<T> {
    signal.throwIfAborted()
    const thread = this.#take() ?? new Thread<Served>(this.#entry)
    const end = (): Promise<void> => thread.end(signal.reason)
    signal.addEventListener('abort', end)
    try {
      return await work(thread)
    } finally {
      signal.removeEventListener('abort', end)
      if (thread.isSound && !this.#resting && !this.#stopping.aborted) {
        this.#resting = thread
        this.#expiry.set(REST_MS)
      } else await end()
    }
  }

  #take(): Thread<Served> | undefined {
    const thread = this.#resting
    this.#resting = undefined
    return thread
  }
}

/** The thread's own end. A result that is a whole buffer is moved, not copied. */
export function serveThread(operations: Operations): void {
  parentPort?.on('message', ({ id, name, args }: Request) => {
    try {
      const value = operations[name]?.(...args)
      const isMovable = value instanceof Uint8Array && value.byteLength === value.buffer.byteLength
      parentPort?.postMessage({ id, value }, isMovable ? [value.buffer as TransferListItem] : [])
    } catch (error) {
      const code = error instanceof Error && 'code' in error ? String(error.code) : undefined
      parentPort?.postMessage({
        id,
        failure: { message: messageOf(error), code, isExpected: error instanceof AgentError },
      })
    }
  })
}

function errorFrom({ message, code, isExpected }: Failure): Error {
  return isExpected ? new AgentError(code as ErrorCode, message) : Object.assign(new Error(message), { code })
}
