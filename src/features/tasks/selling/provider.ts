import { randomUUID } from 'node:crypto'
import { isoTime, SECOND_MS } from '../../../base/async/clock.ts'
import { hasCode, messageOf } from '../../../base/values/errors.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Invoice, Payments } from '../../../core/payments/payments.ts'
import { ASSET, PAYMENT, type PaymentError, SCHEME, signReceipt } from '../protocol/payment-extension.ts'
import { isTerminal, type Message, type Part, RESULT_ARTIFACT, type State } from '../protocol/wire.ts'
import type { A2aSettings } from '../settings.ts'
import { TaskTable } from '../task-table.ts'
import { Replies } from './replies.ts'
import { awaitsPayment, invoiceKeyOf, type Sale, type Served, standingOf, type Watcher } from './served.ts'
import { Workshop } from './workshop.ts'

const FREE_TASK_BYTES = 256 * 1024 * 1024

/**
 * The life of a served task. Every step is synchronous, so the state, the money and the answer commit together.
 *
 *     request -> [input-required: quote -> money seen] -> submitted -> working <-> input-required -> an end
 */
export class Provider {
  readonly tasks: TaskTable<Served, Part>
  readonly replies: Replies
  readonly #core: Core
  readonly #payments: Payments
  readonly #settings: A2aSettings
  readonly #workshop: Workshop
  /** Tasks with a change that can wait a turn. A quick task ends first, and takes one answer and no more writes. */
  readonly #untold = new Set<Served>()

  constructor(core: Core, channel: Channel, payments: Payments, settings: A2aSettings) {
    this.#core = core
    this.#payments = payments
    this.#settings = settings
    this.tasks = new TaskTable(core, 'a2a_served', {
      standing: standingOf,
      wakeAtMs: (task) => task.deadlineMs,
      wake: (task) => this.#expire(task),
      logScale: 1,
      freeBytes: FREE_TASK_BYTES,
    })
    this.replies = new Replies(channel, this.tasks)
    this.#workshop = new Workshop(core, settings, {
      started: (task) => this.#started(task),
      streamed: (task, part) => this.#streamed(task, part),
      asked: (task, question) => this.#asked(task, question),
      completed: (task, parts, directMessage) => this.#completed(task, parts, directMessage),
      failed: (task, reason, detail) => this.#failed(task, reason, detail),
    })
    payments.arrived.on(({ key, amount }) => {
      if (!key.startsWith(invoiceKeyOf(''))) return
      const task = this.tasks.find(key.slice(invoiceKeyOf('').length))
      if (task?.sale) this.#paid(task, task.sale, amount)
      // The quote is over 30 days old, and with it went the address for a refund.
      else payments.keep(key)
    })
    core.background.onStart(() => {
      for (const task of this.tasks.open()) this.#resume(task)
    })
  }

  /** Takes on a new task. A priced one comes with its invoice, and waits for the money. */
  accept(task: Served, invoice: Invoice | undefined): void {
    if (!task.sale || !invoice) {
      this.#queue(task)
      return
    }
    const maxTimeoutSeconds = Math.floor((task.deadlineMs - task.createdAtMs) / SECOND_MS)
    const { price } = task.sale
    const option = { scheme: SCHEME, network: this.#core.network, asset: ASSET, payTo: invoice }
    this.#move(task, 'input-required', `${task.skill} costs ${price} ${ASSET}.`, {
      [PAYMENT.status]: 'payment-required',
      [PAYMENT.required]: { accepts: [{ ...option, maxAmountRequired: price, maxTimeoutSeconds }] },
    })
  }

  watch(task: Served, watcher: Watcher): void {
    this.replies.watch(task, watcher)
    this.#tell(task)
  }

  /** The buyer's word moves nothing: it only makes us look at the chain sooner. */
  paymentSubmitted(task: Served): void {
    this.#payments.expect(invoiceKeyOf(task.id))
  }

  answer(task: Served, message: Message): void {
    task.answers.push(task.history.push(message) - 1)
    this.#move(task, 'working')
    this.#workshop.answered(task)
  }

  /** Any end but `completed` returns what was paid. */
  end(task: Served, state: 'failed' | 'canceled', text: string, paymentError?: PaymentError): void {
    const { sale } = task
    this.#workshop.stop(task)
    if (sale?.received !== undefined) this.#refund(task, sale)
    // Anyone can ask for a quote, and its record must stay for a late payment, so it stays small.
    else if (sale) task.history = []
    const status = paymentError ? 'payment-failed' : sale?.outcome === 'refunded' ? 'payment-refunded' : undefined
    this.#move(task, state, text, status && { [PAYMENT.status]: status, [PAYMENT.error]: paymentError })
  }

  #resume(task: Served): void {
    if (awaitsPayment(task)) this.paymentSubmitted(task)
    else if (task.state !== 'input-required') this.#workshop.add(task)
    // The gate would take this job up itself, with nobody to put its question to.
    else if (this.#core.skills.find(task.skill)?.resumable) this.#workshop.add(task)
    // A change that was waiting its turn may never have been told, and a repeat does no harm.
    if (task.state !== 'input-required') this.#tellSoon(task)
  }

  #queue(task: Served): void {
    task.deadlineMs = Math.min(task.wantedByMs, this.#core.clock.now() + this.#settings.taskSeconds.get() * SECOND_MS)
    this.#set(task, 'submitted')
    this.tasks.saveWithCommit(task)
    this.#tellSoon(task)
    this.#workshop.add(task)
  }

  #paid(task: Served, sale: Sale, amount: bigint): void {
    if (sale.received !== undefined) return
    sale.received = amount.toString()
    if (isTerminal(task.state)) {
      this.#refund(task, sale)
      this.tasks.save(task)
    } else if (amount < BigInt(sale.price)) {
      this.end(
        task,
        'failed',
        `${amount} arrived, and the price is ${sale.price}. It is on its way back.`,
        'INVALID_AMOUNT',
      )
    } else {
      this.#queue(task)
    }
  }

  #refund(task: Served, sale: Sale): void {
    const key = invoiceKeyOf(task.id)
    try {
      this.#payments.refund(key, sale.refundTo)
      sale.outcome = 'refunded'
    } catch (error) {
      // The buyer named an invoice that cannot be paid, such as one that it gave for another task too.
      if (!hasCode(error, 'conflict', 'invalid_argument')) throw error
      this.#payments.keep(key)
      sale.outcome = 'unrefundable'
      const text = `${sale.received} paid by ${task.peer} for the task ${task.id} cannot go back: ${messageOf(error)}`
      this.#core.notices.emit({ kind: 'refund_failed', text, data: { task_id: task.id, agent_address: task.peer } })
    }
  }

  #expire(task: Served): void {
    if (awaitsPayment(task))
      this.end(task, 'failed', 'The quote expired before the payment arrived.', 'EXPIRED_PAYMENT')
    else this.#failed(task, 'The task ran out of time.')
  }

  #started(task: Served): void {
    if (task.streams > 0) this.tasks.clearLog(task.id)
    if (task.state === 'submitted') {
      if (task.sale) this.#set(task, 'working', 'The payment has arrived.', { [PAYMENT.status]: 'payment-verified' })
      else this.#set(task, 'working')
      this.#tellSoon(task)
    }
    if (task.begun) this.tasks.save(task)
  }

  #streamed(task: Served, part: Part): void {
    if (this.#untold.has(task)) this.#tell(task, true)
    const index = this.tasks.append(task.id, part)
    if (index === 0) {
      task.streams++
      this.tasks.save(task)
    }
    this.replies.chunk(task, part, index)
  }

  #asked(task: Served, question: string): void {
    if (task.state === 'input-required') return
    task.history.push(this.#message(task, question))
    this.#move(task, 'input-required', question)
  }

  #completed(task: Served, parts: Part[], directMessage: string | undefined): void {
    const { identity, network, clock } = this.#core
    const { sale } = task
    task.artifacts = parts.length > 0 ? [{ artifactId: RESULT_ARTIFACT, parts }] : []
    if (sale?.received === undefined) {
      if (directMessage !== undefined && task.history.length === 1 && task.streams === 0) task.direct = true
      this.#move(task, 'completed', task.direct && directMessage)
      return
    }
    const parties = { buyer: task.peer, provider: identity.address }
    const deal = { ...parties, network, taskId: task.id, skill: task.skill, amount: sale.received, result: parts }
    const receipts = [signReceipt(identity, deal, isoTime(clock.now()))]
    this.#payments.keep(invoiceKeyOf(task.id))
    sale.outcome = 'kept'
    this.#move(task, 'completed', 'Done.', { [PAYMENT.status]: 'payment-completed', [PAYMENT.receipts]: receipts })
  }

  #failed(task: Served, reason: string, detail = reason): void {
    task.error = detail.slice(0, 2000)
    this.end(task, 'failed', reason)
  }

  #move(task: Served, state: State, text?: string, metadata?: JsonObject): void {
    this.#set(task, state, text, metadata)
    this.#tell(task, true)
    if (isTerminal(state)) this.#core.counters.add(`tasks_served_${state}`)
  }

  #set(task: Served, state: State, text?: string, metadata?: JsonObject): void {
    task.state = state
    task.updatedAtMs = this.#core.clock.now()
    task.statusMessage = text === undefined ? undefined : this.#message(task, text, metadata)
  }

  #message({ id, contextId }: Served, text: string, metadata?: JsonObject): Message {
    return { messageId: randomUUID(), role: 'ROLE_AGENT', taskId: id, contextId, parts: [{ text }], metadata }
  }

  #tell(task: Served, changed = false): void {
    this.replies.status(task, this.#untold.delete(task) || changed)
    this.tasks.save(task)
  }

  #tellSoon(task: Served): void {
    const { clock, background } = this.#core
    const tellAll = (): void => {
      for (const untold of this.#untold) this.#tell(untold)
    }
    if (this.#untold.size === 0) clock.soon(() => void background.run('task updates', tellAll))
    this.#untold.add(task)
  }
}
