import { randomUUID } from 'node:crypto'
import type { Cancel } from '../../../base/async/clock.ts'
import type { Emitter } from '../../../base/async/emitter.ts'
import { type Address, looksLikeAddress } from '../../../base/values/address.ts'
import { AgentError, hasCode } from '../../../base/values/errors.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import { describePlace } from '../../../base/values/queue-place.ts'
import { failureOf } from '../../../base/values/reply.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { onceAfterRestore } from '../../../core/channel/restored.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Outlook } from '../../../core/payments/outlook.ts'
import type { Payments } from '../../../core/payments/payments.ts'
import type { Directory } from '../discovery/directory.ts'
import type { EscrowBuying } from '../escrow/buying.ts'
import { PAYMENT } from '../protocol/payment-extension.ts'
import type { Message, Part } from '../protocol/wire.ts'
import type { TaskSettings } from '../settings.ts'
import { type Change, StateMachine, type Step } from '../state-machine.ts'
import { taskIdIn } from '../task-record.ts'
import { TaskTable } from '../task-table.ts'
import { HttpTransport } from './http-transport.ts'
import { LogosTransport } from './logos-transport.ts'
import { type Update, updateSchema } from './output.ts'
import {
  costOf,
  type Failure,
  isOpen,
  type Purchase,
  paymentKeyOf,
  refundKeyOf,
  STORED_PURCHASE,
  wakeAtMs,
} from './purchase.ts'
import { nextPurchase, type PurchaseEffect, type PurchaseEvent } from './purchase-transition.ts'
import { RecordKeeper } from './record-keeper.ts'
import type { Transport, TransportListener } from './transport.ts'

const OUTLOOK_INTERVAL_MS = 15_000
const MAX_OPEN_PURCHASES = 10_000

type Parts = {
  core: Core
  escrow: EscrowBuying
  channel: Channel
  payments: Payments
  settings: TaskSettings
  directory: Directory
}

/** Gives each purchase its events, from the provider, the wallet, the clock and the caller, and carries out the effects. */
export class Buyer {
  readonly tasks: TaskTable<Purchase, Update>
  readonly logos: LogosTransport
  readonly http: HttpTransport
  readonly #parts: Parts
  readonly #machine: StateMachine<Purchase, PurchaseEvent, PurchaseEffect>
  readonly #records: RecordKeeper
  readonly #followers = new Map<string, Set<(task: Purchase) => void>>()

  constructor(parts: Parts) {
    const { core, channel, payments, settings } = parts
    this.#parts = parts
    this.tasks = new TaskTable(core, 'a2a_hired', {
      ...STORED_PURCHASE,
      logSchema: updateSchema,
      wakeAtMs,
      wake: (id) => this.#machine.apply(id, { type: 'time-up' }),
      // The log holds changes of state too, and a stream that a restart cut short.
      logScale: 2,
    })
    this.#machine = new StateMachine({
      find: (id) => this.tasks.find(id),
      transition: (task, event) => this.#transition(task, event),
      save: (task) => this.#save(task),
      carryOut: (task, effect) => this.#carryOut(task, effect),
    })
    const listener: TransportListener = {
      find: (id) => this.tasks.find(id),
      hear: (id, event) => this.#machine.apply(id, event),
    }
    this.logos = new LogosTransport(core, channel, listener)
    this.http = new HttpTransport(core, settings, listener, payments.web)
    this.#records = new RecordKeeper({ core, channel, payments, tasks: this.tasks, transport: this.logos })
    payments.changed.on((payment) => {
      const id = taskIdIn(payment.key, paymentKeyOf)
      const task = id ? this.tasks.find(id) : undefined
      if (task) this.apply(task.id, { type: 'payment-changed', payment: parts.escrow.believed(task, payment) })
    })
    payments.invoicing.arrived.on(({ key, amount }) => {
      const id = taskIdIn(key, refundKeyOf)?.split('/')[0]
      if (!id) return
      payments.invoicing.keep(key)
      this.#machine.apply(id, { type: 'refund-arrived', amount })
    })
    this.changed.on(({ before, task }) => {
      if (task.refund.state !== 'received' || task.refund === before.refund) return
      payments.prepaid.settle(paymentKeyOf(task.id), costOf(task))
    })
    core.background.onStart(() => this.#resume())
    core.restorations.noted.on(() => this.#refreshAfterRestore())
  }

  get changed(): Emitter<Change<Purchase>> {
    return this.#machine.changed
  }

  /** Records the task and queues its request in one commit. */
  start(task: Purchase, message: Message): void {
    if (this.tasks.openCount() >= MAX_OPEN_PURCHASES) {
      throw new AgentError('limit_exceeded', `${MAX_OPEN_PURCHASES} hired tasks are open, which is the limit.`)
    }
    const terms = this.#termsFor(task)
    const request = terms ? { ...message, metadata: { ...message.metadata, ...terms } } : message
    this.#transport(task).open(task, request)
    if (terms) this.#records.keepRequest(task, request)
    if (task.terms?.escrow) this.#parts.escrow.begin(task.id, task.terms.escrow)
    this.tasks.save(task)
  }

  apply(id: string, event: PurchaseEvent): void {
    this.#machine.apply(id, event)
  }

  /** If the answer cannot be queued, this throws and the question stays open. */
  answer(task: Purchase, messageId: string, parts: Part[]): void {
    this.#transport(task).followUp(task, { messageId, role: 'ROLE_USER', taskId: task.id, parts })
    this.#machine.apply(task.id, { type: 'answer-sent', messageId })
  }

  cancel({ id }: Purchase): void {
    this.#machine.apply(id, { type: 'cancel' })
  }

  /** Where the task's payment stands in the wallet's queue, while it is there. */
  outlook({ id, payment }: Purchase): Outlook | undefined {
    return payment.state === 'pending' ? this.#parts.payments.outlook(paymentKeyOf(id)) : undefined
  }

  /** Says how the payment is getting on, for as long as the wallet has it. */
  followPayment(id: string, tell: (progress: { stage: string }) => void): Cancel {
    let wasQueued = false
    const look = (task: Purchase | undefined): void => {
      const outlook = task && this.outlook(task)
      if (outlook) timer.set(OUTLOOK_INTERVAL_MS)
      if (outlook || wasQueued) tell({ stage: outlook ? `paying: ${describePlace(outlook)}` : 'waiting for the task' })
      wasQueued = outlook !== undefined
    }
    const timer = this.#parts.core.background.timer('payment outlook', () => look(this.tasks.find(id)))
    const unfollow = this.follow(id, look)
    look(this.tasks.find(id))
    return () => {
      unfollow()
      timer.clear()
    }
  }

  /** `follower` hears of each change to the task. */
  follow(id: string, follower: (task: Purchase) => void): Cancel {
    const followers = this.#followers.get(id) ?? new Set()
    this.#followers.set(id, followers.add(follower))
    return () => {
      if (followers.delete(follower) && followers.size === 0) this.#followers.delete(id)
    }
  }

  #resume(): void {
    const { payments } = this.#parts
    for (const task of this.tasks.open()) {
      if (task.refund.state === 'owed') payments.invoicing.expect(refundKeyOf(task.id))
      this.#transport(task).resume(task)
    }
    this.#refreshAfterRestore()
  }

  /** The lost home took updates that their providers will not send again. */
  #refreshAfterRestore(): void {
    onceAfterRestore(this.#parts.core.store, 'a2a', () => {
      for (const task of this.tasks.open()) if (isOpen(task.stage)) this.#transport(task).refresh(task)
    })
  }

  /** The log is written here, before the step is taken, because a report that does not fit in it fails the task instead. */
  #transition(task: Purchase, event: PurchaseEvent): Step<Purchase, PurchaseEffect> {
    const { clock, network, identity, restorations } = this.#parts.core
    const facts = {
      nowMs: clock.now(),
      network,
      self: identity.address,
      wasRestored: restorations.latest() !== undefined,
    }
    try {
      const step = nextPurchase(task, event, facts)
      const updates = step.effects.filter((effect) => effect.type === 'log').flatMap(({ updates }) => updates)
      if (updates.length > 0) this.tasks.append(task.id, updates)
      return step
    } catch (error) {
      if (!hasCode(error, 'limit_exceeded')) throw error
      return nextPurchase(task, { type: 'broken', failure: failureFrom(error) }, facts)
    }
  }

  #save(task: Purchase): void {
    this.tasks.save(task)
    this.#records.changed(task)
    for (const follower of this.#followers.get(task.id) ?? []) follower(task)
  }

  #carryOut(task: Purchase, effect: PurchaseEffect): PurchaseEvent | undefined {
    const { core, payments, directory } = this.#parts
    const { id, skill, peer } = task
    switch (effect.type) {
      case 'pay':
        return this.#pay(task, effect)
      case 'stop-payment': {
        const payment = payments.cancel(paymentKeyOf(id))
        return payment && { type: 'payment-stopped', payment: this.#parts.escrow.believed(task, payment) }
      }
      case 'expect-refund':
        payments.invoicing.expect(refundKeyOf(id))
        break
      case 'send-payment-submitted':
        this.#transport(task).followUp(task, paymentSubmittedMessage(id))
        break
      case 'send-cancel':
        // A restored provider can find the payment of a task that it has lost only with the agreement.
        if (task.payment.state === 'executed') payments.remind(paymentKeyOf(id))
        this.#transport(task).cancel(task)
        break
      case 'send-record':
        this.#records.send(task)
        break
      case 'ask-for-task':
        this.#transport(task).refresh(task)
        break
      case 'doubt-card':
        directory.doubt(peer as Address)
        break
      case 'log':
        // `#transition` has written it.
        break
      case 'announce':
        core.events.emit({ name: 'task_update', data: { task_id: id, role: 'hired', state: effect.state } })
        break
      case 'count':
        core.counters.add(effect.counter)
        break
      case 'tell-owner': {
        const text = `The task ${id} (${skill}, by ${peer}) ${effect.what}.`
        core.notices.emit({ kind: effect.kind, text, data: { task_id: id, agent_address: peer } })
        break
      }
      default:
        effect satisfies never
    }
    return undefined
  }

  #pay(
    task: Purchase,
    { invoice, amount, terms, expiresAtMs }: Extract<PurchaseEffect, { type: 'pay' }>,
  ): PurchaseEvent {
    const { core, payments } = this.#parts
    try {
      const request = {
        key: paymentKeyOf(task.id),
        invoice,
        amount,
        asset: task.asset,
        recipient: task.peer,
        purpose: `task ${task.id} (${task.skill})`,
        caller: terms.caller,
        authorised: terms.authorisedBy === core.config.owner.get(),
        expiresAtMs,
        decideByMs: task.deadlineMs,
      }
      const payment = terms.escrow ? this.#parts.escrow.pay(task.id, terms.escrow, request) : payments.pay(request)
      return { type: 'payment-changed', payment }
    } catch (error) {
      return { type: 'payment-refused', failure: failureFrom(error) }
    }
  }

  /** Metadata for the first message of a task that has a payment of its own. */
  #termsFor(task: Purchase): JsonObject | undefined {
    if (!task.terms || task.terms.tabId) return undefined
    const { network } = this.#parts.core
    const maxAmount = task.terms.maxAmount.toString()
    const refundTo = this.#records.refundTo(task)
    return {
      [PAYMENT.terms]: {
        network,
        maxAmount,
        asset: task.asset,
        refundTo,
        keepsQuote: true,
        takesChange: true,
        timesFromPayment: true,
      },
    }
  }

  #transport({ peer }: Purchase): Transport {
    return looksLikeAddress(peer) ? this.logos : this.http
  }
}

function failureFrom(thrown: unknown): Failure {
  const { code, error } = failureOf(thrown)
  return { code, error }
}

function paymentSubmittedMessage(taskId: string): Message {
  const status = 'payment-submitted'
  const metadata = { [PAYMENT.status]: status }
  return { messageId: randomUUID(), role: 'ROLE_USER', taskId, parts: [{ text: status }], metadata }
}
