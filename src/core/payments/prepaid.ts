import { least } from '../../base/values/amount.ts'
import type { Core } from '../gate/core.ts'
import type { Journal, Observation } from './journal.ts'
import type { Limits } from './limits.ts'
import type { Charge } from './policy/budgets.ts'
import type { Policy } from './policy/policy.ts'

type Parts = {
  core: Core
  journal: Journal
  limits: Limits
  policy: Policy
  availableIn(asset: string): bigint
}

/**
 * The rules and the books for what is paid out of a deposit. The deposit has left the wallet and counts in the period,
 * so a charge on it does neither. Each method writes in the open commit.
 */
export class Prepaid {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  /** Whether the charge needs no approval. `isOwners` says that the owner asked for exactly this. */
  allows(charge: Charge, isOwners: boolean): boolean {
    const { core, limits, policy } = this.#parts
    if (core.config.paused.get()) return false
    return isOwners || (charge.amount <= limits.perSpend(charge.asset) && !policy.reasonToHoldCharge(charge))
  }

  /** Counts the charge in the budgets, until `settle` says how much of it was really taken. */
  reserve(charge: Charge): void {
    this.#parts.policy.budgets.count(charge)
  }

  settle(key: string, taken: bigint): void {
    this.#parts.policy.release(key, taken)
  }

  /** Gives a charge its line in the history. That has the state `on_tab`, for no money moves with it. */
  record(line: Omit<Observation, 'feeAsset' | 'reference'>): void {
    this.#parts.journal.observe({ ...line, feeAsset: line.asset }, 'on_tab')
  }

  /** The most that one deposit may be without the owner, and what the period and the funds leave for all spends. */
  room(asset: string): { forOneSpend: bigint; inAll: bigint } {
    const { journal, limits, availableIn } = this.#parts
    const inAll = least(limits.allowance(journal.inFlight(asset).counted, asset), availableIn(asset))
    return { forOneSpend: limits.perSpend(asset), inAll }
  }
}
