import type { Core } from '../gate/core.ts'

/** A job may answer how many frames it handled, which counts against its round. */
type Job = () => Promise<number> | Promise<void>

/** Counted in frames. After so much work for one class of peers, the other has its turn. */
const ROUND_BUDGET = 256
const JOB_COST = 16

/**
 * Runs MLS work one job at a time, so that no two jobs start from the same ratchet state. Jobs wait only on promises
 * that are settled already. So those that run as the store closes a commit are part of that commit.
 */
export class MlsQueue {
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

  /** The second pair of rounds seals the replies to a full first one, in the same commit. */
  async #run(): Promise<void> {
    for (const jobs of [this.#favoured, this.#others, this.#favoured, this.#others]) await this.#round(jobs)
    this.#running = undefined
    if (this.#hasJobs()) this.#schedule()
  }

  /** Runs jobs, oldest first, until the budget is spent. */
  async #round(jobs: Map<unknown, Job>): Promise<void> {
    let left = ROUND_BUDGET
    for (const [key, job] of jobs) {
      if (left <= 0) return
      jobs.delete(key)
      left -= JOB_COST
      await this.#core.background.run('channel', async () => {
        const frames = await job()
        left -= frames ?? 0
      })
      // This waits out the promise chains that handlers began, so that their replies are sealed together.
      await new Promise((resolve) => process.nextTick(resolve))
    }
  }
}
