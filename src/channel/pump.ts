import type { Core } from '../skills/core.ts'

type Job = () => Promise<void>

/** After this many jobs for others, the event loop comes round and favoured jobs go first again. */
const JOBS_IN_TURN = 16

/**
 * Runs MLS work one job at a time, so that no two jobs start from the same ratchet state. Jobs wait only on promises
 * that are settled already. So those that run as the store closes a commit are part of that commit.
 */
export class Pump {
  readonly #core: Core
  readonly #favoured = new Map<unknown, Job>()
  readonly #others = new Map<unknown, Job>()
  #scheduled = false
  #running: Promise<void> | undefined

  constructor(core: Core) {
    this.#core = core
    core.store.closing.on(() => void this.#turn())
  }

  /** A job that waits under the same key is replaced, and keeps its place. */
  add(key: unknown, favoured: boolean, job: Job): void {
    ;(favoured ? this.#favoured : this.#others).set(key, job)
    this.#schedule()
  }

  async finish(): Promise<void> {
    while (this.#running || this.#hasJobs()) await this.#turn()
  }

  #hasJobs(): boolean {
    return this.#favoured.size + this.#others.size > 0
  }

  #schedule(): void {
    if (this.#scheduled) return
    this.#scheduled = true
    this.#core.clock.soon(() => {
      this.#scheduled = false
      void this.#turn()
    })
  }

  #turn(): Promise<void> | undefined {
    if (!this.#running && this.#hasJobs()) this.#running = this.#run()
    return this.#running
  }

  async #run(): Promise<void> {
    const jobs = [...take(this.#favoured, this.#favoured.size), ...take(this.#others, JOBS_IN_TURN)]
    for (const job of jobs) await this.#core.background.run('channel', job)
    this.#running = undefined
    if (this.#hasJobs()) this.#schedule()
  }
}

function* take(jobs: Map<unknown, Job>, count: number): Generator<Job> {
  let left = count
  for (const [key, job] of jobs) {
    if (left-- === 0) return
    jobs.delete(key)
    yield job
  }
}
