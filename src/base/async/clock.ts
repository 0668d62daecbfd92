import { AgentError } from '../values/errors.ts'

export type Cancel = () => void

/** All time comes from here, so that tests and the simulation can move it. */
export interface Clock {
  /** Milliseconds since 1970. It can jump either way. */
  now(): number
  /** Milliseconds from an arbitrary start. It never jumps, and restarts with the process. */
  elapsedMs(): number
  after(delayMs: number, action: () => void): Cancel
  /** Runs `action` once the work that is ready now has run. */
  soon(action: () => void): void
}

export const SECOND_MS = 1000
export const MINUTE_MS = 60 * SECOND_MS
export const HOUR_MS = 60 * MINUTE_MS
export const DAY_MS = 24 * HOUR_MS

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1

export const systemClock: Clock = {
  now: () => Date.now(),
  elapsedMs: () => performance.now(),
  after(delayMs, action) {
    let timer: NodeJS.Timeout
    const wait = (leftMs: number): void => {
      timer =
        leftMs > LONGEST_TIMER_MS
          ? setTimeout(wait, LONGEST_TIMER_MS, leftMs - LONGEST_TIMER_MS)
          : setTimeout(action, Math.max(0, leftMs))
    }
    wait(delayMs)
    return () => clearTimeout(timer)
  },
  soon: (action) => void setImmediate(action),
}

/** Rejects with the signal's reason when it aborts. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  const { promise, resolve } = Promise.withResolvers<void>()
  return abortable(promise, signal, clock.after(delayMs, resolve))
}

/** Stops waiting for `work` after `timeoutMs`, with a `timeout` error. The work itself goes on. */
export function within<T>(clock: Clock, timeoutMs: number, work: Promise<T>, message: string): Promise<T> {
  return new Promise<T>((resolve, reject) => {
    const cancel = clock.after(timeoutMs, () => reject(new AgentError('timeout', message)))
    work.then(resolve, reject).finally(cancel)
  })
}

/** Gives `work` a signal that aborts with a `timeout` error after `timeoutMs`, or when the caller's own signal does. */
export async function withTimeout<T>(
  clock: Clock,
  { timeoutMs, message, signal }: { timeoutMs: number; message: string; signal?: AbortSignal },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const limit = new AbortController()
  const cancel = clock.after(timeoutMs, () => limit.abort(new AgentError('timeout', message)))
  // `AbortSignal.any` would leave a reference on a long-lived signal for every call.
  const forward = (): void => limit.abort(signal?.reason)
  if (signal?.aborted) forward()
  signal?.addEventListener('abort', forward)
  try {
    return await work(limit.signal)
  } finally {
    cancel()
    signal?.removeEventListener('abort', forward)
  }
}

/** Stops waiting for `work` when `signal` aborts, and then calls `onAbort`. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined, onAbort?: Cancel): Promise<T> {
  if (!signal) return work
  return new Promise<T>((resolve, reject) => {
    const abort = (): void => {
      onAbort?.()
      reject(signal.reason)
    }
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort))
    if (signal.aborted) abort()
    else signal.addEventListener('abort', abort, { once: true })
  })
}

export function isoTime(timeMs: number): string {
  return new Date(timeMs).toISOString()
}
