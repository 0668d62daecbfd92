import { abortable, type Cancel, MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { hasCode, messageOf } from '../../base/values/errors.ts'
import { ChainReset, type Rail, type Spend, type Spends, type Turn } from '../../networks/rail.ts'
import type { Core } from '../gate/core.ts'
import type { Coalescing } from './coalescing/coalescing.ts'
import { type Entry, spendOf } from './entry.ts'
import type { Journal } from './journal.ts'
import type { Hold } from './policy/policy.ts'

const LONGEST_NAP_MS = MINUTE_MS
const SHORTEST_NAP_AFTER_FAILURE_MS = SECOND_MS

interface Parts {
  core: Core
  rail: Rail
  journal: Journal
  /** Why a pending spend needs the owner after all, if the home has found itself behind since it was asked for. */
  doubtAbout(entry: Entry): Hold | undefined
  hasLostAllowance: Spends['hasLostAllowance']
  hold(entry: Entry, why: Hold): void
  mayTidy(): boolean
  coalescing?: Coalescing
}

/** The one loop that uses a rail. It polls the chain often while money is expected, and ever more rarely after. */
export class WalletQueue {
  /** Why the last turn failed. `blocking` means that no spend can be taken on: no wallet, or another chain. */
  problem: { error: unknown; blocking: boolean } | undefined
  /** Whether the chain has been read since the agent started. Until then, what is stored may be far from true. */
  hasCaughtUp = false
  /** Emitted when `problem` comes, goes or is another. */
  readonly problemChanged = new Emitter<void>()
  /** By asset, what the rail held when it was last told to rescan. If the chain was reset, that is gone. */
  fundsBeforeRescan = new Map<string, bigint>()
  readonly #parts: Parts
  readonly #spends: Spends
  #alertAtMs: number
  #nextLook: PromiseWithResolvers<void> | undefined
  #rescanWanted = false
  #woken = false
  #wake: Cancel | undefined

  constructor(parts: Parts) {
    const { background, clock, config, spendingHold } = parts.core
    this.#parts = parts
    this.#spends = {
      get: (key) => parts.coalescing?.transfers.spend(key) ?? spendOf(parts.journal.get(key)),
      lastId: () => parts.journal.lastId(),
      isPaused: () => config.paused.get() || spendingHold.isOn,
      hasLostAllowance: parts.hasLostAllowance,
    }
    this.#alertAtMs = clock.elapsedMs() - 4 * SECOND_MS
    background.signal.addEventListener('abort', () => this.wake())
    config.paused.changed.on(() => this.wake())
    spendingHold.ended.on(() => this.wake())
    background.runFromStart('wallet', () => this.#run())
  }

  /** Takes a turn as soon as the wallet is free. */
  wake(): void {
    this.#woken = true
    this.#wake?.()
  }

  /** Something is about to happen on the chain. */
  watchClosely(): void {
    this.#alertAtMs = this.#parts.core.clock.elapsedMs()
    this.wake()
  }

  /** Resolves after a look at the chain that begins from now on, and rejects if that look fails. */
  refresh(): Promise<void> {
    this.#nextLook ??= Promise.withResolvers()
    this.wake()
    return abortable(this.#nextLook.promise, this.#parts.core.background.signal)
  }

  rescan(): Promise<void> {
    this.#rescanWanted = true
    return this.refresh()
  }

  async #run(): Promise<void> {
    const { core, rail } = this.#parts
    const { background, clock, log, timings } = core
    while (!background.signal.aborted) {
      this.#woken = false
      const waiting = this.#nextLook
      this.#nextLook = undefined
      const problemBefore = this.problem && messageOf(this.problem.error)
      let opened = false
      try {
        if (this.#rescanWanted) {
          this.#rescanWanted = false
          const symbols = rail.assets?.().map(({ symbol }) => symbol) ?? [rail.asset]
          this.fundsBeforeRescan = new Map(symbols.map((symbol) => [symbol, rail.funds(symbol).total]))
          await rail.rescan()
        }
        const turn = await rail.open(this.#spends)
        opened = true
        await turn.look()
        this.problem = undefined
        this.hasCaughtUp = true
        waiting?.resolve()
        if (await this.#advance(turn)) this.watchClosely()
      } catch (error) {
        waiting?.reject(error)
        if (background.signal.aborted) return
        if (messageOf(error) !== messageOf(this.problem?.error)) log.warn({ error: messageOf(error) }, 'wallet problem')
        rail.noteFailure(error)
        this.problem = { error, blocking: !opened || error instanceof ChainReset || hasCode(error, 'unsupported') }
      }
      if (problemBefore !== (this.problem && messageOf(this.problem.error))) this.problemChanged.emit()
      if (this.#woken) continue
      const shortestMs = Math.max(rail.pollMs ?? timings.chainPollMs, this.problem ? SHORTEST_NAP_AFTER_FAILURE_MS : 0)
      await this.#nap(
        Math.min(Math.max(Math.ceil((clock.elapsedMs() - this.#alertAtMs) / 4), shortestMs), LONGEST_NAP_MS),
      )
    }
  }

  /** Does the next thing that is due. Returns whether there was any. */
  async #advance(turn: Turn): Promise<boolean> {
    const { rail, mayTidy } = this.#parts
    if (await turn.tend()) return true
    if (this.#spends.isPaused()) return false
    if (rail.underWay()) return turn.follow()
    const entry = this.#next()
    if (!entry) return mayTidy() && ((await turn.tidy?.()) ?? false)
    if (entry.state === 'queued') await this.#begin(turn, entry)
    else if (!this.#requeueIfInDoubt(entry)) await turn.send(this.#spendFor(entry))
    return true
  }

  /** Between two of its transactions, a spend that has begun can be admitted anew. Returns whether it is queued again. */
  #requeueIfInDoubt(entry: Entry): boolean {
    const { journal, coalescing, doubtAbout } = this.#parts
    const { key } = entry.order
    if (coalescing?.requeueIfInDoubt(entry)) return true
    if (coalescing?.transfers.keyFor(key) !== undefined || !doubtAbout(entry)) return false
    journal.apply(key, { type: 'requeued', notBeforeMs: 0 })
    return true
  }

  /** While a payment brings its funds together, refunds and the owner's payments go first if they need no such work. */
  #next(): Entry | undefined {
    const { rail, journal } = this.#parts
    const movesBefore = (entry: Entry): number | undefined => rail.movesBefore?.(this.#spendFor(entry))
    const next = journal.next(rail.asset, rail.outstanding?.())
    if (!next || !movesBefore(next)) return next
    return journal.urgent(rail.asset).find((entry) => movesBefore(entry) === 0) ?? next
  }

  /** The spend that the rail is given for the entry, which may pay others too. */
  #spendFor(entry: Entry): Spend {
    const key = this.#parts.coalescing?.transfers.keyFor(entry.order.key)
    return key === undefined ? spendOf(entry) : this.#spends.get(key)
  }

  async #begin(turn: Turn, entry: Entry): Promise<void> {
    const { journal, coalescing } = this.#parts
    const { key } = entry.order
    if (!(await this.#admit(turn, entry))) return
    await coalescing?.begin(turn, entry, (other) => this.#admit(turn, other))
    const { state, round } = journal.get(key)
    if (state === 'queued' && round === entry.round) journal.apply(key, { type: 'begun' })
  }

  /** After a restore, the agent that was lost may have made this very spend, given it up, or used up the allowance for it. */
  async #admit(turn: Turn, entry: Entry): Promise<boolean> {
    const { journal, doubtAbout, hold } = this.#parts
    const { key } = entry.order
    await turn.endIfMade(spendOf(entry))
    if (journal.get(key).state !== 'queued') return false
    const doubt = doubtAbout(entry)
    if (doubt) hold(entry, doubt)
    return !doubt
  }

  async #nap(delayMs: number): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>()
    const cancel = this.#parts.core.background.after('wallet', delayMs, resolve)
    this.#wake = resolve
    await promise
    cancel()
    // What woke the queue, such as an approval, is answered first.
    await this.#parts.core.store.durable()
    await new Promise<void>((go) => this.#parts.core.clock.soon(go))
  }
}
