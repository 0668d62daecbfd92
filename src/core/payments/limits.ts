import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import { storedAmount } from '../../base/store/rows.ts'
import type { Cell } from '../../base/store/store.ts'
import { atLeastZero, Tally } from '../../base/store/tally.ts'
import { assetNamed, LEZ, parseAmount, parseBaseUnits } from '../../base/values/amount.ts'
import { secondsSchema } from '../../base/values/duration.ts'
import { amountSchema, jsonText, parsedBy } from '../../base/values/schemas.ts'
import type { Core } from '../gate/core.ts'
import type { Setting } from '../gate/settings.ts'
import { tallyName } from './journal.ts'
import type { Wallets } from './wallets.ts'

const MIGRATIONS = [
  `CREATE TABLE spending_window (
     amount TEXT, running_ms INTEGER NOT NULL, wall_ms INTEGER NOT NULL, chain_ms INTEGER NOT NULL
   ) STRICT`,
  `ALTER TABLE spending_window ADD COLUMN asset TEXT NOT NULL DEFAULT 'LEZ';
   CREATE INDEX spending_window_by_asset ON spending_window (asset)`,
]

type AssetLimit = { per_tx: bigint; per_period: bigint }
const NO_LIMIT: AssetLimit = { per_tx: 0n, per_period: 0n }

/** Its keys are symbols in upper case. Base units need no wallet to read them, so the limits outlast a start without one. */
function assetLimitsSchema(wallets: Wallets): z.ZodType<Map<string, AssetLimit>> {
  const amount = z.union([z.string(), z.number()])
  const given = z.record(
    z
      .string()
      .max(32)
      .refine((symbol) => symbol.trim().toUpperCase() !== LEZ.symbol, 'LEZ has per_tx_limit and per_period_limit.'),
    z.strictObject({ per_tx: amount, per_period: amount.optional() }),
  )
  function read(limits: z.infer<typeof given>): Map<string, AssetLimit> {
    return new Map(
      Object.entries(limits).map(([symbol, { per_tx, per_period = per_tx }]) => {
        const asset = wallets.asset(symbol.trim()) ?? assetNamed(symbol.trim().toUpperCase())
        const parse = (value: unknown): bigint => (asset ? parseAmount(value, asset) : parseBaseUnits(value))
        return [symbol.trim().toUpperCase(), { per_tx: parse(per_tx), per_period: parse(per_period) }]
      }),
    )
  }
  return jsonText(given.transform(parsedBy(read)))
}

/** What `Limits.describe` gives, for the skills that show an asset's limits. */
export const limitsViewSchema = () =>
  z.object({
    per_tx_limit: z.string(),
    per_period_limit: z.string(),
    period_seconds: z.number(),
    spent_in_period: z.string(),
    allowance_left: z.string(),
  })

/** When a spend began to count: by the time that the agent has run, by the machine's clock and by the chain's. */
export const momentRow = z.object({ running_ms: z.number(), wall_ms: z.number(), chain_ms: z.number() })
type Moment = z.infer<typeof momentRow>

/** `amount` is NULL for a spend of unknown size. */
const windowRow = momentRow.extend({ id: z.number(), amount: storedAmount.nullable() })

/**
 * What the agent may spend of each asset without asking. An asset with no limits holds every spend.
 *
 * A spend leaves the sliding window once the agent has run for a whole period since, or once both the machine's clock
 * and the chain's say that a period has passed. So time while the agent was down counts, and no clock change does.
 */
export class Limits {
  readonly perTransaction: Setting<bigint>
  readonly #perPeriod: Setting<bigint | null>
  readonly #periodSeconds: Setting<number>
  readonly #core: Core
  readonly #ofOtherAssets: Setting<Map<string, AssetLimit>>
  readonly #wallets: Wallets
  /** For each asset, what its window holds, and how many spends of unknown size. */
  readonly #windows = new Map<string, { spent: Tally; unknown: Tally }>()
  readonly #savedRunningMs: Cell<number>
  readonly #runningOffsetMs: number

  constructor(core: Core, wallets: Wallets) {
    const { store, settings, clock } = core
    store.migrate('limits', MIGRATIONS)
    this.#core = core
    this.#wallets = wallets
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
      tightens: (next) => (next ?? this.perTransaction.get()) <= this.#limitOf(LEZ.symbol).per_period,
    })
    this.#periodSeconds = settings.define({
      key: 'period_seconds',
      description: 'The length of the sliding window for per_period_limit.',
      schema: secondsSchema(1, 3660 * 86_400),
      initial: 86_400,
      tightens: (next, current) => next >= current,
    })
    this.#ofOtherAssets = settings.define({
      key: 'asset_limits',
      description:
        'The limits of assets other than LEZ, as {"USDC": {"per_tx": "2 USDC", "per_period": "20 USDC"}}. An asset with none holds every spend.',
      schema: assetLimitsSchema(wallets),
      initial: new Map(),
      tightens: (next, current) =>
        [...next].every(([symbol, { per_tx, per_period }]) => {
          const before = current.get(symbol) ?? NO_LIMIT
          return per_tx <= before.per_tx && per_period <= before.per_period
        }),
    })
  }

  /** Why `cost` needs the owner, if it does, while `inFlight` is already on its way. */
  reasonToHold(cost: bigint, inFlight: bigint, asset = LEZ.symbol): { reason: string; limit: bigint } | undefined {
    const { per_tx: perTransaction, per_period: limit } = this.#limitOf(asset)
    const show = (amount: bigint): string => this.#wallets.show(amount, asset)
    if (cost > perTransaction) {
      return {
        reason: `${show(cost)} is over the per-transaction limit of ${show(perTransaction)}.`,
        limit: perTransaction,
      }
    }
    const left = this.allowance(inFlight, asset)
    if (cost <= left) return undefined
    const reason =
      this.#windowOf(asset).unknown.get() > 0n
        ? 'The agent was restored and cannot tell what it spent before, so it asks for one period.'
        : `${show(cost)} is over the ${show(left)} that is left of the period limit of ${show(limit)}.`
    return { reason, limit }
  }

  /** Counts a spend from now. One of unknown size takes the whole allowance. */
  record(amount: bigint | 'unknown', asset = LEZ.symbol): void {
    if (amount === 0n) return
    const row = { amount: amount === 'unknown' ? null : String(amount), ...this.moment(asset), asset }
    this.#core.store.insert('spending_window', row)
    this.#count(amount, 1n, asset)
  }

  moment(asset: string): Moment {
    const running_ms = this.#runningMs()
    this.#savedRunningMs.set(running_ms)
    return { running_ms, wall_ms: Math.ceil(this.#core.clock.now()), chain_ms: this.#chainTimeMs(asset) }
  }

  /** The time that has certainly passed. */
  msSince({ running_ms, wall_ms, chain_ms }: Moment, asset: string): number {
    const witnessedMs = Math.min(this.#core.clock.now() - wall_ms, this.#chainTimeMs(asset) - chain_ms)
    return Math.max(this.#runningMs() - running_ms, witnessedMs)
  }

  describe(inFlight: bigint, asset = LEZ.symbol): z.infer<ReturnType<typeof limitsViewSchema>> {
    const allowance = this.allowance(inFlight, asset)
    const { per_tx, per_period } = this.#limitOf(asset)
    return {
      per_tx_limit: String(per_tx),
      per_period_limit: String(per_period),
      period_seconds: this.#periodSeconds.get(),
      spent_in_period: String(this.#windowOf(asset).spent.get() + inFlight),
      allowance_left: String(allowance),
    }
  }

  #limitOf(asset: string): AssetLimit {
    if (asset !== LEZ.symbol) return this.#ofOtherAssets.get().get(asset.toUpperCase()) ?? NO_LIMIT
    return { per_tx: this.perTransaction.get(), per_period: this.#perPeriod.get() ?? this.perTransaction.get() }
  }

  #windowOf(asset: string): { spent: Tally; unknown: Tally } {
    const tally = (name: string): Tally => new Tally(this.#core.store, tallyName(name, asset))
    const window = this.#windows.get(asset) ?? { spent: tally('window'), unknown: tally('unknown') }
    this.#windows.set(asset, window)
    return window
  }

  #chainTimeMs(asset: string): number {
    return this.#wallets.find(asset)?.rail.head()?.timeMs ?? 0
  }

  perSpend(asset: string): bigint {
    return this.#limitOf(asset).per_tx
  }

  /** What is left of the period's limit. */
  allowance(inFlight: bigint, asset: string): bigint {
    this.#slide(asset)
    const { spent, unknown } = this.#windowOf(asset)
    return unknown.get() > 0n ? 0n : atLeastZero(this.#limitOf(asset).per_period - spent.get() - inFlight)
  }

  #slide(asset: string): void {
    const sql = 'SELECT rowid AS id, * FROM spending_window WHERE asset = ? ORDER BY rowid LIMIT 1'
    const { store } = this.#core
    const periodMs = this.#periodSeconds.get() * SECOND_MS
    for (;;) {
      const oldest = store.row(windowRow, sql, asset)
      if (!oldest || this.msSince(oldest, asset) < periodMs) return
      store.run('DELETE FROM spending_window WHERE rowid = ?', oldest.id)
      this.#count(oldest.amount ?? 'unknown', -1n, asset)
    }
  }

  #count(amount: bigint | 'unknown', sign: bigint, asset: string): void {
    const { spent, unknown } = this.#windowOf(asset)
    if (amount === 'unknown') unknown.add(sign)
    else spent.add(sign * amount)
  }

  #runningMs(): number {
    return Math.floor(this.#runningOffsetMs + this.#core.clock.elapsedMs())
  }
}
