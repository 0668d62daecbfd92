import type { Clock } from '../../src/base/async/clock.ts'

const EPOCH_MS = Date.UTC(2027, 0, 1)
const MAX_STEPS = 150_000

type Step = { atMs: number; action: () => unknown; awaited: boolean }

/** True time, and the one queue of all that happens. A step's promise chains run out before the next step begins. */
export class Timeline implements Clock {
  readonly trace: string[] = []
  #elapsedMs: number
  #taken = 0
  /** The next step is last. */
  readonly #steps: Step[] = []

  constructor(startMs: number) {
    this.#elapsedMs = startMs
  }

  now = () => EPOCH_MS + this.#elapsedMs
  elapsedMs = () => this.#elapsedMs
  soon = (action: () => void) => void this.after(0, action)
  sleep = (delayMs: number) => new Promise<void>((resolve) => this.after(delayMs, resolve))

  /** Nothing else happens until an `awaited` action has ended. */
  after(delayMs: number, action: () => unknown, awaited = false) {
    const steps = this.#steps
    const step = { atMs: this.#elapsedMs + Math.ceil(Math.max(0, delayMs)), action, awaited }
    steps.splice(steps.findLastIndex(({ atMs }) => atMs > step.atMs) + 1, 0, step)
    return () => {
      const index = steps.lastIndexOf(step)
      if (index >= 0) steps.splice(index, 1)
    }
  }

  note(text: string) {
    this.trace.push(`${this.#elapsedMs} ${text}`)
  }

  /** Takes steps until `work` has ended. */
  run<Result>(work: Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      let ended = false
      work.then(resolve, reject).finally(() => {
        ended = true
      })
      const next = () => {
        if (ended) return
        const step = this.#steps.pop()
        if (!step || ++this.#taken > MAX_STEPS) return reject(new Error('The run is stuck, or spins.'))
        this.#elapsedMs = step.atMs
        try {
          const result = step.action()
          if (step.awaited) Promise.resolve(result).then(() => setImmediate(next), reject)
          else setImmediate(next)
        } catch (error) {
          reject(error)
        }
      }
      setImmediate(next)
    })
  }
}
