import type { Cancel, Clock } from '../../../base/async/clock.ts'

/** Runs rounds one after another. Each round never rejects, and returns the pause before the next. */
export class Poller {
  readonly #clock: Clock
  readonly #round: () => Promise<number>
  #running = false
  #current: Promise<void> | undefined
  #cancelTimer: Cancel | undefined
  #dueMs = Infinity

  constructor(clock: Clock, round: () => Promise<number>) {
    this.#clock = clock
    this.#round = round
  }

  get isRunning(): boolean {
    return this.#running
  }

  start(): void {
    this.#running = true
    this.hurry(0)
  }

  /** Resolves once the round under way has ended. */
  async stop(): Promise<void> {
    this.#running = false
    this.#cancelTimer?.()
    await this.#current
    this.#dueMs = Infinity
  }

  /** Makes a new round begin within `delayMs`, or as soon after that as the one under way ends. */
  hurry(delayMs: number): void {
    const dueMs = this.#clock.elapsedMs() + delayMs
    if (!this.#running || dueMs >= this.#dueMs) return
    this.#dueMs = dueMs
    if (!this.#current) this.#schedule()
  }

  #schedule(): void {
    this.#cancelTimer?.()
    this.#cancelTimer = this.#clock.after(this.#dueMs - this.#clock.elapsedMs(), () => {
      this.#dueMs = Infinity
      this.#current = this.#run()
    })
  }

  async #run(): Promise<void> {
    // The round begins only once `current` is set, as it may itself call `hurry`.
    this.hurry(await Promise.resolve().then(this.#round))
    this.#current = undefined
    if (this.#running) this.#schedule()
  }
}

/** Picks a bounded number of items for each round: the latest favourites every time, and the rest in turn. */
export class Rota<Item> {
  readonly #size: { recent: number; others: number }
  readonly #recent = new Set<Item>()
  readonly #others = new Set<Item>()

  constructor(size: { recent: number; others: number }) {
    this.#size = size
  }

  add(item: Item): void {
    if (!this.#recent.has(item)) this.#others.add(item)
  }

  delete(item: Item): boolean {
    return this.#recent.delete(item) || this.#others.delete(item)
  }

  favour(item: Item): void {
    if (!this.delete(item)) return
    this.#recent.add(item)
    for (const oldest of first(this.#recent, this.#recent.size - this.#size.recent)) {
      this.#recent.delete(oldest)
      this.#others.add(oldest)
    }
  }

  next(): Item[] {
    const turn = first(this.#others, this.#size.others + this.#size.recent - this.#recent.size)
    for (const item of turn) {
      this.#others.delete(item)
      this.#others.add(item)
    }
    return [...this.#recent, ...turn]
  }
}

function first<Item>(items: Iterable<Item>, count: number): Item[] {
  const taken: Item[] = []
  for (const item of items) {
    if (taken.length >= count) break
    taken.push(item)
  }
  return taken
}
