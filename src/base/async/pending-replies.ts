import { abortable } from './clock.ts'

type Waiter<Reply, Details> = PromiseWithResolvers<Reply> & { details: Details }

/**
 * Callers who wait for a reply that arrives elsewhere, by key. Several may wait under one key.
 * `Details` is what a caller leaves for whoever answers, such as where to report progress.
 */
export class PendingReplies<Key, Reply, Details = void> {
  readonly #waiting = new Map<Key, Set<Waiter<Reply, Details>>>()

  /** The caller is registered before this returns, and forgotten when it is answered or `signal` aborts. */
  wait(key: Key, signal: AbortSignal | undefined, details: Details): Promise<Reply> {
    const waiter = { ...Promise.withResolvers<Reply>(), details }
    const waiters = (this.#waiting.get(key) ?? new Set()).add(waiter)
    this.#waiting.set(key, waiters)
    return abortable(waiter.promise, signal, () => {
      waiters.delete(waiter)
      if (this.#waiting.get(key)?.size === 0) this.#waiting.delete(key)
    })
  }

  /** What each caller who waits under `key` has left. */
  detailsOf(key: Key): Details[] {
    return [...(this.#waiting.get(key) ?? [])].map(({ details }) => details)
  }

  /** Returns whether anybody was waiting. */
  answer(key: Key, reply: Reply): boolean {
    for (const { resolve } of this.#waiting.get(key) ?? []) resolve(reply)
    return this.#waiting.delete(key)
  }

  fail(key: Key, error: unknown): void {
    for (const { reject } of this.#waiting.get(key) ?? []) reject(error)
    this.#waiting.delete(key)
  }

  /** The keys under which somebody waits. */
  keys(): Key[] {
    return [...this.#waiting.keys()]
  }
}
