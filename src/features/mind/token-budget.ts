import { HOUR_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'

const WINDOW_HOURS = 24

const MIGRATIONS = ['CREATE TABLE model_usage (hour INTEGER PRIMARY KEY, tokens INTEGER NOT NULL) STRICT']

/** The tokens used in the last 24 hours. A request is charged before it is sent, so a crash forgets none. */
export class TokenBudget {
  readonly settled = new Emitter<void>()
  readonly limit: Setting<number>
  readonly #core: Core

  constructor(core: Core, limit: Setting<number>) {
    this.#core = core
    this.limit = limit
    core.store.migrate('model_usage', MIGRATIONS)
    core.retention.keep(WINDOW_HOURS * HOUR_MS, `DELETE FROM model_usage WHERE (hour + 1) * ${HOUR_MS} <= ?`)
  }

  used(): number {
    return this.#core.store.count('SELECT total(tokens) FROM model_usage WHERE hour >= ?', this.#hour() - WINDOW_HOURS)
  }

  left(): number {
    return Math.max(0, this.limit.get() - this.used())
  }

  /** Sets `tokens` aside, or throws. The function returned replaces them with what was really used. */
  reserve(tokens: number): (used: number) => void {
    if (tokens > this.left()) {
      throw new AgentError(
        'limit_exceeded',
        `The model's budget has ${this.left()} of ${this.limit.get()} tokens left, and this step may need ${tokens}. ` +
          'Wait, or raise model_daily_tokens.',
      )
    }
    const hour = this.#hour()
    this.#charge(hour, tokens)
    return (used) => {
      this.#charge(hour, used - tokens)
      this.#core.counters.add('model_tokens', used)
      this.settled.emit()
    }
  }

  #charge(hour: number, tokens: number): void {
    const sql =
      'INSERT INTO model_usage (hour, tokens) VALUES (?, ?) ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens'
    this.#core.store.run(sql, hour, tokens)
  }

  #hour(): number {
    return Math.floor(this.#core.clock.now() / HOUR_MS)
  }
}
