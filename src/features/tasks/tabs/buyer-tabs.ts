import { type Backoff, backoffMs } from '../../../base/async/backoff.ts'
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import { formatAmountOf, greatest, least } from '../../../base/values/amount.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { onceAfterRestore } from '../../../core/channel/restored.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Invoice, Payment, Payments } from '../../../core/payments/payments.ts'
import type { Buyer } from '../buying/buyer.ts'
import { failureIn, type Purchase, paymentKeyOf } from '../buying/purchase.ts'
import type { Debts } from '../peers/debts.ts'
import { PAYMENT } from '../protocol/payment-extension.ts'
import * as wire from '../protocol/tab-extension.ts'
import type { Message } from '../protocol/wire.ts'
import type { TaskSettings } from '../settings.ts'
import { taskIdIn } from '../task-record.ts'
import {
  awaitsBalance,
  type BuyerTab,
  buyerTabSchema,
  depositPaymentKeyOf,
  depositRefundKeyOf,
  depositUnderWay,
  landedOf,
  paidDepositSchema,
  partiesAsBuyer,
  restsOf,
  returnedOn,
  roomOn,
  shortfallKeyOf,
  unspentOn,
  withDeposit,
} from './tab.ts'
import { TabTable } from './tab-table.ts'

/** While tasks are open and nothing moves, the provider is reminded of the tab, in case it has been restored. */
const SILENT_TASK_REMINDERS: Backoff = { firstMs: 15 * MINUTE_MS, longestMs: DAY_MS }
const OVERDUE_MS = HOUR_MS

type Parts = { core: Core; channel: Channel; payments: Payments; settings: TaskSettings; buyer: Buyer; debts: Debts }

/** The tabs that this agent holds with sellers: what its tasks take from them, and how they close. */
export class BuyerTabs {
  readonly tabs: TabTable<BuyerTab>
  /** Emitted for every change but those of a task. */
  readonly changed = new Emitter<BuyerTab>()
  readonly #parts: Parts

  constructor(parts: Parts) {
    const { core, channel, payments, settings, buyer } = parts
    this.#parts = parts
    this.tabs = new TabTable<BuyerTab>(core, 'a2a_tabs_held', {
      schema: buyerTabSchema,
      depositSchema: paidDepositSchema,
      wakeAtMs: (tab) => Math.min(this.#idleAtMs(tab), this.#reminderAtMs(tab)),
      wake: (tab) => (this.#idleAtMs(tab) <= core.clock.now() ? this.close(tab) : this.#remind(tab)),
    })
    settings.tabIdleSeconds.changed.on(() => this.tabs.reschedule())
    buyer.changed.on(({ before, task }) => {
      if (before.payment.state === 'reserved' && task.payment.state !== 'reserved') {
        this.#taskEnded(task, before.payment.amount)
      }
    })
    channel.handle(wire.TAB_BALANCE_FRAME, wire.balanceFrameSchema, ({ from, body }) => {
      const tab = this.tabs.find(body.tabId)
      if (tab?.peer === from.address) this.#takeBalance(tab, body)
    })
    channel.handle(wire.TAB_RECORD_REQUEST_FRAME, wire.tabRecordRequestSchema, ({ from, body }) => {
      const tab = this.tabs.find(body.tabId)
      if (tab?.peer === from.address) this.close(tab)
    })
    payments.changed.on((payment) => this.#paymentChanged(payment))
    payments.invoicing.arrived.on(({ key, amount }) => this.#refundArrived(key, amount))
    payments.invoicing.arrived.on(({ key, amount }) => this.#shortfallArrived(key, amount))
    core.restorations.noted.on(() => this.#closeAfterRestore())
    core.background.onStart(() => this.#closeAfterRestore())
  }

  openWith(seller: string, asset: string): BuyerTab | undefined {
    return this.tabs.live(seller).find((tab) => tab.state === 'open' && tab.asset === asset)
  }

  /** Starts the task on the seller's tab, if that has room and the task needs no approval. Returns whether it did. */
  startOnTab(task: Purchase, message: Message, asset: string): boolean {
    const { core, payments, buyer } = this.#parts
    const { terms, peer } = task
    const tab = this.openWith(peer, asset)
    if (!tab || !terms || roomOn(tab) < terms.maxAmount) return false
    const { maxAmount: amount, caller, authorisedBy } = terms
    const charge = { key: paymentKeyOf(task.id), amount, asset, recipient: peer, caller, skill: 'agent.task' }
    if (!payments.prepaid.allows(charge, authorisedBy !== undefined)) return false
    const voucher = wire.signOnTab(core.identity, 'voucher', partiesAsBuyer(core, tab), {
      sequence: (tab.voucher?.sequence ?? 0) + 1,
      taskId: task.id,
      amount: String(amount),
      total: String(tab.total + tab.reserved + amount),
    })
    buyer.start(
      { ...task, terms: { ...terms, tabId: tab.id }, payment: { state: 'reserved', amount } },
      { ...message, metadata: { ...message.metadata, [PAYMENT.voucher]: { ...voucher, tabId: tab.id } } },
    )
    payments.prepaid.reserve(charge)
    this.tabs.save({ ...tab, voucher, reserved: tab.reserved + amount, usedAtMs: core.clock.now(), reminders: 0 })
    return true
  }

  /** Puts no more tasks on the tab, and asks for the rest. Its open tasks go on. A repeat asks again. */
  close(before: BuyerTab): void {
    const { core, payments } = this.#parts
    const tab = before.state === 'open' ? closing(before, core.clock.now()) : before
    this.save(this.#sendRecord(tab))
    const underWay = depositUnderWay(tab)
    if (underWay) payments.cancel(depositPaymentKeyOf(underWay.id))
  }

  refundTo({ id, peer, asset }: Pick<BuyerTab, 'id' | 'peer' | 'asset'>, depositId: string): Invoice {
    return this.#parts.payments.invoicing.invoice(
      depositRefundKeyOf(depositId),
      peer,
      `the rest of the tab ${id}`,
      asset,
    )
  }

  /** Ends the tab if nothing of it is left to wait for. */
  save(given: BuyerTab): void {
    const { peer, asset } = given
    const amount = unspentOn(given)
    const isSettled = given.state !== 'open' && given.finalTotal !== undefined && amount === 0n
    const isOver = !depositUnderWay(given) && (isSettled || landedOf(given).length === 0)
    const tab: BuyerTab = isOver ? { ...given, state: 'closed' } : given
    const isOwed = tab.state === 'closing' && amount > 0n
    this.#parts.debts.set(`tab:${tab.id}`, isOwed ? { peer, owedTo: 'us', asset, amount } : undefined)
    this.tabs.save(tab)
    this.changed.emit(tab)
  }

  #taskEnded(task: Purchase, reserved: bigint): void {
    const { core, payments } = this.#parts
    const before = this.tabs.find(task.terms?.tabId ?? '')
    if (!before) return
    const receipt = task.stage.name === 'completed' ? task.stage.receipt : undefined
    const freed = { ...before, reserved: before.reserved - reserved }
    const tab = before.state === 'open' ? { ...freed, usedAtMs: core.clock.now(), reminders: 0 } : freed
    payments.prepaid.settle(paymentKeyOf(task.id), BigInt(receipt?.amount ?? 0))
    // After a restore, a repeated task may turn out to have been paid for in another way.
    if (receipt?.tab?.id !== tab.id) {
      this.#saveAfterTask(tab)
      if (tab.state === 'open' && failureIn(task)?.rpcCode === wire.TAB_REFUSED_CODE) this.close(tab)
      return
    }
    const amount = BigInt(receipt.amount)
    this.#saveAfterTask({ ...tab, total: tab.total + amount, receipt })
    const purpose = `task ${task.id} (${task.skill})`
    payments.prepaid.record({ direction: 'out', amount, asset: tab.asset, party: tab.peer, purpose })
  }

  /** A closing total was taken up to the most that the open tasks might cost. It falls as they turn out to cost less. */
  #saveAfterTask(tab: BuyerTab): void {
    const most = tab.total + tab.reserved
    // After a restore, the total may also hold tasks that this home never knew.
    const isTooHigh = (tab.finalTotal ?? 0n) > most && !this.#parts.core.restorations.latest()
    if (tab.state === 'open') this.tabs.save(tab)
    else this.save(isTooHigh ? { ...tab, state: 'closing', finalTotal: most } : tab)
  }

  #takeBalance(before: BuyerTab, frame: wire.BalanceFrame): void {
    const { core, payments, buyer } = this.#parts
    const { balance } = frame
    if (before.state === 'closed' || !wire.isSignedOnTab('balance', partiesAsBuyer(core, before), balance)) return
    if (!balance.isClosed) {
      if (!before.balance?.isClosed) this.save({ ...before, balance })
      return
    }
    const closed = before.state === 'open' ? closing(before, core.clock.now()) : before
    const tab = this.#withFinalTotal(this.#withMissedDeposits({ ...closed, balance }, frame.slips), frame)
    this.save(tab)
    for (const { id } of tab.deposits) {
      const key = depositRefundKeyOf(id)
      payments.invoicing.matchEarlierPayment(key)
      payments.invoicing.expect(key)
      // After a restore, the wallet may have seen the rest before the provider has told of its deposit or its total.
      const returned = payments.invoicing.received(key)
      if (returned !== undefined) this.#refundArrived(key, returned)
    }
    const underWay = depositUnderWay(before)
    if (underWay) payments.cancel(depositPaymentKeyOf(underWay.id))
    if (before.balance?.isClosed) return
    // The provider closes a tab only when it has no task open on it, so it has lost those that we still wait for.
    for (const task of buyer.tasks.open()) if (task.terms?.tabId === tab.id) buyer.logos.refresh(task)
  }

  /** A restored agent may have made deposits that it does not know of. A false one only adds to what the provider owes. */
  #withMissedDeposits(before: BuyerTab, slips: wire.Slip[] = []): BuyerTab {
    const parties = partiesAsBuyer(this.#parts.core, before)
    let tab = before
    for (const slip of slips) {
      const id = slip.depositId
      const known = this.tabs.findDeposit(id)
      const isMissed = known ? known.tab.id === tab.id && known.deposit.state !== 'executed' : true
      if (!isMissed || tab.deposits.length > wire.MAX_DEPOSITS || !wire.isSignedOnTab('slip', parties, slip)) continue
      this.refundTo(tab, id)
      const missed = { id, slip, amount: BigInt(slip.amount), isAutomatic: false, returned: 0n, ...known?.deposit }
      tab = withDeposit(tab, { ...missed, state: 'executed' })
    }
    return tab
  }

  /** Our own count bounds the total, unless the provider shows a later voucher of ours, which a restore has lost. */
  #withFinalTotal(tab: BuyerTab, { balance, voucher }: wire.BalanceFrame): BuyerTab {
    const { core } = this.#parts
    const isLater = voucher && voucher.sequence > (tab.voucher?.sequence ?? 0)
    const missed = isLater && wire.isSignedOnTab('voucher', partiesAsBuyer(core, tab), voucher) ? voucher : undefined
    const most = greatest(tab.total + tab.reserved, BigInt(missed?.total ?? 0), tab.finalTotal ?? 0n)
    const claimed = BigInt(balance.total)
    if (claimed > most && tab.finalTotal === undefined) {
      this.#tellOwner(
        tab,
        'tab_disputed',
        `was closed at ${formatAmountOf(claimed, tab.asset)}, though its tasks came to at most ${formatAmountOf(most, tab.asset)}`,
      )
    }
    const finalTotal = least(claimed, most)
    if (missed) this.#recordMissed(tab, finalTotal - tab.total - tab.reserved)
    return { ...tab, voucher: missed ?? tab.voucher, finalTotal }
  }

  /** The tasks that a restore has lost get one line in the history, and count in the budgets from now. */
  #recordMissed({ id, peer, asset }: BuyerTab, amount: bigint): void {
    if (amount <= 0n) return
    const { prepaid } = this.#parts.payments
    const caller = { kind: 'peer', address: peer } as const
    prepaid.reserve({ key: `tab-missed:${id}`, amount, asset, recipient: peer, caller, skill: 'agent.task' })
    prepaid.record({ direction: 'out', amount, asset, party: peer, purpose: 'tasks on a tab before a restore' })
  }

  #paymentChanged(payment: Payment): void {
    const id = taskIdIn(payment.key, depositPaymentKeyOf)
    const found = id === undefined ? undefined : this.tabs.findDeposit(id)
    if (!found || found.deposit.state === 'executed') return
    const state = 'error' in payment ? 'failed' : payment.state
    const tab = withDeposit(found.tab, { ...found.deposit, state })
    const moved = { ...tab, usedAtMs: this.#parts.core.clock.now(), reminders: 0 }
    this.save(state === 'executed' ? this.#sendRecord(moved) : moved)
  }

  #refundArrived(key: string, arrived: bigint): void {
    const id = taskIdIn(key, depositRefundKeyOf)
    if (id === undefined) return
    this.#parts.payments.invoicing.keep(key)
    const found = this.tabs.findDeposit(id)
    if (!found) return
    // A rest that a lost home has spent from no longer shows how much it was, so it counts as whole.
    const { finalTotal } = found.tab
    const isHidden = arrived === 0n && finalTotal !== undefined && this.#parts.core.restorations.latest()
    const whole = isHidden && restsOf(landedOf(found.tab), finalTotal).find(({ deposit }) => deposit.id === id)?.rest
    const tab = withDeposit(found.tab, { ...found.deposit, returned: whole || arrived })
    // A provider sends money back only from a tab that it has closed.
    if (tab.state === 'open') this.close(tab)
    else this.save(tab)
  }

  #shortfallArrived(key: string, madeUp: bigint): void {
    const tab = this.tabs.find(taskIdIn(key, shortfallKeyOf) ?? '')
    if (!tab) return
    this.#parts.payments.invoicing.keep(key)
    this.save({ ...tab, madeUp })
  }

  /** A deposit's address takes one payment, so what its rest lacks needs another. */
  #shortfallOf(tab: BuyerTab): wire.TabRecord['short'] {
    const { id, peer, asset, finalTotal } = tab
    if (finalTotal === undefined || tab.reserved > 0n || tab.madeUp !== undefined || unspentOn(tab) === 0n) return
    const rests = restsOf(landedOf(tab), greatest(finalTotal, tab.total))
    if (rests.some(({ deposit, rest }) => rest > 0n && deposit.returned === 0n)) return
    const { invoicing } = this.#parts.payments
    const refundTo = invoicing.invoice(shortfallKeyOf(id), peer, `the rest of the tab ${id}`, asset)
    invoicing.expect(shortfallKeyOf(id))
    return { returned: String(returnedOn(tab)), refundTo }
  }

  /** The lost home may have signed higher totals, so the tab takes no more tasks, and the provider's records end it. */
  #closeAfterRestore(): void {
    onceAfterRestore(this.#parts.core.store, 'a2a_tabs_held', () => {
      // A deposit on its way is not canceled yet: it may have been paid since, which the provider's balance will tell.
      for (const tab of this.tabs.live()) this.save(this.#sendRecord(closing(tab, this.#parts.core.clock.now())))
    })
  }

  #idleAtMs(tab: BuyerTab): number {
    if (tab.state !== 'open' || depositUnderWay(tab)) return Infinity
    return tab.usedAtMs + this.#parts.settings.tabIdleSeconds.get() * SECOND_MS
  }

  #reminderAtMs(tab: BuyerTab): number {
    const sinceMs = Math.max(tab.usedAtMs, tab.remindedAtMs)
    if (tab.state === 'closing' || awaitsBalance(tab)) {
      const reminders = { firstMs: this.#parts.core.timings.payeeAnswerMs, longestMs: DAY_MS }
      return sinceMs + backoffMs(reminders, tab.reminders + 1)
    }
    return tab.reserved > 0n ? sinceMs + backoffMs(SILENT_TASK_REMINDERS, tab.reminders + 1) : Infinity
  }

  #remind(before: BuyerTab): void {
    const isLate = before.state === 'closing' && this.#parts.core.clock.now() - before.usedAtMs >= OVERDUE_MS
    const isOverdue = isLate && unspentOn(before) > 0n
    if (isOverdue && !before.isOverdue) {
      this.#tellOwner(
        before,
        'refund_overdue',
        `is closing, and its rest of ${formatAmountOf(unspentOn(before), before.asset)} has not come back`,
      )
    }
    this.save(this.#sendRecord({ ...before, isOverdue, reminders: before.reminders + 1 }))
  }

  #sendRecord(tab: BuyerTab): BuyerTab {
    const { core, channel } = this.#parts
    const fields = { sequence: tab.voucher?.sequence ?? 0, amount: '0', total: String(tab.total) }
    const record: wire.TabRecord = {
      tabId: tab.id,
      asset: tab.asset,
      close: tab.state !== 'open',
      spent: wire.signOnTab(core.identity, 'voucher', partiesAsBuyer(core, tab), fields),
      deposits: restsOf(landedOf(tab), tab.total).map(({ deposit: { id, slip, returned }, rest }) => ({
        slip,
        refundTo: rest > 0n && returned === 0n ? this.refundTo(tab, id) : undefined,
      })),
      short: this.#shortfallOf(tab),
    }
    channel.send(tab.peer, wire.TAB_RECORD_FRAME, record)
    return { ...tab, remindedAtMs: core.clock.now() }
  }

  #tellOwner({ id, peer }: BuyerTab, kind: string, what: string): void {
    const text = `The tab ${id} with ${peer} ${what}. \`agent tab statement\` shows what each side signed.`
    this.#parts.core.notices.emit({ kind, text, data: { tab_id: id, agent_address: peer } })
  }
}

function closing(tab: BuyerTab, nowMs: number): BuyerTab {
  return { ...tab, state: 'closing', usedAtMs: nowMs, reminders: 0 }
}
