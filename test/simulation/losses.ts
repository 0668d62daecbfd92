import type { Image } from './images.ts'

/** An agent went on from `kept`, and the home that knew what it did until `lost` is gone. */
export type Loss = {
  agent: string
  kept: Image
  lost: Image
  /** What the machine's own clock said when the kept home started. */
  startClockMs?: number
}

/** What the agents of a run have forgotten. Every allowance that an invariant makes for a restore asks this. */
export class Losses {
  readonly all: Loss[] = []
  /** The times when two copies of an agent ran, and could not count on hearing each other. */
  readonly overlaps: { agent: string; fromMs: number; toMs: number }[] = []

  of(agent: string): Loss[] {
    return this.all.filter((loss) => loss.agent === agent)
  }

  /** Whether the agent has lost what it did at some time between these two. */
  forgot(agent: string, fromMs: number, toMs = fromMs): boolean {
    return this.of(agent).some(({ kept, lost }) => kept.atMs <= toMs && fromMs <= lost.atMs)
  }

  wasRestoredFromPhrase(agent: string): boolean {
    return this.forgot(agent, -Infinity)
  }

  /** Only its clock tells a restored home that a scheduled run may have been made. */
  couldNotKnowOfRun(agent: string, dueMs: number): boolean {
    return this.of(agent).some(({ startClockMs }) => startClockMs < dueMs) || this.ranTwice(agent, -Infinity, Infinity)
  }

  ranTwice(agent: string, fromMs: number, toMs: number): boolean {
    return this.overlaps.some((one) => one.agent === agent && one.fromMs <= toMs && fromMs <= one.toMs)
  }

  /** Whether `text` had reached a home that is gone, and not the one that took its place. */
  tookWith(agent: string, text: string): boolean {
    return this.of(agent).some(({ kept, lost }) => lost.database.includes(text) && !kept.database.includes(text))
  }
}
