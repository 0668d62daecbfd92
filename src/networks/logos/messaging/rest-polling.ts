import type { Clock } from '../../../base/async/clock.ts'
import { Timer } from '../../../base/async/timer.ts'

/** Runs rounds one after another. Each round never rejects, and returns the pause before the next. */
export class Poller {
  readonly #round: () => Promise<number>
  readonly #timer: Timer
  #running = false
  #current: Promise<void> | undefined
  /** The time for the next round came while one was under way. */
  #overdue = false

  constructor(clock: Clock, round: () => Promise<number>) {
    this.#round = round
    this.#timer = new Timer(clock, () => {
      if (this.#current) this.#overdue = true
      else this.#current = this.#run()
    })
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
    this.#timer.clear()
    await this.#current
  }

  /** Makes a new round begin within `delayMs`, or as soon after that as the one under way ends. */
  hurry(delayMs: number): void {
    if (this.#running) this.#timer.setWithin(delayMs)
  }

  async #run(): Promise<void> {
    const pauseMs = await this.#round()
    this.#current = undefined
    this.hurry(this.#overdue ? 0 : pauseMs)
    this.#overdue = false
  }
}

/** Picks a bounded number of items for each round: the latest favourites every time, and the rest in turn. */
export class PollRotation<Item> {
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
