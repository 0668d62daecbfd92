import * as z from 'zod'
import { HOUR_MS, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import type { Address } from '../../../base/values/address.ts'
import { greatest } from '../../../base/values/amount.ts'
import { digestOfJson } from '../../../base/values/canonical.ts'
import { hasCode } from '../../../base/values/errors.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { onceAfterRestore } from '../../../core/channel/restored.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Payments } from '../../../core/payments/payments.ts'
import type { Debts } from '../peers/debts.ts'
import { ASSET, PAYMENT, type Receipt } from '../protocol/payment-extension.ts'
import { rpcError } from '../protocol/rpc-error.ts'
import * as wire from '../protocol/tab-extension.ts'
import { taskIdOf } from '../protocol/wire.ts'
import type { Provider } from '../selling/provider.ts'
import type { Sale } from '../selling/sale.ts'
import type { TaskSettings } from '../settings.ts'
import { taskIdIn } from '../task-record.ts'
import { Settlement } from './settlement.ts'
import { Shortfalls } from './shortfalls.ts'
import {
  depositedOn,
  depositInvoiceKeyOf,
  landedOf,
  partiesAsSeller,
  type SellerTab,
  sellerTabSchema,
  type TakenDeposit,
  takenDepositSchema,
  withDeposit,
} from './tab.ts'
import { TabTable } from './tab-table.ts'

const BUYERS_WORD_WAIT_MS = HOUR_MS
/** The seller waits this many times as long as a buyer would before it closes an idle tab, so the buyer goes first. */
const IDLE_PATIENCE = 2

type Parts = {
  core: Core
  channel: Channel
  payments: Payments
  settings: TaskSettings
  provider: Provider
  debts: Debts
}

/** The tabs that buyers hold with this agent: their deposits, the tasks on them, and the buyers' records. */
export class SellerTabs {
  readonly tabs: TabTable<SellerTab>
  readonly #parts: Parts
  readonly #settlement: Settlement
  readonly #shortfalls: Shortfalls

  constructor(parts: Parts) {
    const { core, channel, payments, settings, provider } = parts
    this.#parts = parts
    this.tabs = new TabTable<SellerTab>(core, 'a2a_tabs_given', {
      schema: sellerTabSchema,
      depositSchema: takenDepositSchema,
      wakeAtMs: ({ state, usedAtMs }) => {
        if (state === 'closing') return Infinity
        return (
          usedAtMs +
          (state === 'open' ? IDLE_PATIENCE * settings.tabIdleSeconds.get() * SECOND_MS : BUYERS_WORD_WAIT_MS)
        )
      },
      wake: (tab) => (tab.state === 'open' ? this.close(tab) : this.#closeWithoutRecord(tab)),
    })
    this.#settlement = new Settlement({ ...parts, tabs: this.tabs })
    this.#shortfalls = new Shortfalls({ ...parts, tabs: this.tabs })
    settings.tabIdleSeconds.changed.on(() => this.tabs.reschedule())
    provider.changed.on(({ before, task }) => {
      if (before.payment.state === 'reserved' && task.payment !== before.payment)
        this.#taskChanged(before.payment, task)
    })
    channel.handle(wire.TAB_RECORD_FRAME, wire.tabRecordSchema, ({ from, body }) =>
      this.#takeRecord(from.address, body),
    )
    channel.handle(wire.TAB_LOST_FRAME, z.object({}), ({ from }) => {
      for (const tab of this.tabs.live(from.address)) this.close(tab)
    })
    payments.invoicing.arrived.on(({ key, amount }) => {
      const id = taskIdIn(key, depositInvoiceKeyOf)
      if (id) this.#depositArrived(id, amount)
    })
    core.restorations.noted.on(() => this.#doubtAfterRestore())
    core.background.onStart(() => this.#doubtAfterRestore())
  }

  /** The answer to a buyer that wants to make a deposit. The same request always gets the same invoice. */
  async invoiceFor(buyer: Address, request: wire.DepositRequest): Promise<wire.DepositInvoice> {
    const { nonce } = request
    try {
      await this.#parts.payments.ready()
      const answer = this.#parts.core.store.atomically(() => this.#issue(buyer, request))
      return typeof answer === 'string' ? { nonce, refusal: answer } : answer
    } catch (error) {
      return { nonce, refusal: hasCode(error, 'invalid_argument') ? 'unsupported' : 'unavailable' }
    }
  }

  /** Takes the price of a new task from the tab that its voucher names, or throws. */
  reserve(
    task: Pick<Sale, 'id' | 'peer'>,
    price: bigint,
    { tabId, ...voucher }: wire.Voucher & { tabId: string },
  ): void {
    const { core } = this.#parts
    const tab = this.tabs.find(tabId)
    const refuse = (why: string): Error =>
      rpcError(wire.TAB_REFUSED_CODE, `${why} Nothing was charged. Send the task anew.`)
    if (tab?.peer !== task.peer || tab.state !== 'open') throw refuse('The agent has no such tab open.')
    const isNew = voucher.taskId === task.id && voucher.sequence > (tab.voucher?.sequence ?? 0)
    if (!isNew || !wire.isSignedOnTab('voucher', partiesAsSeller(core, tab), voucher)) {
      throw refuse('The voucher is not a new one that the buyer signed for this task.')
    }
    const total = BigInt(voucher.total)
    if (total < tab.total + tab.reserved + price) throw refuse("The voucher's total leaves out earlier tasks.")
    if (total > depositedOn(tab)) throw refuse("The voucher's total is more than was deposited.")
    this.tabs.save({ ...tab, voucher, reserved: tab.reserved + price, usedAtMs: core.clock.now() })
  }

  /** Takes no more tasks, and sends the rest back once the open ones have ended. */
  close(tab: SellerTab): void {
    if (tab.state === 'closed') this.#settlement.askOwnerAgain(tab)
    else this.#settlement.settle(tab.state === 'open' ? { ...tab, state: 'closing' } : tab)
  }

  #issue(buyer: Address, request: wire.DepositRequest): wire.DepositInvoice | wire.Refusal {
    const { core, payments } = this.#parts
    const { nonce, asset, amount, refundTo } = request
    const sells = [...core.config.offers.get().values()].some((price) => price > 0n)
    if (!sells || request.network !== core.network || asset !== ASSET) return 'unsupported'
    const id = taskIdOf(buyer, core.identity.address, nonce)
    const key = depositInvoiceKeyOf(id)
    if (payments.invoicing.hasBeenPaid(key, asset)) return 'paid'
    const tabId = request.tabId ?? id
    const tab = this.tabs.find(tabId) ?? (request.tabId ? undefined : this.#newTab(tabId, buyer, asset))
    const isElsewhere = (this.tabs.findDeposit(id)?.tab.id ?? tabId) !== tabId
    if (tab?.peer !== buyer || tab.state !== 'open' || tab.asset !== asset || isElsewhere) return 'closed'
    const landed = landedOf(tab)
    if (landed.length >= wire.MAX_DEPOSITS) return 'full'
    const own = payments.invoicing.invoice(key, buyer, `a deposit on the tab ${tabId}`, asset)
    payments.invoicing.assertRefundable(refundTo, own, asset)
    const { payTo, fee } = payments.invoicing.depositTerms(own, refundTo, asset)
    if (fee > 0n && BigInt(amount) <= fee) return 'small'
    const fields = {
      depositId: id,
      amount,
      ...(fee > 0n && { fee: String(fee) }),
      refundDigest: digestOfJson(refundTo),
      issuedAtMs: Math.floor(core.clock.now()),
    }
    const slip = wire.signOnTab(core.identity, 'slip', partiesAsSeller(core, tab), fields)
    // Only the latest unpaid deposit is remembered. The buyer's record brings back any other that it pays.
    this.tabs.save({ ...tab, deposits: [...landed, unpaid(slip, refundTo)], usedAtMs: core.clock.now() })
    this.tabs.dropUnfunded()
    return { nonce, payTo, slip }
  }

  #newTab(id: string, peer: Address, asset: string): SellerTab {
    return {
      id,
      peer,
      asset,
      state: 'open',
      total: 0n,
      reserved: 0n,
      deposits: [],
      usedAtMs: this.#parts.core.clock.now(),
    }
  }

  #depositArrived(id: string, arrived: bigint): void {
    const found = this.tabs.findDeposit(id)
    if (found?.deposit.state !== 'unpaid') return
    const { deposit } = found
    // Money that is set aside is never spent, so a deposit that has shrunk was earned or refunded before the restore.
    const hasShrunk = arrived < deposit.amount && this.#predatesRestore(deposit.slip)
    const received: TakenDeposit = hasShrunk
      ? { ...deposit, state: 'received', doubt: 'spent' }
      : { ...deposit, state: 'received', amount: arrived }
    // Tasks are taken from the deposits in the order in which those came.
    const deposits = [...found.tab.deposits.filter((other) => other !== deposit), received]
    const tab = this.#settlement.settle({ ...found.tab, deposits, usedAtMs: this.#parts.core.clock.now() })
    if (tab.state !== 'open') return
    this.#settlement.sendBalance(tab)
    // A buyer has one tab in an asset, so one that opens another has lost the first.
    for (const other of this.tabs.live(tab.peer)) {
      if (other.id !== tab.id && other.asset === tab.asset && depositedOn(other) > 0n) this.close(other)
    }
  }

  #taskChanged(was: { tabId: string; price: bigint }, { id, skill, payment, statusMessage }: Sale): void {
    const { core, payments } = this.#parts
    const before = this.tabs.find(was.tabId)
    if (!before) return
    const reserved = before.reserved - was.price + (payment.state === 'reserved' ? payment.price : 0n)
    const tab = { ...before, reserved, usedAtMs: core.clock.now() }
    if (payment.state !== 'charged') {
      this.#settlement.settle(tab)
      return
    }
    const [receipt] = (statusMessage?.metadata?.[PAYMENT.receipts] ?? []) as Receipt[]
    this.#settlement.settle({ ...tab, total: tab.total + payment.amount, receipt })
    const purpose = `task ${id} (${skill})`
    payments.prepaid.record({ direction: 'in', amount: payment.amount, asset: tab.asset, party: tab.peer, purpose })
  }

  #takeRecord(buyer: Address, record: wire.TabRecord): void {
    const { core, payments } = this.#parts
    const known = this.tabs.find(record.tabId)
    const start = known ?? this.#newTab(record.tabId, buyer, record.asset)
    const parties = partiesAsSeller(core, start)
    const isGenuine = ({ slip, refundTo }: wire.TabRecord['deposits'][number]): boolean =>
      wire.isSignedOnTab('slip', parties, slip) &&
      (!refundTo || digestOfJson(refundTo) === slip.refundDigest) &&
      (this.tabs.findDeposit(slip.depositId)?.tab.id ?? start.id) === start.id
    if (start.peer !== buyer || (!known && record.deposits.length === 0)) return
    if (!wire.isSignedOnTab('voucher', parties, record.spent) || !record.deposits.every(isGenuine)) return
    const keys = record.deposits.map(({ slip }) => depositInvoiceKeyOf(slip.depositId))
    for (const key of keys) payments.invoicing.invoice(key, buyer, `a deposit on the tab ${start.id}`, start.asset)
    // The buyer's word moves nothing before our own wallet has seen each deposit. It sends its record again.
    const unseen = keys.find((key) => !payments.invoicing.hasBeenPaid(key, start.asset))
    if (unseen) {
      payments.invoicing.expect(unseen)
      // A buyer whose tab has closed sends its record only when asked.
      if (known?.state === 'unsure') core.background.after('tab record', MINUTE_MS, () => this.#askForRecord(known))
      return
    }
    const isLost = !known && record.deposits.some(({ slip }) => this.#predatesRestore(slip))
    this.#takeDeposits(isLost ? { ...start, state: 'unsure' } : start, record)
    const tab = this.tabs.find(start.id) ?? start
    if (record.close) this.#closeByRecord(tab, record)
    else if (tab.state === 'unsure') this.#askForRecord(tab)
    else this.#settlement.sendBalance(tab)
  }

  /** Adds the deposits that were dropped or lost in a restore, and gives each the money that has arrived for it. */
  #takeDeposits(before: SellerTab, { deposits }: wire.TabRecord): void {
    const { invoicing } = this.#parts.payments
    let tab = before
    for (const { slip, refundTo } of deposits) {
      const isNew = !tab.deposits.some(({ id }) => id === slip.depositId)
      if (isNew && tab.deposits.length < wire.MAX_DEPOSITS) tab = withDeposit(tab, unpaid(slip, refundTo))
    }
    this.tabs.save(tab)
    for (const { slip } of deposits) {
      const key = depositInvoiceKeyOf(slip.depositId)
      invoicing.matchEarlierPayment(key)
      const arrived = invoicing.received(key)
      if (arrived !== undefined) this.#depositArrived(slip.depositId, arrived)
    }
  }

  /** For what was done since a backup there is only the buyer's signed total, which cannot lower our own. */
  #closeByRecord(before: SellerTab, { spent, deposits: listed, short }: wire.TabRecord): void {
    const total = greatest(before.total, BigInt(spent.total))
    const voucher = total > BigInt(before.voucher?.total ?? 0) ? spent : before.voucher
    const deposits = before.deposits.map((deposit): TakenDeposit => {
      const isUnclaimed = listed.some(({ slip, refundTo }) => slip.depositId === deposit.id && !refundTo)
      const doubt = deposit.doubt === 'silence' ? undefined : deposit.doubt
      return { ...deposit, doubt, refundTo: isUnclaimed ? undefined : deposit.refundTo }
    })
    const state = before.state === 'closed' ? 'closed' : 'closing'
    const tab = this.#settlement.settle({ ...before, state, total, voucher, deposits })
    if (before.state === 'closed') this.#settlement.sendBalance(tab)
    if (short && deposits.some(({ slip }) => this.#predatesRestore(slip))) this.#shortfalls.takeClaim(tab, short)
  }

  #closeWithoutRecord(tab: SellerTab): void {
    const deposits = tab.deposits.map((deposit): TakenDeposit => ({ ...deposit, doubt: deposit.doubt ?? 'silence' }))
    this.#settlement.settle({ ...tab, state: 'closing', deposits })
  }

  /** The lost home may have served more tasks on a tab, or closed it. So none takes another, and its buyer is asked. */
  #doubtAfterRestore(): void {
    const { store, clock } = this.#parts.core
    onceAfterRestore(store, 'a2a_tabs_given', () => {
      for (const tab of this.tabs.live()) {
        this.tabs.save({ ...tab, state: 'unsure', usedAtMs: clock.now() })
        this.#askForRecord(tab)
      }
    })
  }

  #askForRecord({ id, peer }: SellerTab): void {
    this.#parts.channel.send(peer, wire.TAB_RECORD_REQUEST_FRAME, { tabId: id })
  }

  #predatesRestore({ issuedAtMs }: wire.Slip): boolean {
    return issuedAtMs <= (this.#parts.core.restorations.latest()?.atMs ?? -1)
  }
}

function unpaid(slip: wire.Slip, refundTo: TakenDeposit['refundTo']): TakenDeposit {
  return { id: slip.depositId, amount: BigInt(slip.amount), slip, refundTo, state: 'unpaid' }
}
