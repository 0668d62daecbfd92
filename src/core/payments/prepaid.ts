import { least } from '../../base/values/amount.ts'
import type { Core } from '../gate/core.ts'
import type { Journal, Observation } from './journal.ts'
import type { Limits } from './limits.ts'
import type { Charge, Spender } from './policy/budgets.ts'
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
    const { core, policy } = this.#parts
    if (core.config.paused.get()) return false
    const needsOwner = this.#needsOwner(charge)
    return (isOwners || !needsOwner) && policy.approvers.allowsFromDeposit(charge, { isReleasedByOwner: needsOwner })
  }

  /** Counts the charge in the budgets, until `settle` says how much of it was really taken. */
  reserve(charge: Charge): void {
    const { approvers, budgets } = this.#parts.policy
    if (approvers.isSet && this.#needsOwner(charge)) approvers.countFromDeposit(charge)
    budgets.count({ ...charge, isFromDeposit: true })
  }

  /** Only `taken` counts in the budgets from now on. That goes for any payment of which the rest has come back. */
  settle(key: string, taken: bigint): void {
    this.#parts.policy.release(key, taken)
  }

  /** Gives a charge its line in the history. That has the state `on_tab`, for no money moves with it. */
  record(line: Omit<Observation, 'feeAsset' | 'reference'>): void {
    this.#parts.journal.observe({ ...line, feeAsset: line.asset }, 'on_tab')
  }

  /** The most that one deposit may be without the owner, and what the period, budgets and funds leave in all. */
  room(spender: Spender): { forOneSpend: bigint; inAll: bigint } {
    const { journal, limits, policy, availableIn } = this.#parts
    const { asset } = spender
    const allowance = limits.allowance(journal.inFlight(asset).counted, asset)
    const inAll = least(allowance, availableIn(asset), ...policy.budgets.leftFor(spender))
    return { forOneSpend: limits.perSpend(asset), inAll }
  }

  #needsOwner(charge: Charge): boolean {
    const { limits, policy } = this.#parts
    if (charge.amount > limits.perSpend(charge.asset)) return true
    return policy.reasonToHoldCharge({ ...charge, isFromDeposit: true }) !== undefined
  }
}
