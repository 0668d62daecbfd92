import { randomUUID } from 'node:crypto'
import { listOf } from '../../../base/values/schemas.ts'
import type { Core } from '../../gate/core.ts'
import type { Setting } from '../../gate/settings.ts'
import { type Entry, isPending } from '../entry.ts'
import type { Limits } from '../limits.ts'
import type { Order } from '../order.ts'
import type { Wallets } from '../wallets.ts'
import { Approvers } from './approvers.ts'
import { Budgets, type Charge } from './budgets.ts'
import { canonicalRecipient, recipientSchema } from './sums.ts'
import { Windows } from './windows.ts'

const MAX_ALLOWED = 10_000

export type Hold = { reason: string; limit: bigint; asset: string }

/** The owner's rules beside the limits: budgets, a list of who may be paid, and approvers. None of them widens a limit. */
export class Policy {
  readonly budgets: Budgets
  readonly approvers: Approvers
  readonly windows: Windows
  readonly #allowed: Setting<string[] | null>

  constructor(core: Core, wallets: Wallets, limits: Limits) {
    this.windows = new Windows(core.store, limits)
    this.budgets = new Budgets(core, wallets, this.windows)
    this.approvers = new Approvers(core, wallets, this.windows)
    this.#allowed = core.settings.define<string[] | null>({
      key: 'allowed_recipients',
      description: 'Unless it is null, a spend for anyone who is not on this list waits for the owner.',
      schema: listOf(recipientSchema, MAX_ALLOWED).nullable(),
      initial: null,
      tightens: (next, current) => current === null || (next?.every((name) => current.includes(name)) ?? false),
    })
  }

  /** Why a new order must wait, if it must. The owner's word overrides all but the approvers. */
  reasonToHold(order: Order): Hold | undefined {
    if (order.allowedBy === 'exempt') return undefined
    const forApprovers = this.approvers.reasonToHold(order)
    return forApprovers ?? (order.allowedBy === 'limits' ? this.reasonToHoldCharge(order) : undefined)
  }

  /** The part of the policy that also binds what is paid with no order of its own, as a task on a tab is. */
  reasonToHoldCharge(charge: Charge): Hold | undefined {
    const { asset, recipient } = charge
    if (this.#allowed.get()?.includes(canonicalRecipient(recipient)) === false) {
      return { reason: `${recipient} is not among the allowed recipients.`, limit: 0n, asset }
    }
    const over = this.budgets.reasonToHold(charge)
    return over && { ...over, asset }
  }

  /** A spend counts from when it is queued, and stops counting if it turns out not to be made. */
  follow(entry: Entry): void {
    const { order } = entry
    if (order.allowedBy === 'exempt' || (this.budgets.isEmpty && !this.approvers.isSet)) return
    if (isPending(entry)) {
      this.budgets.count(order)
      this.approvers.count(order, entry.approvalId)
    } else if (entry.state !== 'executed') {
      this.windows.release(order.key)
    }
  }

  /** Takes a charge that came back out of the budgets and the owner's daily sum, but for the part that was `kept`. */
  release(key: string, kept = 0n): void {
    if (!this.budgets.isEmpty || this.approvers.isSet) this.windows.release(key, kept)
  }

  noteLoss(amount: bigint | 'unknown', asset: string): void {
    if (!this.budgets.isEmpty) this.budgets.countLoss(`loss:${randomUUID()}`, amount, asset)
  }
}
