import * as z from 'zod'
import { SECOND_MS } from '../../../base/async/clock.ts'
import { atLeastZero } from '../../../base/store/tally.ts'
import { least } from '../../../base/values/amount.ts'
import { secondsSchema } from '../../../base/values/duration.ts'
import { formatSeconds } from '../../../base/values/length-of-time.ts'
import { jsonText } from '../../../base/values/schemas.ts'
import { delegatesBehind } from '../../gate/authority.ts'
import type { Core } from '../../gate/core.ts'
import type { Setting } from '../../gate/settings.ts'
import type { Order } from '../order.ts'
import type { Wallets } from '../wallets.ts'
import { canonicalRecipient, recipientSchema, type Sum, sumSchema } from './sums.ts'
import type { Window, Windows } from './windows.ts'

const MAX_BUDGETS = 200
const SCOPES = ['contact', 'skill', 'schedule'] as const

/** What a budget looks at. `key` names the spend, so that it counts once. */
export type Charge = Spender & Pick<Order, 'key' | 'amount'> & { isFromDeposit?: boolean }
export type Spender = Pick<Order, 'asset' | 'recipient' | 'caller' | 'skill'>

type Budget = Partial<Record<(typeof SCOPES)[number], string>> & { amount: Sum; per: number }

export const budgetViewSchema = () =>
  z.object({
    contact: z.string().optional(),
    skill: z.string().optional(),
    schedule: z.string().optional(),
    asset: z.string(),
    amount: z.string(),
    period_seconds: z.number(),
    available: z.string(),
  })

function budgetsSchema(wallets: Wallets): z.ZodType<Budget[]> {
  const name = z.string().trim().toLowerCase().min(1).max(200).optional()
  const budget = z
    .strictObject({
      contact: recipientSchema.optional(),
      skill: name,
      schedule: name,
      amount: sumSchema(wallets),
      per: secondsSchema(1, 3660 * 86_400).default(86_400),
    })
    .refine((given) => SCOPES.filter((scope) => given[scope]).length === 1, 'Name one contact, skill or schedule.')
  const areDistinct = (budgets: Budget[]): boolean => new Set(budgets.map(nameOf)).size === budgets.length
  return jsonText(
    z.array(budget).max(MAX_BUDGETS).refine(areDistinct, 'Two budgets are for the same thing and period.'),
  )
}

/**
 * Further bounds beside the limits, each on what goes to one recipient, or is spent by one skill or schedule.
 *
 * A budget bounds two sums: what has left the wallet, and what has been paid for. They differ only for tabs, whose
 * deposits are in the first and whose tasks are in the second. So each is bound, and no money counts twice.
 */
export class Budgets {
  readonly #budgets: Setting<Budget[]>
  readonly #windows: Windows
  readonly #wallets: Wallets

  constructor({ settings }: Core, wallets: Wallets, windows: Windows) {
    this.#windows = windows
    this.#wallets = wallets
    this.#budgets = settings.define({
      key: 'budgets',
      description:
        'The most for one contact, skill or schedule without the owner: [{"contact": "logos1…", "amount": "5 LEZ", "per": "30 days"}].',
      schema: budgetsSchema(wallets),
      initial: [],
      tightens: (next, current) =>
        current.every((old) =>
          next.some((now) => nameOf(now) === nameOf(old) && now.amount.amount <= old.amount.amount),
        ),
    })
    let before = this.#budgets.get()
    this.#budgets.changed.on((now) => {
      const removed = before.filter((old) => !now.map(nameOf).includes(nameOf(old)))
      for (const window of removed.flatMap(windowsOf)) windows.clear(window)
      before = now
    })
  }

  get isEmpty(): boolean {
    return this.#budgets.get().length === 0
  }

  /** Why the charge needs the owner, if it does not fit in a budget. It must not have been counted yet. */
  reasonToHold(charge: Charge): { reason: string; limit: bigint } | undefined {
    const left = (budget: Budget): bigint =>
      charge.isFromDeposit ? this.#leftIn(paidWindowOf(budget), budget) : this.#left(budget)
    const over = this.#covering(charge).find((budget) => charge.amount > left(budget))
    if (!over) return undefined
    const show = (amount: bigint): string => this.#wallets.show(amount, charge.asset)
    const budget = `the budget for ${subjectOf(over)}: ${show(over.amount.amount)} in ${formatSeconds(over.per)}`
    const reason = `${show(charge.amount)} is over the ${show(left(over))} that is left of ${budget}.`
    return { reason, limit: over.amount.amount }
  }

  count(charge: Charge): void {
    for (const budget of this.#covering(charge)) {
      if (!charge.isFromDeposit) this.#windows.add(sentWindowOf(budget), charge.key, charge.amount)
      if (charge.skill !== 'tab.open') this.#windows.add(paidWindowOf(budget), charge.key, charge.amount)
    }
  }

  /** What may still leave the wallet under each budget that covers the spender. */
  leftFor(spender: Spender): bigint[] {
    return this.#covering(spender).map((budget) => this.#left(budget))
  }

  /** Money that left unrecorded, as before a restore, may have come out of any budget. */
  countLoss(key: string, amount: bigint | 'unknown', asset: string): void {
    for (const budget of this.#budgets.get()) {
      if (budget.amount.asset !== asset) continue
      const lost = amount === 'unknown' ? budget.amount.amount : amount
      for (const window of windowsOf(budget)) this.#windows.add(window, key, lost)
    }
  }

  describe(): z.infer<ReturnType<typeof budgetViewSchema>>[] {
    return this.#budgets.get().map((budget) => {
      const { amount: sum, per, ...scope } = budget
      return {
        ...scope,
        asset: sum.asset,
        amount: String(sum.amount),
        period_seconds: per,
        available: String(this.#left(budget)),
      }
    })
  }

  #left(budget: Budget): bigint {
    return least(this.#leftIn(sentWindowOf(budget), budget), this.#leftIn(paidWindowOf(budget), budget))
  }

  #leftIn(window: Window, budget: Budget): bigint {
    return atLeastZero(budget.amount.amount - this.#windows.total(window))
  }

  #covering({ asset, recipient, skill, caller }: Spender): Budget[] {
    if (this.isEmpty) return []
    const delegates = delegatesBehind(caller).map((name) => name.toLowerCase())
    const covers = (budget: Budget): boolean => {
      if (budget.contact) return budget.contact === canonicalRecipient(recipient)
      if (budget.skill) return budget.skill === skill || delegates.includes(budget.skill)
      return delegates.includes(`schedule:${budget.schedule}`) || delegates.includes(`watch:${budget.schedule}`)
    }
    return this.#budgets.get().filter((budget) => budget.amount.asset === asset && covers(budget))
  }
}

function subjectOf({ contact, skill, schedule }: Budget): string {
  return contact ?? (skill ? `the skill ${skill}` : `the schedule ${schedule}`)
}

function nameOf(budget: Budget): string {
  return `budget ${budget.per} ${budget.amount.asset} ${subjectOf(budget)}`
}

function paidWindowOf(budget: Budget): Window {
  return { name: nameOf(budget), asset: budget.amount.asset, periodMs: budget.per * SECOND_MS }
}

function sentWindowOf(budget: Budget): Window {
  return { ...paidWindowOf(budget), name: `sent under ${nameOf(budget)}` }
}

function windowsOf(budget: Budget): Window[] {
  return [sentWindowOf(budget), paidWindowOf(budget)]
}
