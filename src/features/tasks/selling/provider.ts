import { randomUUID } from 'node:crypto'
import { UnsupportedOperationError } from '@a2a-js/sdk/errors'
import { SECOND_MS } from '../../../base/async/clock.ts'
import type { Emitter } from '../../../base/async/emitter.ts'
import type { Address } from '../../../base/values/address.ts'
import { hasCode, messageOf } from '../../../base/values/errors.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { onceAfterRestore } from '../../../core/channel/restored.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Invoice, Payments } from '../../../core/payments/payments.ts'
import { isEscrow } from '../escrow/terms.ts'
import { RECORD_REQUEST_FRAME, type RecordRequest } from '../protocol/trade-record.ts'
import type { Part } from '../protocol/wire.ts'
import type { TaskSettings } from '../settings.ts'
import { type Change, StateMachine, type Step } from '../state-machine.ts'
import { formatFor, storedPartSchema, taskIdIn } from '../task-record.ts'
import { TaskTable } from '../task-table.ts'
import { Replies } from './replies.ts'
import { invoiceKeyOf, isAddressLost, type Sale, STORED_SALE, unearnedOf } from './sale.ts'
import type { Ending, SaleEffect, SaleEvent } from './sale-events.ts'
import { nextSaleOrRecovery, type RecoveryEvent } from './sale-recovery.ts'
import { isRepeatable, TaskRunner } from './task-runner.ts'

const FREE_TASK_BYTES = 256 * 1024 * 1024

/** The kind of the approval in which the owner decides about money that is owed. */
const REFUND_QUESTION = 'refund'

type Event = SaleEvent | RecoveryEvent
type Parts = {
  core: Core
  channel: Channel
  payments: Payments
  settings: TaskSettings
  totalOnTab(tabId: string): bigint
}

/** Gives each sale its events, from the buyer, the wallet, the clock and the runner, and carries out the effects. */
export class Provider {
  readonly tasks: TaskTable<Sale, Part>
  readonly replies: Replies
  readonly #parts: Parts
  readonly #machine: StateMachine<Sale, Event, SaleEffect>
  readonly #runner: TaskRunner
  /** The ids of tasks with a change that their subscribers have not been told yet. */
  readonly #untold = new Set<string>()

  constructor(parts: Parts) {
    const { core, channel, payments, settings } = parts
    this.#parts = parts
    this.tasks = new TaskTable(core, 'a2a_served', {
      ...STORED_SALE,
      logSchema: storedPartSchema,
      wakeAtMs: (task) => task.deadlineMs,
      wake: (id) =>
        this.apply(id, { type: 'time-up', isWalletBusy: payments.isBusy(), hasDelivered: this.hasDelivered(id) }),
      logScale: 1,
      freeBytes: FREE_TASK_BYTES,
    })
    this.replies = new Replies(channel, this.tasks)
    this.#machine = new StateMachine({
      find: (id) => this.tasks.find(id),
      transition: (task, event) => this.#transition(task, event),
      save: (task) => this.tasks.save(task),
      carryOut: (task, effect) => this.#carryOut(task, effect),
    })
    this.#runner = new TaskRunner(core, settings, {
      hear: (id, event) => this.apply(id, event),
      streamed: (id, part) => this.#streamed(id, part),
    })
    payments.invoicing.refundFailed.on(({ key, problem }) => {
      const id = taskIdIn(key, invoiceKeyOf)
      if (id) this.apply(id, { type: 'refund-failed', problem })
    })
    core.approvals.decided.on(({ approval, verdict }) => {
      if (approval.kind !== REFUND_QUESTION) return
      const decided = verdict === 'approved' ? 'refund' : verdict === 'denied' ? 'keep' : 'none'
      this.apply(String(approval.terms.task_id), {
        type: 'owner-decided',
        approvalId: approval.approval_id,
        verdict: decided,
      })
    })
    core.restorations.noted.on(() => this.#doubtAfterRestore())
    core.background.onStart(() => {
      this.#doubtAfterRestore()
      for (const { id, skill } of this.tasks.open()) {
        const resumable = core.skills.find(skill)?.resumable ?? false
        // One task that cannot be taken up must not keep the agent from starting.
        void core.background.run('served task', () => this.apply(id, { type: 'restarted', resumable }))
      }
    })
  }

  get changed(): Emitter<Change<Sale>> {
    return this.#machine.changed
  }

  /** Takes on a new task. A priced one comes with its invoice, and waits for the money. */
  accept(task: Sale, invoice: Invoice | undefined): void {
    this.#machine.begin(task, { type: 'accepted', invoice })
  }

  apply(id: string, event: Event): void {
    // A wallet can find money while the agent is still starting, and that must not set a lost home's task going again.
    if (event.type === 'money-arrived') this.#doubtAfterRestore()
    this.#machine.apply(id, event)
  }

  /** Ends an open task, and returns what was paid for it. */
  end({ id }: Sale, state: Ending['state'], reason: string): void {
    this.apply(id, { type: 'end', ending: { state, reason } })
  }

  hasDelivered(id: string): boolean {
    return this.#runner.hasDelivered(id)
  }

  /** Frees the place of a quote. A buyer that keeps its quote loses nothing, and any other is told that it has ended. */
  displace(task: Sale): void {
    if (task.stage.name !== 'quoted' || task.payment.state !== 'unpaid' || !task.payment.keepsQuote) {
      this.end(task, 'failed', 'The agent is busy, and gave this place to a newer request. Try again later.')
      return
    }
    this.tasks.forget(task.id)
    this.#askBuyer(task, { forgotten: true })
  }

  #doubtAfterRestore(): void {
    const { store, skills, background } = this.#parts.core
    onceAfterRestore(store, 'a2a_served', () => {
      for (const { id, skill } of this.tasks.open()) {
        void background.run('served task', () =>
          this.apply(id, { type: 'restored', repeatable: isRepeatable(skills.find(skill)) }),
        )
      }
    })
  }

  #askBuyer({ id, peer }: Sale, request: Omit<RecordRequest, 'taskId'>): void {
    this.#parts.channel.send(peer as Address, RECORD_REQUEST_FRAME, { ...request, taskId: id })
  }

  #askOwner({ id, peer, asset }: Sale, { income, reason }: Extract<SaleEffect, { type: 'ask-owner' }>): Event {
    const { approval_id } = this.#parts.core.approvals.hold({
      kind: REFUND_QUESTION,
      terms: { task_id: id, amount: String(unearnedOf(income)), asset, recipient: peer },
      summary: `Refund ${formatFor({ asset }, unearnedOf(income))} to ${peer} for the task ${id}. If you deny this, the agent keeps the money.`,
      reason,
      caller: { kind: 'peer', address: peer as Address },
    })
    return { type: 'owner-asked', approvalId: approval_id }
  }

  #transition(task: Sale, event: Event): Step<Sale, SaleEffect> {
    const { core, settings } = this.#parts
    const { clock, network, identity } = core
    const taskMs = settings.taskSeconds.get() * SECOND_MS
    const restoredAtMs = core.restorations.latest()?.atMs
    return nextSaleOrRecovery(task, event, {
      restoredAtMs,
      nowMs: clock.now(),
      network,
      identity,
      taskMs,
      messageId: randomUUID(),
      totalOnTab: this.#parts.totalOnTab,
    })
  }

  #carryOut(task: Sale, effect: SaleEffect): Event | undefined {
    const { core, payments } = this.#parts
    const { id, peer } = task
    switch (effect.type) {
      case 'expect-payment':
        payments.invoicing.expect(invoiceKeyOf(id))
        break
      case 'keep-payment':
        payments.invoicing.keep(invoiceKeyOf(id))
        break
      case 'owe-payment':
        payments.invoicing.owe(invoiceKeyOf(id))
        break
      case 'ask-buyer':
        this.#askBuyer(task, { unusable: effect.unusable, asset: effect.unusable && task.asset })
        break
      case 'ask-owner':
        return this.#askOwner(task, effect)
      case 'withdraw-question':
        core.approvals.withdraw(effect.approvalId)
        break
      case 'refund':
        return this.#refund(id, effect)
      case 'ask-price':
        this.#runner.price(task)
        break
      case 'queue-run':
        this.#runner.queue(task)
        break
      case 'start-run':
        this.#runner.start(task)
        break
      case 'pass-answer':
        this.#runner.answered(task)
        break
      case 'stop-run':
        this.#runner.stop(id)
        break
      case 'clear-stream':
        this.tasks.clearLog(id)
        break
      case 'tell': {
        const changed = this.#untold.delete(id) || effect.changed
        this.replies.status(task, effect.subscribers, changed)
        if (changed)
          core.events.emit({ name: 'task_update', data: { task_id: id, role: 'served', state: task.stage.state } })
        break
      }
      case 'tell-soon':
        this.#tellSoon(id)
        break
      case 'dismiss': {
        const { subscriber, reason } = effect
        this.replies.error(subscriber.device, subscriber.id, new UnsupportedOperationError(reason))
        break
      }
      case 'count':
        core.counters.add(effect.counter)
        break
      case 'tell-owner':
        core.notices.emit({ kind: effect.kind, text: effect.text, data: { task_id: id, agent_address: peer } })
        break
      default:
        effect satisfies never
    }
    return undefined
  }

  #refund(id: string, { income, ending }: Extract<SaleEffect, { type: 'refund' }>): SaleEvent {
    // The money is not in our wallet. Whoever follows the deposit sees this decision, and hands it back.
    if (isEscrow(income.refundTo)) return { type: 'refund-decided', income, ending }
    if (isAddressLost(income.refundTo)) {
      return { type: 'refund-decided', income, ending, problem: 'The agent no longer has its refund address.' }
    }
    try {
      const { invoicing } = this.#parts.payments
      const key = invoiceKeyOf(id)
      // The wallet has no sum for a payment that was spent before a restore, so the one that the owner approved goes.
      const approved = invoicing.received(key) === 0n ? income.amount : undefined
      const cause = ending?.isOwnFault ? 'seller' : 'buyer'
      invoicing.refundInTurn(key, income.refundTo, cause, unearnedOf(income) ?? approved)
      return { type: 'refund-decided', income, ending }
    } catch (error) {
      // The buyer named an invoice that cannot be paid, such as one that it gave for another task too.
      if (!hasCode(error, 'conflict', 'invalid_argument')) throw error
      return { type: 'refund-decided', income, ending, problem: messageOf(error) }
    }
  }

  /** Chunks go to the log and the subscribers without rewriting the sale, which only counts its streams. */
  #streamed(id: string, part: Part): void {
    if (this.#untold.has(id)) this.apply(id, { type: 'telling-due' })
    const index = this.tasks.append(id, [part])
    if (index === 0) this.apply(id, { type: 'stream-begun' })
    const task = this.tasks.find(id)
    if (task) this.replies.chunk(task, part, index)
  }

  #tellSoon(id: string): void {
    const { clock, background } = this.#parts.core
    const tellAll = (): void => {
      for (const untold of this.#untold) this.apply(untold, { type: 'telling-due' })
    }
    if (this.#untold.size === 0) clock.soon(() => void background.run('task updates', tellAll))
    this.#untold.add(id)
  }
}
