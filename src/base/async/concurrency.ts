import { abortable } from './clock.ts'

type Queue = { running: number; waiting: Set<() => void> }

/** Lets at most `size` pieces of work run at once. The rest wait, and start in the order in which they came. */
export class ConcurrencyLimit {
  readonly #size: number
  readonly #queues = new Map<string, Queue>()

  constructor(size: number) {
    this.#size = size
  }

  /** How many more could start now without waiting. */
  free(key = ''): number {
    return this.#size - (this.#queues.get(key)?.running ?? 0)
  }

  /**
   * Starts `work` at once if there is room. Each `key` has a limit and a queue of its own.
   * `signal` ends only the wait for a turn: work that has started keeps its place until it ends.
   */
  async run<T>(
    work: () => T | Promise<T>,
    { key = '', signal }: { key?: string; signal?: AbortSignal } = {},
  ): Promise<T> {
    const queue = this.#queues.get(key) ?? { running: 0, waiting: new Set() }
    this.#queues.set(key, queue)
    if (queue.running < this.#size) queue.running++
    else await this.#waitForTurn(key, queue, signal)
    try {
      return await work()
    } finally {
      this.#passTurnOn(key, queue)
    }
  }

  async #waitForTurn(key: string, queue: Queue, signal: AbortSignal | undefined): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>()
    queue.waiting.add(resolve)
    try {
      await abortable(promise, signal)
    } catch (error) {
      // The turn may have been handed over just as the wait ended.
      if (!queue.waiting.delete(resolve)) this.#passTurnOn(key, queue)
      throw error
    }
  }

  #passTurnOn(key: string, queue: Queue): void {
    const [next] = queue.waiting
    if (next) {
      queue.waiting.delete(next)
      next()
    } else if (--queue.running === 0) this.#queues.delete(key)
  }
}

/** Runs one piece of work at a time. A failure does not stop the work that waits behind it. */
export class Lock extends ConcurrencyLimit {
  constructor() {
    super(1)
  }
}
