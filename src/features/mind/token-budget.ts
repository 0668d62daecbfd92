import * as z from 'zod'
import { DAY_MS, HOUR_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { grantCovers } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import { jsonText, wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'
import type { Endpoint } from './endpoint.ts'
import { unsettable } from './input-schemas.ts'

export type Usage = { input: number; output: number }

const WINDOW_HOURS = 24
const KEEP_DAYS = 90
const WATCHERS = 'watch:*'
/** Prices are for a million tokens, so tokens times a price is a cost in millionths. */
const MILLION = 1_000_000

const MIGRATIONS = [
  'CREATE TABLE model_usage (hour INTEGER PRIMARY KEY, tokens INTEGER NOT NULL) STRICT',
  `ALTER TABLE model_usage RENAME TO model_usage_by_hour;
   CREATE TABLE model_usage (
     hour INTEGER NOT NULL, origin TEXT NOT NULL, model TEXT NOT NULL, tokens INTEGER NOT NULL,
     cost_millionths INTEGER NOT NULL, PRIMARY KEY (hour, origin, model)
   ) STRICT;
   INSERT INTO model_usage SELECT hour, 'unknown', 'unknown', tokens, 0 FROM model_usage_by_hour;
   DROP TABLE model_usage_by_hour`,
]

const tokensSchema = wholeNumber(0, Number.MAX_SAFE_INTEGER)
const moneySchema = z
  .union([z.number(), z.string().trim().min(1).transform(Number)])
  .pipe(z.number().min(0).max(MILLION))
const lineSchema = z.object({
  day: z.string(),
  origin: z.string(),
  model: z.string(),
  tokens: z.number(),
  cost: z.number(),
})

/** What the models have used, and the caps on any 24 hours. A request is charged before it is sent, so a crash forgets none. */
export class TokenBudget {
  readonly settled = new Emitter<void>()
  readonly limit: Setting<number>
  readonly #originLimits: Setting<Record<string, number>>
  readonly #costLimit: Setting<number | null>
  readonly #prices: Setting<Record<string, Usage>>
  readonly #core: Core

  constructor(core: Core) {
    const { settings, store, retention } = core
    this.#core = core
    this.limit = settings.define({
      key: 'model_daily_tokens',
      aliases: ['model_budget'],
      description: 'The most tokens, in and out, that the model may use in any 24 hours.',
      schema: tokensSchema,
      initial: 2_000_000,
      tightens: (next, current) => next < current,
    })
    this.#originLimits = settings.define({
      key: 'model_daily_tokens_for',
      description: 'Daily tokens for one kind of work: `{"chat": N, "schedule:news": N, "watch:*": N}`.',
      schema: jsonText(z.record(z.string().trim().toLowerCase(), tokensSchema)),
      initial: {},
      tightens: (next, current) =>
        Object.entries(current).every(([work, most]) => (next[work] ?? Infinity) <= most) &&
        // A first cap for a watcher takes it out of the half that watchers share.
        Object.keys(next).every((work) => work in current || !mayCoverWatchers(work)),
    })
    this.#prices = settings.define({
      key: 'model_prices',
      description: 'What a million tokens cost, by model: `{"NAME": {"input": 3, "output": 15}}`.',
      schema: jsonText(z.record(z.string(), z.strictObject({ input: moneySchema, output: moneySchema }))),
      initial: {},
    })
    this.#costLimit = settings.define({
      key: 'model_daily_cost',
      description: 'The most that the models may cost in any 24 hours, in the currency of model_prices.',
      schema: unsettable(moneySchema),
      initial: null,
      tightens: (next, current) => (next ?? Infinity) < (current ?? Infinity),
    })
    store.migrate('model_usage', MIGRATIONS)
    retention.keep(KEEP_DAYS * DAY_MS, `DELETE FROM model_usage WHERE (hour + 1) * ${HOUR_MS} <= ?`)
    this.#addUsageSkill()
  }

  left(): number {
    return Math.max(0, this.limit.get() - this.#used('tokens'))
  }

  /** Whether more than half of the tokens, or of the money, has been used. */
  isHalfUsed(): boolean {
    return this.left() < this.limit.get() / 2 || this.#spent() > (this.#costLimit.get() ?? Infinity) / 2
  }

  /** Sets `most` aside, or throws. The function returned replaces it with what was really used. */
  reserve(origin: string, { model, key }: Pick<Endpoint, 'model' | 'key'>, most: Usage): (used: Usage) => void {
    const prices = Object.entries(this.#prices.get())
    // The owner may name a model as in the setting `model`, with its provider before it.
    const [, price] = prices.find(([name]) => name === model || name.endsWith(`:${model}`)) ?? []
    // A server that asks for a key is taken to charge.
    if (!price && key !== '' && this.#costLimit.get() !== null) {
      const advice = 'Add it to model_prices, with 0 if it is free.'
      throw new AgentError('limit_exceeded', `model_daily_cost is set, and ${model} has no price. ${advice}`)
    }
    const costOf = ({ input, output }: Usage) => Math.ceil(input * (price?.input ?? 0) + output * (price?.output ?? 0))
    const tokens = most.input + most.output
    this.#assertAllowed(origin, tokens, costOf(most))

    const hour = this.#hour()
    const charge = (moreTokens: number, moreCost: number): unknown =>
      this.#core.store.run(
        `INSERT INTO model_usage (hour, origin, model, tokens, cost_millionths) VALUES (?, ?, ?, ?, ?) ON CONFLICT
         DO UPDATE SET tokens = tokens + excluded.tokens, cost_millionths = cost_millionths + excluded.cost_millionths`,
        hour,
        origin,
        model,
        moreTokens,
        moreCost,
      )
    charge(tokens, costOf(most))
    return (used) => {
      charge(used.input + used.output - tokens, costOf(used) - costOf(most))
      this.#core.counters.add('model_tokens', used.input + used.output)
      this.settled.emit()
    }
  }

  #assertAllowed(origin: string, tokens: number, cost: number): void {
    const check = (setting: string, unit: string, needed: number, used: number, limit: number): void => {
      if (needed === 0 || used + needed <= limit) return
      const left = Number(Math.max(0, limit - used).toFixed(6))
      const state = `The model's budget has ${left} of ${limit}${unit} left, and this step may need ${needed}.`
      throw new AgentError('limit_exceeded', `${state} Wait, or raise ${setting}.`)
    }
    check('model_daily_tokens', ' tokens', tokens, this.#used('tokens'), this.limit.get())
    const given = Object.entries(this.#originLimits.get()).filter(([work]) => grantCovers([work], origin))
    for (const [work, limit] of given) {
      check('model_daily_tokens_for', ` tokens for ${work}`, tokens, this.#used('tokens', work), limit)
    }
    const costLimit = this.#costLimit.get() ?? Infinity
    check('model_daily_cost', ' in money', cost / MILLION, this.#spent(), costLimit)
    // Strangers can set a watcher off. So unless the owner gives one a cap, half of each budget stays for other work.
    if (given.length > 0 || !grantCovers([WATCHERS], origin)) return
    const half = Math.floor(this.limit.get() / 2)
    check('model_daily_tokens_for', ` tokens for ${WATCHERS}`, tokens, this.#used('tokens', WATCHERS), half)
    check('model_daily_cost', ` in money for ${WATCHERS}`, cost / MILLION, this.#spent(WATCHERS), costLimit / 2)
  }

  #spent(origins = '*'): number {
    return this.#used('cost_millionths', origins) / MILLION
  }

  #used(column: 'tokens' | 'cost_millionths', origins = '*'): number {
    const sql = `SELECT total(${column}) FROM model_usage WHERE hour >= ? AND origin GLOB ?`
    return this.#core.store.count(sql, this.#hour() - WINDOW_HOURS, origins)
  }

  #hour(): number {
    return Math.floor(this.#core.clock.now() / HOUR_MS)
  }

  #addUsageSkill(): void {
    const { skills, store } = this.#core
    skills.add({
      name: 'model.usage',
      description: 'Shows the tokens that the models have used, and their cost, by day (UTC), kind of work and model.',
      effect: 'read',
      trustedResult: true,
      input: z.strictObject({ days: wholeNumber(1, KEEP_DAYS).default(7).describe('How many days, with today.') }),
      output: () => z.object({ usage: z.array(lineSchema) }),
      run: ({ days }) => ({
        usage: store.rows(
          lineSchema,
          `SELECT date(hour * 3600, 'unixepoch') AS day, origin, model, total(tokens) AS tokens,
             total(cost_millionths) / ${MILLION} AS cost
           FROM model_usage WHERE hour >= ? AND tokens > 0 GROUP BY 1, 2, 3 ORDER BY 1 DESC, 2, 3`,
          (Math.floor(this.#hour() / 24) - days + 1) * 24,
        ),
      }),
    })
  }
}

function mayCoverWatchers(work: string): boolean {
  return grantCovers([work], WATCHERS) || grantCovers([WATCHERS], work)
}
