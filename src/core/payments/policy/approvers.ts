import * as z from 'zod'
import { DAY_MS } from '../../../base/async/clock.ts'
import { LEZ } from '../../../base/values/amount.ts'
import { isObject, type Json } from '../../../base/values/json.ts'
import { addressSchema, jsonText, listOf, wholeNumber } from '../../../base/values/schemas.ts'
import type { Approval } from '../../gate/approval-terms.ts'
import type { Quorum } from '../../gate/approvals.ts'
import type { Core } from '../../gate/core.ts'
import { type Setting, toJson } from '../../gate/settings.ts'
import { costsOf, type Order } from '../order.ts'
import type { Wallets } from '../wallets.ts'
import type { Charge } from './budgets.ts'
import { type Sum, sumSchema } from './sums.ts'
import type { Window, Windows } from './windows.ts'

const MAX_PEOPLE = 20

/** With any of these, one person could release what needs several, so loosening them needs several too. */
const GUARDED_SETTINGS = [
  'approvers',
  'per_tx_limit',
  'per_period_limit',
  'period_seconds',
  'asset_limits',
  'budgets',
  'allowed_recipients',
  // These say which tokens the limits count, and whose word it is that money has been paid in.
  'evm_tokens',
  'lez_tokens',
  'escrow_program',
  // These choose code that runs on the machine, and what it can read there.
  'skills_dir',
  'sandbox_folders',
  'trusted_commands',
]

/** A command in one of these that is `trusted` may run outside the sandbox, where it could read the keys. */
const COMMAND_SETTINGS = ['notify', 'mcp_servers']

type Rule = Quorum & { above: Sum[] }
type Costs = [asset: string, cost: bigint][]

function ruleSchema(wallets: Wallets): z.ZodType<Rule | null> {
  const sums = z.preprocess((given) => [given].flat(), z.array(sumSchema(wallets)).min(1).max(50))
  const rule = z
    .strictObject({ need: wholeNumber(1, MAX_PEOPLE), people: listOf(addressSchema, MAX_PEOPLE), above: sums })
    .refine(({ need, people }) => need <= people.length, '`need` is more than the number of different people.')
  return jsonText(rule.nullable())
}

/**
 * Approval by several of some named people. They decide every spend above a sum. That sum is also the most that the
 * owner alone can release in a day, so a large payment cannot be made in parts.
 */
export class Approvers {
  readonly #core: Core
  readonly #rule: Setting<Rule | null>
  readonly #wallets: Wallets
  readonly #windows: Windows

  constructor(core: Core, wallets: Wallets, windows: Windows) {
    this.#core = core
    this.#wallets = wallets
    this.#windows = windows
    this.#rule = core.settings.define<Rule | null>({
      key: 'approvers',
      description:
        'Several people must approve a spend above a sum: {"need": 2, "people": ["logos1…", …], "above": "100 LEZ"}.',
      schema: ruleSchema(wallets),
      initial: null,
    })
    core.approvals.approvers = {
      named: () => this.#rule.get() ?? undefined,
      mustDecide: (request) => this.#mustDecide(request),
    }
    core.permissions.bindsOwnerToo.push((skill, params) =>
      this.#loosensGuardedSetting(skill.name, params) ? 'It loosens a setting that the approvers guard.' : undefined,
    )
  }

  get isSet(): boolean {
    return this.#rule.get() !== null
  }

  /** Why the order must wait for the approvers, whoever asked for it. */
  reasonToHold(order: Order): { reason: string; limit: bigint; asset: string } | undefined {
    return this.#excess(costsOf(order), { isReleasedByOwner: order.allowedBy === 'owner' })
  }

  /** Counts an order that goes ahead on the owner's word alone. */
  count(order: Order, approvalId: string | undefined): void {
    const rule = this.#rule.get()
    if (!rule || order.allowedBy !== 'owner') return
    if (approvalId && this.#core.approvals.signersOf(approvalId).length >= rule.need) return
    for (const [asset, cost] of costsOf(order)) this.#windows.add(windowOf(asset), order.key, cost)
  }

  /** Whether a charge on a deposit goes ahead without them. The deposit was a spend, so these have a sum of their own. */
  allowsFromDeposit({ asset, amount }: Charge, { isReleasedByOwner }: { isReleasedByOwner: boolean }): boolean {
    return !this.#excess([[asset, amount]], { isReleasedByOwner }, depositsWindowOf)
  }

  /** Counts a charge on a deposit that goes ahead on the owner's word alone. */
  countFromDeposit({ key, asset, amount }: Charge): void {
    if (this.isSet) this.#windows.add(depositsWindowOf(asset), key, amount)
  }

  #mustDecide({ kind, terms }: Pick<Approval, 'kind' | 'terms'>): boolean {
    if (kind === 'call') return this.#loosensGuardedSetting(String(terms.skill), terms.params)
    if (kind !== 'spend') return false
    const order = {
      amount: BigInt(String(terms.amount)),
      asset: String(terms.asset ?? LEZ.symbol),
      maxFee: BigInt(String(terms.max_fee ?? 0)),
      feeAsset: String(terms.fee_asset ?? LEZ.symbol),
    }
    return this.#excess(costsOf(order), { isReleasedByOwner: true }) !== undefined
  }

  /** Of an asset that the rule does not name, the limits still let spends through, and the owner alone releases none. */
  #excess(
    costs: Costs,
    { isReleasedByOwner }: { isReleasedByOwner: boolean },
    windowFor = windowOf,
  ): ReturnType<Approvers['reasonToHold']> {
    const rule = this.#rule.get()
    for (const [asset, cost] of rule ? costs : []) {
      const named = rule?.above.find((sum) => sum.asset === asset)?.amount
      const limit = named ?? 0n
      const sum = this.#wallets.show(limit, asset)
      if (named !== undefined && cost > named) return { reason: `It is above ${sum}.`, limit, asset }
      if (isReleasedByOwner && cost > 0n && this.#windows.total(windowFor(asset)) + cost > limit) {
        return { reason: `The owner alone can release ${sum} in a day, and this would pass that.`, limit, asset }
      }
    }
    return undefined
  }

  #loosensGuardedSetting(skill: string, params: Json | undefined): boolean {
    if (!this.isSet || skill !== 'meta.configure' || !isObject(params)) return false
    const setting = this.#core.settings.get(String(params.key))
    const { key, schema } = setting.definition
    if (!GUARDED_SETTINGS.includes(key) && !COMMAND_SETTINGS.includes(key)) return false
    const next = schema.safeParse(params.value)
    if (GUARDED_SETTINGS.includes(key)) return !next.success || setting.loosenedBy(next.data)
    return next.success && hasTrustedCommand(toJson(next.data)) && setting.loosenedBy(next.data)
  }
}

function hasTrustedCommand(value: Json | undefined): boolean {
  if (!isObject(value)) return false
  return (value.command !== undefined && value.trusted === true) || Object.values(value).some(hasTrustedCommand)
}

function depositsWindowOf(asset: string): Window {
  return { ...windowOf(asset), name: `owner alone from deposits ${asset}` }
}

function windowOf(asset: string): Window {
  return { name: `owner alone ${asset}`, asset, periodMs: DAY_MS }
}
