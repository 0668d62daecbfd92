import { DAY_MS, MINUTE_MS } from '../../../base/async/clock.ts'
import { Throttle } from '../../../base/async/throttle.ts'
import type { Timer } from '../../../base/async/timer.ts'
import { jsonColumn } from '../../../base/store/rows.ts'
import type { Address } from '../../../base/values/address.ts'
import { digestOfJson } from '../../../base/values/canonical.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import { coalescible } from '../../../core/payments/coalescing/agreement.ts'
import type { Invoice, Payments } from '../../../core/payments/payments.ts'
import { PAYMENT } from '../protocol/payment-extension.ts'
import {
  NEW_ADDRESS_RATE,
  RECORD_FRAME,
  RECORD_REQUEST_FRAME,
  type RecordRequest,
  recordRequestSchema,
} from '../protocol/trade-record.ts'
import { hexIdSchema, type Message, messageSchema } from '../protocol/wire.ts'
import type { TaskTable } from '../task-table.ts'
import type { Update } from './output.ts'
import { changeOf, isOpen, isWanted, type Purchase, paymentKeyOf, refundKeyOf } from './purchase.ts'
import type { Transport } from './transport.ts'

/** How long a paid task may be silent before its provider is reminded of it, in case that has been restored. */
const REMINDER_MS = 15 * MINUTE_MS
/** No task is open for longer. */
const KEEP_REQUESTS_MS = 31 * DAY_MS

export const RATE_WITHOUT_RECORD = { burst: 50, intervalMs: 10 * MINUTE_MS }

const MIGRATIONS = [
  `CREATE TABLE a2a_requests (
     task TEXT PRIMARY KEY, made_at INTEGER NOT NULL, is_forgotten INTEGER NOT NULL, message TEXT NOT NULL
   ) STRICT`,
]
const messageColumn = jsonColumn(messageSchema)

type Parts = {
  core: Core
  channel: Channel
  payments: Payments
  tasks: TaskTable<Purchase, Update>
  transport: Transport
}

/** Keeps what a provider may forget of a priced task, which is the request and the quote, and brings it back. */
export class RecordKeeper {
  readonly #parts: Parts
  readonly #timer: Timer
  readonly #newAddresses: Throttle
  readonly #addressesWithoutRecord: Throttle

  constructor(parts: Parts) {
    const { core, channel, tasks } = parts
    this.#parts = parts
    this.#newAddresses = new Throttle(core.clock, NEW_ADDRESS_RATE)
    this.#addressesWithoutRecord = new Throttle(core.clock, RATE_WITHOUT_RECORD)
    core.store.migrate('a2a_requests', MIGRATIONS)
    core.retention.keep(KEEP_REQUESTS_MS, 'DELETE FROM a2a_requests WHERE made_at < ?')
    this.#timer = core.background.timer('task reminders', () => this.#remind())
    core.background.onStart(() => {
      if (tasks.open().some(isAtStake)) this.#timer.setWithin(REMINDER_MS)
    })
    channel.handle(RECORD_REQUEST_FRAME, recordRequestSchema, ({ from, body }) => {
      const task = tasks.find(body.taskId)
      if (task && task.peer !== from.address) return
      if (!task?.terms) this.#answerWithoutRecord(from.address, body)
      else if (!task.terms.tabId) this.#answer(task, body)
    })
  }

  /** The task's refund address, or the one that replaces `unusable`. */
  refundTo({ id, peer, skill, terms, asset }: Purchase, unusable?: Invoice): Invoice {
    if (terms?.escrow) return terms.escrow.refundTo
    const key = unusable ? replacementKeyOf(id, unusable) : refundKeyOf(id)
    const invoice = this.#parts.payments.invoicing.invoice(key, peer, `a refund for task ${id} (${skill})`, asset)
    return unusable || asset ? invoice : coalescible(invoice, key)
  }

  keepRequest({ id, createdAtMs }: Purchase, message: Message): void {
    const row = { task: id, made_at: Math.floor(createdAtMs), is_forgotten: 0, message: JSON.stringify(message) }
    this.#parts.core.store.insert('a2a_requests', row, 'replace')
  }

  /** Called with each change of a task. */
  changed(task: Purchase): void {
    if (!task.terms || task.terms.tabId) return
    if (isAtStake(task)) this.#timer.setWithin(REMINDER_MS)
    if (!isOpen(task.stage)) this.#parts.core.store.run('DELETE FROM a2a_requests WHERE task = ?', task.id)
    else if (task.payment.state === 'executed' || !isWanted(task)) this.#sendRequestIfForgotten(task)
  }

  send(task: Purchase, { unusable, expiresAtMs }: { unusable?: Invoice; expiresAtMs?: number } = {}): void {
    const isRefunded = task.refund.state === 'received' || (unusable && this.#hasHadRefund(task.id, task.asset))
    const record = {
      taskId: task.id,
      outcome: task.stage.name === 'completed' ? 'completed' : isWanted(task) ? 'waiting' : 'withdrawn',
      quote: task.quote,
      charged: task.stage.name === 'completed' && changeOf(task) > 0n ? task.stage.receipt?.amount : undefined,
      refundTo: this.refundTo(task),
      newRefundTo: unusable && !isRefunded ? this.refundTo(task, unusable) : undefined,
      refunded: isRefunded || undefined,
    }
    this.#parts.payments.remind(paymentKeyOf(task.id))
    this.#parts.channel.send(task.peer as Address, RECORD_FRAME, record, { expiresAtMs })
  }

  #answer(task: Purchase, { forgotten, unusable }: RecordRequest): void {
    const { store } = this.#parts.core
    if (forgotten) {
      store.run('UPDATE a2a_requests SET is_forgotten = 1 WHERE task = ?', task.id)
      this.changed(task)
      return
    }
    if (unusable && !this.#newAddresses.take(task.id)) return
    if (!this.#isRequestForgotten(task)) this.send(task, { unusable })
  }

  /**
   * A restored agent may have lost a task for which it is owed money, and still says where that can go. Anyone can ask,
   * so all share one rate, and only LEZ is answered for: an invoice in another asset would give away a public account.
   */
  #answerWithoutRecord(peer: Address, { taskId, unusable, asset }: RecordRequest): void {
    const { core, channel, payments } = this.#parts
    if (!unusable || asset || !hexIdSchema.safeParse(taskId).success || !core.restorations.latest()) return
    if (!this.#addressesWithoutRecord.take()) return
    void core.background.run('refund address', async () => {
      await payments.ready()
      const refunded = this.#hasHadRefund(taskId) || undefined
      const key = replacementKeyOf(taskId, unusable)
      const newRefundTo = refunded ? undefined : payments.invoicing.invoice(key, peer, `a refund for task ${taskId}`)
      channel.send(peer, RECORD_FRAME, { taskId, outcome: 'withdrawn', refundTo: unusable, newRefundTo, refunded })
    })
  }

  /** The wallet also knows of a refund that came before a restore. */
  #hasHadRefund(taskId: string, asset?: string): boolean {
    return this.#parts.payments.invoicing.hasBeenPaid(refundKeyOf(taskId), asset, { skipsZero: true })
  }

  #isRequestForgotten({ id }: Purchase): boolean {
    return this.#parts.core.store.has('SELECT 1 FROM a2a_requests WHERE task = ? AND is_forgotten = 1', id)
  }

  #sendRequestIfForgotten(task: Purchase): void {
    const { core, transport } = this.#parts
    const sql = 'SELECT message FROM a2a_requests WHERE task = ? AND is_forgotten = 1'
    const message = core.store.value(messageColumn, sql, task.id)
    if (!message) return
    core.store.run('UPDATE a2a_requests SET is_forgotten = 0 WHERE task = ?', task.id)
    this.#parts.payments.remind(paymentKeyOf(task.id))
    transport.open(task, { ...message, metadata: { ...message.metadata, [PAYMENT.quote]: task.quote } })
    // Only a provider that knows the task can confirm that it is canceled.
    if (!isWanted(task)) transport.cancel(task)
  }

  #remind(): void {
    const { core, payments, tasks } = this.#parts
    const nowMs = core.clock.now()
    const atStake = tasks.open().filter(isAtStake)
    if (atStake.length > 0) this.#timer.setWithin(REMINDER_MS)
    for (const task of atStake) {
      if (nowMs - task.updatedAtMs >= REMINDER_MS) this.send(task, { expiresAtMs: nowMs + REMINDER_MS })
      // The refund may have come while its invoice was forgotten.
      payments.invoicing.matchEarlierPayment(refundKeyOf(task.id), { skipsZero: true })
    }
  }
}

const replacementKeyOf = (taskId: string, unusable: Invoice): string =>
  `${refundKeyOf(taskId)}/${digestOfJson(unusable)}`

/** Paid for, and its result or its refund is still to come. */
function isAtStake({ stage, payment, refund }: Purchase): boolean {
  return (
    payment.state === 'executed' &&
    (stage.name !== 'completed' || refund.state === 'owed') &&
    refund.state !== 'received' &&
    refund.state !== 'void'
  )
}
