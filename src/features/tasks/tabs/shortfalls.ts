// A lost home may have closed a tab at a total that held a task whose result never left it. The restored seller then agrees
// to a lower total, but the rest has gone back already, and its address takes no second payment. Only the buyer knows how
// much came, so the seller's owner decides whether to send the difference.
import { formatAmountOf } from '../../../base/values/amount.ts'
import { messageOf } from '../../../base/values/errors.ts'
import type { Decision } from '../../../core/gate/approvals.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Payments } from '../../../core/payments/payments.ts'
import type { TabRecord } from '../protocol/tab-extension.ts'
import { depositedOn, type SellerTab, shortfallKeyOf } from './tab.ts'
import type { TabTable } from './tab-table.ts'

const SHORTFALL_QUESTION = 'tab-shortfall'
const REASON =
  'The buyer says that less came back than is due. Before it was restored, the agent may have charged for a task whose result never arrived.'

type Parts = { core: Core; payments: Payments; tabs: TabTable<SellerTab> }

export class Shortfalls {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
    parts.core.approvals.decided.on((decision) => this.#ownerDecided(decision))
  }

  /** For a tab from before a restore. A question that has lapsed is put again when the buyer repeats its claim. */
  takeClaim(tab: SellerTab, { returned, refundTo }: NonNullable<TabRecord['short']>): void {
    const { core, tabs } = this.#parts
    const { id, peer, asset, shortfall } = tab
    const amount = depositedOn(tab) - tab.total - BigInt(returned)
    const isSettled = tab.state === 'closed' && !tab.isVoid && tab.deposits.every(({ state }) => state !== 'owed')
    if (!isSettled || amount <= 0n || shortfall === 'decided' || shortfall?.approvalId) return
    const { approval_id: approvalId } = core.approvals.hold({
      kind: SHORTFALL_QUESTION,
      terms: { tab_id: id, amount: String(amount), recipient: peer },
      summary: `Pay ${formatAmountOf(amount, asset)} to ${peer}, which is missing from the rest of the tab ${id}.`,
      reason: REASON,
      caller: { kind: 'peer', address: peer },
    })
    tabs.save({ ...tab, shortfall: { amount: String(amount), refundTo, approvalId } })
  }

  #ownerDecided({ approval, verdict }: Decision): void {
    const { core, payments, tabs } = this.#parts
    const tab = approval.kind === SHORTFALL_QUESTION ? tabs.find(String(approval.terms.tab_id)) : undefined
    if (typeof tab?.shortfall !== 'object') return
    const { id, peer, asset } = tab
    const { amount, refundTo } = tab.shortfall
    tabs.save({ ...tab, shortfall: verdict === 'denied' ? 'decided' : { amount, refundTo } })
    if (verdict !== 'approved') return
    const purpose = `what was missing from the rest of the tab ${id}`
    try {
      const caller = { kind: 'peer', address: peer } as const
      const terms = {
        invoice: refundTo,
        amount: BigInt(amount),
        asset,
        recipient: peer,
        purpose,
        caller,
        skill: 'tab.close',
      }
      payments.pay({ ...terms, key: shortfallKeyOf(id), authorised: true })
      tabs.save({ ...tab, shortfall: 'decided' })
    } catch (error) {
      core.notices.emit({ kind: 'refund_failed', text: `The agent could not pay ${purpose}. ${messageOf(error)}` })
    }
  }
}
