import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import { storedAmount } from '../../base/store/rows.ts'
import type { Cell } from '../../base/store/store.ts'
import { atLeastZero, Tally } from '../../base/store/tally.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { amountSchema, wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../gate/core.ts'
import type { Setting } from '../gate/settings.ts'

const MIGRATIONS = [
  `CREATE TABLE spending_window (
     amount TEXT, running_ms INTEGER NOT NULL, wall_ms INTEGER NOT NULL, chain_ms INTEGER NOT NULL
   ) STRICT`,
]

/** `amount` is NULL for a spend of unknown size. The three times are those at which it began to count. */
const windowRow = z.object({
  id: z.number(),
  amount: storedAmount.nullable(),
  running_ms: z.number(),
  wall_ms: z.number(),
  chain_ms: z.number(),
})

/**
 * What the agent may spend without asking.
 *
 * A spend leaves the sliding window once the agent has run for a whole period since, or once both the machine's clock
 * and the chain's say that a period has passed. So time while the agent was down counts, and no clock change does.
 */
export class Limits {
  readonly perTransaction: Setting<bigint>
  readonly #perPeriod: Setting<bigint | null>
  readonly #periodSeconds: Setting<number>
  readonly #core: Core
  readonly #chainTimeMs: () => number
  readonly #spent: Tally
  /** How many spends of unknown size the window holds. */
  readonly #unknown: Tally
  readonly #savedRunningMs: Cell<number>
  readonly #runningOffsetMs: number

  constructor(core: Core, chainTimeMs: () => number) {
    const { store, settings, clock } = core
    store.migrate('limits', MIGRATIONS)
    this.#core = core
    this.#chainTimeMs = chainTimeMs
    this.#spent = new Tally(store, 'spending.window')
    this.#unknown = new Tally(store, 'spending.unknown')
    this.#savedRunningMs = store.cell('spending.running_ms', z.number())
    this.#runningOffsetMs = (this.#savedRunningMs.get() ?? 0) - clock.elapsedMs()
    core.background.onStop(() => this.#savedRunningMs.set(this.#runningMs()))

    this.perTransaction = settings.define({
      key: 'per_tx_limit',
      aliases: ['spending_limit'],
      description: 'The most that one spend may cost without the owner. 0 holds every spend.',
      schema: amountSchema,
      initial: 0n,
      tightens: (next, current) => next <= current,
    })
    this.#perPeriod = settings.define<bigint | null>({
      key: 'per_period_limit',
      aliases: ['period_limit'],
      description: 'The most that may be spent in any one period without the owner. Unset, it equals per_tx_limit.',
      schema: amountSchema.nullable(),
      initial: null,
      tightens: (next) => (next ?? this.perTransaction.get()) <= this.#periodLimit(),
    })
    this.#periodSeconds = settings.define({
      key: 'period_seconds',
      description: 'The length of the sliding window for per_period_limit.',
      schema: wholeNumber(1, 3660 * 86_400),
      initial: 86_400,
      tightens: (next, current) => next >= current,
    })
  }

  /** Why `cost` needs the owner, if it does, while `inFlight` is already on its way. */
  reasonToHold(cost: bigint, inFlight: bigint): { reason: string; limit: bigint } | undefined {
    const perTransaction = this.perTransaction.get()
    if (cost > perTransaction) {
      return { reason: `${cost} is over the per-transaction limit of ${perTransaction}.`, limit: perTransaction }
    }
    const left = this.#allowance(inFlight)
    if (cost <= left) return undefined
    const limit = this.#periodLimit()
    const reason =
      this.#unknown.get() > 0n
        ? 'The agent was restored and cannot tell what it spent before, so it asks for one period.'
        : `${cost} is over the ${left} that is left of the period limit of ${limit}.`
    return { reason, limit }
  }

  /** Counts a spend from now. One of unknown size takes the whole allowance. */
  record(amount: bigint | 'unknown'): void {
    if (amount === 0n) return
    const { store, clock } = this.#core
    store.insert('spending_window', {
      amount: amount === 'unknown' ? null : String(amount),
      running_ms: this.#runningMs(),
      wall_ms: Math.ceil(clock.now()),
      chain_ms: this.#chainTimeMs(),
    })
    this.#savedRunningMs.set(this.#runningMs())
    this.#count(amount, 1n)
  }

  describe(inFlight: bigint): JsonObject {
    const allowance = this.#allowance(inFlight)
    return {
      per_tx_limit: String(this.perTransaction.get()),
      per_period_limit: String(this.#periodLimit()),
      period_seconds: this.#periodSeconds.get(),
      spent_in_period: String(this.#spent.get() + inFlight),
      allowance_left: String(allowance),
    }
  }

  #periodLimit(): bigint {
    return this.#perPeriod.get() ?? this.perTransaction.get()
  }

  #allowance(inFlight: bigint): bigint {
    this.#slide()
    return this.#unknown.get() > 0n ? 0n : atLeastZero(this.#periodLimit() - this.#spent.get() - inFlight)
  }

  #slide(): void {
    const { store, clock } = this.#core
    const periodMs = this.#periodSeconds.get() * SECOND_MS
    for (;;) {
      const oldest = store.row(windowRow, 'SELECT rowid AS id, * FROM spending_window ORDER BY rowid LIMIT 1')
      if (!oldest) return
      const witnessedMs = Math.min(clock.now() - oldest.wall_ms, this.#chainTimeMs() - oldest.chain_ms)
      if (Math.max(this.#runningMs() - oldest.running_ms, witnessedMs) < periodMs) return
      store.run('DELETE FROM spending_window WHERE rowid = ?', oldest.id)
      this.#count(oldest.amount ?? 'unknown', -1n)
    }
  }

  #count(amount: bigint | 'unknown', sign: bigint): void {
    if (amount === 'unknown') this.#unknown.add(sign)
    else this.#spent.add(sign * amount)
  }

  #runningMs(): number {
    return Math.floor(this.#runningOffsetMs + this.#core.clock.elapsedMs())
  }
}
