import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import type { Cell } from '../../base/store/store.ts'
import type { Rail } from '../../networks/rail.ts'
import type { Core } from '../gate/core.ts'
import { type Entry, isPending, spendOf } from './entry.ts'
import type { Journal } from './journal.ts'

/** `place` is 1 for the transfer whose turn it is. There is no `expected_seconds` before the agent's first proof. */
export const outlookSchema = z.object({ place: z.number(), expected_seconds: z.number().optional() })
export type Outlook = z.infer<typeof outlookSchema>

const TIMES_KEPT = 9

type Parts = { core: Core; rail: Rail; journal: Journal; entryKeysOf(spendKey: string): string[] }
type Waiting = { isExempt: boolean; group: string }

/** Tells each spend on its way where it stands in one rail's queue, and how long that rail has lately taken. */
export class Outlooks {
  readonly #parts: Parts
  /** From the start of a proof to its block, for the latest transfers. */
  readonly #timesMs: Cell<number[]>
  /** By key, oldest first. A queue of a thousand is too long to be read from the journal for each of them. */
  readonly #waiting = new Map<string, Waiting>()
  #begunAtMs: number | undefined

  constructor(parts: Parts) {
    const { core, rail, journal } = parts
    this.#parts = parts
    this.#timesMs = core.store.cell(`spending.transfer_times.${rail.asset}`, z.array(z.number()))
    for (const entry of journal.openKeys().map((key) => journal.get(key))) this.#note(entry)
    journal.changed.on((entry) => this.#note(entry))
    rail.events.on((event) => {
      const nowMs = core.clock.elapsedMs()
      if (event.type === 'progress' && event.stage.startsWith('proving')) this.#begunAtMs = nowMs
      if (event.type !== 'landed' || this.#begunAtMs === undefined) return
      this.#timesMs.set([...(this.#timesMs.get() ?? []), Math.ceil(nowMs - this.#begunAtMs)].slice(-TIMES_KEPT))
      this.#begunAtMs = undefined
    })
  }

  of(key: string): Outlook | undefined {
    const { core, rail, journal, entryKeysOf } = this.#parts
    const own = this.#waiting.get(key)
    if (!own) return undefined
    const entry = journal.get(key)
    const underWay = rail.underWay()?.key
    const paidNow = new Set(underWay === undefined ? [] : entryKeysOf(underWay))
    const ahead = entry.state === 'queued' ? this.#transfersAhead(own, paidNow) : 0
    const place = 1 + ahead + Number(underWay !== undefined && !paidNow.has(key))
    const timesMs = [...(this.#timesMs.get() ?? [])].sort((a, b) => a - b)
    const usualMs = timesMs[timesMs.length >> 1]
    if (usualMs === undefined) return { place }
    const spentMs = underWay === undefined ? 0 : core.clock.elapsedMs() - (this.#begunAtMs ?? core.clock.elapsedMs())
    const transfers = place + (rail.movesBefore?.(spendOf(entry)) ?? 0)
    return { place, expected_seconds: Math.ceil((transfers * usualMs - Math.min(spentMs, usualMs)) / SECOND_MS) }
  }

  /** Spends of one group go in one transfer, at the turn of the oldest. Refunds come after all others. */
  #transfersAhead(own: Waiting, paidNow: Set<string>): number {
    const ahead = new Set<string>()
    let isOlder = true
    for (const [key, { isExempt, group }] of this.#waiting) {
      if (paidNow.has(key)) continue
      if (group === own.group) isOlder = false
      else if (isExempt === own.isExempt ? isOlder : own.isExempt) ahead.add(group)
    }
    return ahead.size
  }

  #note(entry: Entry): void {
    const { key, feeAsset, allowedBy, share, recipient } = entry.order
    if (!isPending(entry) || feeAsset !== this.#parts.rail.asset) this.#waiting.delete(key)
    else {
      const group = share ? `${recipient} ${share.source?.reference}` : key
      this.#waiting.set(key, { isExempt: allowedBy === 'exempt', group })
    }
  }
}
