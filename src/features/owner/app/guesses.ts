import { rm } from 'node:fs/promises'
import { backoffMs } from '../../../base/async/backoff.ts'
import { type Clock, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { readTextIfPresent, writePrivateFile } from '../../../base/store/files.ts'
import { AgentError, hasCode } from '../../../base/values/errors.ts'

export const FREE_GUESSES = 3
const WAITS = { firstMs: 5 * SECOND_MS, longestMs: 15 * MINUTE_MS }

/** Slows the guessing of a passphrase. The count is kept in a file, so reloading the module does not reset it. */
export class Guesses {
  readonly #path: string
  readonly #clock: Clock
  /** A restart begins the wait again, which spares us from trusting the wall clock. */
  #waitingSinceMs: number

  constructor(path: string, clock: Clock) {
    this.#path = path
    this.#clock = clock
    this.#waitingSinceMs = clock.elapsedMs()
  }

  /** Runs `guess`, which rejects with `locked` if it is wrong. Attempts must not overlap. */
  async attempt<T>(guess: () => Promise<T>): Promise<T> {
    const wrong = Number(await readTextIfPresent(this.#path)) || 0
    const waitMs = backoffMs(WAITS, wrong - FREE_GUESSES + 1)
    const leftMs = this.#waitingSinceMs + waitMs - this.#clock.elapsedMs()
    if (leftMs > 0) {
      const seconds = Math.ceil(leftMs / SECOND_MS)
      throw new AgentError('limit_exceeded', `${wrong} wrong passphrases in a row. Try again in ${seconds} s.`)
    }
    try {
      const result = await guess()
      await rm(this.#path, { force: true })
      return result
    } catch (error) {
      if (hasCode(error, 'locked')) await writePrivateFile(this.#path, String(wrong + 1))
      this.#waitingSinceMs = this.#clock.elapsedMs()
      throw error
    }
  }
}
