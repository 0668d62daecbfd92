import { type Clock, MINUTE_MS } from '../../../base/async/clock.ts'
import { Timer } from '../../../base/async/timer.ts'
import { AgentError } from '../../../base/values/errors.ts'

const PATIENCE_MS = 2 * MINUTE_MS
/** A node may report only once for each percent. This allows a percent to pass at 50 kB/s. */
const PATIENCE_MS_PER_BYTE = 1 / 100 / 50

export interface Watch {
  /** Aborts when the caller cancels, or the node has been silent for too long. */
  signal: AbortSignal
  /** Reports a sign of life. */
  feed(): void
}

/** Runs a transfer of `size` bytes under a deadline that each sign of life moves on. A node sets none itself. */
export async function watched<T>(
  clock: Clock,
  { size = 0, signal }: { size?: number; signal?: AbortSignal },
  work: (watch: Watch) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted()
  const patienceMs = PATIENCE_MS + size * PATIENCE_MS_PER_BYTE
  const controller = new AbortController()
  const cancel = (): void => controller.abort(signal?.reason)
  const silence = `The storage node made no progress for ${Math.round(patienceMs / 1000)} s. Check it, then try again.`
  const deadline = new Timer(clock, () => controller.abort(new AgentError('timeout', silence)))
  deadline.set(patienceMs)
  signal?.addEventListener('abort', cancel)
  try {
    return await work({
      signal: controller.signal,
      feed() {
        if (deadline.isSet) deadline.set(patienceMs)
      },
    })
  } catch (error) {
    throw controller.signal.aborted ? controller.signal.reason : error
  } finally {
    deadline.clear()
    signal?.removeEventListener('abort', cancel)
  }
}
