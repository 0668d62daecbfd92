import { formatAmountOf, sumOf } from '../../../base/values/amount.ts'
import { hasCode } from '../../../base/values/errors.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Decision } from '../../../core/gate/approvals.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Payments } from '../../../core/payments/payments.ts'
import type { Debts } from '../peers/debts.ts'
import { type Balance, signOnTab, TAB_BALANCE_FRAME } from '../protocol/tab-extension.ts'
import { taskIdIn } from '../task-record.ts'
import {
  depositedOn,
  depositInvoiceKeyOf,
  landedOf,
  partiesAsSeller,
  restsOf,
  type SellerTab,
  type TakenDeposit,
  withDeposit,
} from './tab.ts'
import type { TabTable } from './tab-table.ts'

/** The kind of the approval in which the owner decides about the rest of a deposit. */
const REST_QUESTION = 'tab-refund'

const DOUBTS: Record<NonNullable<TakenDeposit['doubt']>, string> = {
  silence: 'The agent was restored, and the buyer has not said what it spent since the backup.',
  spent: 'The agent was restored, and had spent from the deposit, so it may have earned more than the buyer says.',
  'refund-failed': "The refund could not reach the buyer's address.",
}

type Parts = { core: Core; channel: Channel; payments: Payments; debts: Debts; tabs: TabTable<SellerTab> }

/** Decides what becomes of the deposits that a seller has set aside: each is kept, or its rest goes back, once. */
export class Settlement {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
    parts.core.approvals.decided.on((decision) => this.#ownerDecided(decision))
    parts.payments.invoicing.refundFailed.on(({ key }) => {
      const id = taskIdIn(key, depositInvoiceKeyOf)
      const found = id === undefined ? undefined : parts.tabs.findDeposit(id)
      if (found) this.settle(withDeposit(found.tab, { ...found.deposit, state: 'received', doubt: 'refund-failed' }))
    })
  }

  /** Saves the tab. It frees the deposits that are used up, and once the tab has closed, sends back the others' rests. */
  settle(given: SellerTab): SellerTab {
    const { core, tabs, debts } = this.#parts
    const closes = given.state === 'closing' && given.reserved === 0n
    let tab: SellerTab = closes ? { ...given, state: 'closed' } : given
    const answered: string[] = []
    for (const { deposit, rest } of restsOf(landedOf(tab), tab.total)) {
      const next = this.#next(tab, deposit, rest)
      if (next !== deposit) tab = withDeposit(tab, next)
      if (deposit.approvalId && !next.approvalId) answered.push(deposit.approvalId)
    }
    tabs.save(tab)
    if (tab.state !== 'closed') return tab
    for (const approvalId of answered) core.approvals.withdraw(approvalId)
    const owed = restsOf(landedOf(tab), tab.total).filter(({ deposit }) => deposit.state === 'owed')
    const amount = sumOf(owed.map(({ rest }) => rest))
    debts.set(
      `tab-rest:${tab.id}`,
      amount > 0n ? { peer: tab.peer, owedTo: 'them', asset: tab.asset, amount } : undefined,
    )
    // The last task's own answer, which is queued after this step, must reach the buyer first.
    if (closes) core.background.after('tab balance', 0, () => this.sendBalance(tabs.find(tab.id) ?? tab))
    return tab
  }

  /** For the operator, when the owner let an earlier question lapse. */
  askOwnerAgain(tab: SellerTab): void {
    const deposits = tab.deposits.map((deposit): TakenDeposit => {
      return deposit.state === 'owed' && !deposit.approvalId ? { ...deposit, state: 'received' } : deposit
    })
    this.settle({ ...tab, deposits })
  }

  sendBalance(tab: SellerTab): void {
    const { core, channel } = this.#parts
    const proofs = tab.state === 'closed' && { voucher: tab.voucher, slips: landedOf(tab).map(({ slip }) => slip) }
    channel.send(tab.peer, TAB_BALANCE_FRAME, { tabId: tab.id, balance: signBalance(core, tab), ...proofs })
  }

  #next(tab: SellerTab, deposit: TakenDeposit, rest: bigint): TakenDeposit {
    const { invoicing } = this.#parts.payments
    if (deposit.state !== 'received' && deposit.state !== 'owed') return deposit
    const { id, amount, slip, refundTo, doubt } = deposit
    const key = depositInvoiceKeyOf(id)
    if (rest > 0n && tab.state !== 'closed') return deposit
    if (rest === 0n || !refundTo) {
      invoicing.keep(key)
      return { id, amount, slip, state: 'kept' }
    }
    if (doubt) return deposit.state === 'owed' ? deposit : this.#leaveToOwner(tab, deposit, rest, DOUBTS[doubt])
    try {
      invoicing.refund(key, refundTo, rest)
      return { id, amount, slip, refundTo, state: 'refunded' }
    } catch (error) {
      if (!hasCode(error, 'conflict', 'invalid_argument')) throw error
      return this.#leaveToOwner(tab, { ...deposit, doubt: 'refund-failed' }, rest, DOUBTS['refund-failed'])
    }
  }

  #leaveToOwner({ id, peer, asset }: SellerTab, deposit: TakenDeposit, rest: bigint, reason: string): TakenDeposit {
    const { core, payments } = this.#parts
    payments.invoicing.owe(depositInvoiceKeyOf(deposit.id))
    try {
      const { approval_id } = core.approvals.hold({
        kind: REST_QUESTION,
        terms: { tab_id: id, deposit_id: deposit.id, amount: String(rest), recipient: peer },
        summary: `Refund ${formatAmountOf(rest, asset)} to ${peer}, the rest of the tab ${id}. If you deny this, the agent keeps the money.`,
        reason,
        caller: { kind: 'peer', address: peer },
      })
      return { ...deposit, state: 'owed', approvalId: approval_id }
    } catch (error) {
      // Too many requests wait for the owner. The money stays owed, and `tab.close` asks again.
      if (!hasCode(error, 'limit_exceeded')) throw error
      return { ...deposit, state: 'owed' }
    }
  }

  #ownerDecided({ approval, verdict }: Decision): void {
    if (approval.kind !== REST_QUESTION) return
    const found = this.#parts.tabs.findDeposit(String(approval.terms.deposit_id))
    if (found?.deposit.approvalId !== approval.approval_id) return
    const { doubt, refundTo } = found.deposit
    const deposit = {
      ...found.deposit,
      approvalId: undefined,
      doubt: verdict === 'approved' ? undefined : doubt,
      refundTo: verdict === 'denied' ? undefined : refundTo,
    }
    this.settle(withDeposit(found.tab, deposit))
  }
}

export function signBalance(core: Core, tab: SellerTab): Balance {
  const fields = { deposited: String(depositedOn(tab)), total: String(tab.total), isClosed: tab.state === 'closed' }
  return signOnTab(core.identity, 'balance', partiesAsSeller(core, tab), fields)
}
