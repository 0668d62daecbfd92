import * as z from 'zod'
import { DAY_MS, MINUTE_MS } from '../../base/async/clock.ts'
import type { Cell } from '../../base/store/store.ts'
import { formatAmount } from '../../base/values/amount.ts'
import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { amountSchema } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'
import type { TokenBudget } from './token-budget.ts'

const TIERS = ['normal', 'low', 'critical'] as const
type Tier = (typeof TIERS)[number]

const levelsSchema = z.object({ balance: z.enum(TIERS), budget: z.enum(TIERS) })
type Levels = z.infer<typeof levelsSchema>

const REVIEW_EVERY_MS = 10 * MINUTE_MS
const BALANCE_READER: Caller = {
  kind: 'delegate',
  role: 'schedule',
  name: 'tiers',
  grant: ['wallet.balance'],
  tainted: false,
}

const CONSEQUENCES: Record<keyof Levels, Record<Tier, string>> = {
  balance: {
    normal: 'No work is skipped for lack of funds.',
    low: 'Schedules and watchers that think or spend are skipped unless essential.',
    critical: 'Schedules, and the actions of watchers, are skipped unless essential.',
  },
  budget: {
    normal: 'No work is skipped for lack of tokens.',
    low: 'Schedules and watchers that think are skipped unless essential.',
    critical: 'What is left is kept for chat with you.',
  },
}

/** A tier is entered below its threshold, and left only a quarter above it, so that small changes do not move it to and fro. */
export function tierOf(level: bigint, low: bigint, critical: bigint, before: Tier): Tier {
  const isUnder = (threshold: bigint, wasUnder: boolean): boolean => level * 4n < threshold * (wasUnder ? 5n : 4n)
  if (isUnder(critical, before === 'critical')) return 'critical'
  return isUnder(low, before !== 'normal') ? 'low' : 'normal'
}

/** How well off the agent is, in money and in model tokens, and what it does without when it is not. */
export class Tiers {
  readonly #core: Core
  readonly #budget: TokenBudget
  readonly #low: Setting<bigint>
  readonly #critical: Setting<bigint>
  readonly #stored: Cell<Levels>
  readonly #askedAt: Cell<number>
  #levels: Levels

  constructor(core: Core, budget: TokenBudget) {
    const { settings, store, background } = core
    this.#core = core
    this.#budget = budget
    const threshold = (tier: Tier): Setting<bigint> =>
      settings.define({
        key: `${tier}_balance`,
        description: `Below this balance the tier is ${tier}: the agent sheds work and asks for funds. 0 is never.`,
        schema: amountSchema,
        initial: 0n,
      })
    this.#low = threshold('low')
    this.#critical = threshold('critical')
    this.#stored = store.cell('mind.tiers', levelsSchema)
    this.#askedAt = store.cell('mind.funds_asked_at', z.number())
    this.#levels = this.#stored.get() ?? { balance: 'normal', budget: 'normal' }

    const reviewSoon = (): void => void background.run('tier review', () => this.review())
    budget.settled.on(() => this.#reviewBudget())
    background.onStart(() => {
      for (const setting of [this.#low, this.#critical, budget.limit]) setting.changed.on(reviewSoon)
      // Income and spends are announced as notices.
      core.notices.on(({ kind }) => kind === 'tier' || kind === 'funds' || reviewSoon())
      background.every('tier review', REVIEW_EVERY_MS, () => this.review(), 0)
    })
  }

  get current(): Tier {
    return TIERS.findLast((tier) => tier === this.#levels.balance || tier === this.#levels.budget) ?? 'normal'
  }

  /** Whether a schedule's or a watcher's work is skipped now. A lack of tokens never holds up work that needs none. */
  skips(work: 'thinks' | 'spends' | 'free', essential: boolean): boolean {
    const { balance, budget } = this.#levels
    if (work === 'thinks' && (essential ? budget === 'critical' : budget !== 'normal')) return true
    return !essential && (work === 'free' ? balance === 'critical' : balance !== 'normal')
  }

  async review(): Promise<void> {
    this.#reviewBudget()
    const [low, critical] = [this.#low.get(), this.#critical.get()]
    const balance = low + critical === 0n ? 0n : await this.#balance()
    // A balance that cannot be read is not a balance of nothing.
    if (balance === undefined) return
    const before = this.#levels.balance
    const tier = tierOf(balance, low, critical, before)
    this.#move('balance', tier, `The balance is ${tier === 'normal' ? 'enough' : formatAmount(balance)}.`)
    if (TIERS.indexOf(tier) > TIERS.indexOf(before))
      this.#requestFunds(`The balance is down to ${formatAmount(balance)}.`)
  }

  /** Throws if a spend with these parameters would take the balance below `critical_balance`. */
  async assertAffordable(params: Json): Promise<void> {
    const reserve = this.#critical.get()
    const cost =
      amountSchema.safeParse(isObject(params) && (params.amount ?? params.max_price ?? params.budget)).data ?? 0n
    const balance = reserve === 0n ? undefined : await this.#balance()
    if (balance === undefined || balance - cost >= reserve) return
    throw new AgentError(
      'insufficient_funds',
      `Spending ${formatAmount(cost)} of ${formatAmount(balance)} would leave less than critical_balance, ${formatAmount(reserve)}, which is kept for essential work.`,
    )
  }

  /** Asks the owner for money, unless that was done in the last day. */
  askForFunds(why: string): void {
    if (this.#core.clock.now() - (this.#askedAt.get() ?? 0) >= DAY_MS) this.#requestFunds(why)
  }

  #requestFunds(why: string): void {
    const { notices, identity, clock } = this.#core
    this.#askedAt.set(clock.now())
    notices.emit({ kind: 'funds', text: `${why} Please send funds to ${identity.address}; \`agent fund\` shows how.` })
  }

  async #balance(): Promise<bigint | undefined> {
    const reply = await this.#core.gate.invoke(BALANCE_READER, 'wallet.balance', {})
    return amountSchema.safeParse(reply.ok && isObject(reply.result) && reply.result.balance).data
  }

  #reviewBudget(): void {
    const [left, limit] = [BigInt(this.#budget.left()), BigInt(this.#budget.limit.get())]
    const tier = tierOf(left, limit / 5n, limit / 20n, this.#levels.budget)
    this.#move('budget', tier, `The model has ${left} of its ${limit} daily tokens left.`)
  }

  #move(resource: keyof Levels, tier: Tier, why: string): void {
    if (this.#levels[resource] === tier) return
    this.#levels = { ...this.#levels, [resource]: tier }
    this.#stored.set(this.#levels)
    const text = `${why} The tier is ${this.current}. ${CONSEQUENCES[resource][tier]}`
    this.#core.notices.emit({ kind: 'tier', text, data: { tier: this.current } })
  }
}
