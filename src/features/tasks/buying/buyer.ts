import type { Cancel } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import { looksLikeAddress } from '../../../base/values/address.ts'
import { AgentError, hasCode } from '../../../base/values/errors.ts'
import { assertWithinLimits, type JsonObject } from '../../../base/values/json.ts'
import { failureOf } from '../../../base/values/reply.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { onceAfterRestore } from '../../../core/channel/restored.ts'
import type { Core } from '../../../core/gate/core.ts'
import { MAX_PAYLOAD_BYTES } from '../../../core/gate/gate.ts'
import type { Payment, Payments } from '../../../core/payments/payments.ts'
import { contentOf, textOf } from '../protocol/content.ts'
import { PAYMENT } from '../protocol/payment-extension.ts'
import * as wire from '../protocol/wire.ts'
import type { A2aSettings } from '../settings.ts'
import { TaskTable } from '../task-table.ts'
import { Checkout } from './checkout.ts'
import { HttpLink } from './http-link.ts'
import type { Link } from './link.ts'
import { LogosLink } from './logos-link.ts'
import { costOf, type Purchase, paymentKeyOf, refundKeyOf, standingOf, type Update } from './purchase.ts'

const MAX_OPEN_PURCHASES = 10_000
const MAX_MESSAGE_CHARACTERS = 16_000

type Failure = NonNullable<Purchase['failure']>

const PAYMENT_ENDS = {
  failed: ['failed', 'payment_failed'],
  expired: ['failed', 'expired'],
  denied: ['canceled', 'denied'],
  canceled: ['canceled', 'canceled'],
} as const

/** The life of a hired task. It follows the provider's updates and our own wallet, and trusts only the wallet. */
export class Buyer {
  readonly tasks: TaskTable<Purchase, Update>
  readonly logos: LogosLink
  readonly http: HttpLink
  /** A provider turned a request down, so what we know of its card may be out of date. */
  readonly refused = new Emitter<Purchase>()
  readonly #core: Core
  readonly #checkout: Checkout
  readonly #watchers = new Map<string, Set<(task: Purchase) => void>>()

  constructor(core: Core, channel: Channel, payments: Payments, settings: A2aSettings) {
    this.#core = core
    this.#checkout = new Checkout(core, payments)
    this.tasks = new TaskTable(core, 'a2a_hired', {
      standing: standingOf,
      wakeAtMs: ({ state, deadlineMs, refund }) =>
        wire.isTerminal(state) ? (refund?.state === 'owed' ? refund.dueAtMs : undefined) : deadlineMs,
      wake: (task) => this.#wake(task),
      // The log holds changes of state too, and a stream that a restart cut short.
      logScale: 2,
    })
    const listener = {
      find: (id: string) => this.tasks.find(id),
      event: (task: Purchase, event: wire.TaskEvent) => this.#event(task, event),
      broken: (task: Purchase, failure: Failure) => this.#broken(task, failure),
    }
    this.logos = new LogosLink(core, channel, listener)
    this.http = new HttpLink(core, settings, listener)
    payments.changed.on((payment) => {
      const task = this.#taskOfKey(payment.key, paymentKeyOf(''))
      if (task) this.#paymentChanged(task, payment)
    })
    payments.arrived.on(({ key, amount }) => {
      if (key.startsWith(refundKeyOf(''))) payments.keep(key)
      const task = this.#taskOfKey(key, refundKeyOf(''))
      if (!task) return
      this.#checkout.refunded(task, amount)
      this.#save(task)
    })
    core.background.onStart(() => {
      for (const task of this.tasks.open()) {
        if (task.refund?.state === 'owed') payments.expect(refundKeyOf(task.id))
        this.#link(task).resume(task)
      }
      // The lost home took updates that their providers will not send again.
      onceAfterRestore(core.store, 'a2a', () => {
        for (const task of this.tasks.open()) if (!wire.isTerminal(task.state)) this.#link(task).refresh(task)
      })
    })
  }

  /** Records the task and queues its request in one commit. */
  start(task: Purchase, message: wire.Message): void {
    if (this.tasks.openCount() >= MAX_OPEN_PURCHASES) {
      throw new AgentError('limit_exceeded', `${MAX_OPEN_PURCHASES} hired tasks are open, which is the limit.`)
    }
    const metadata = { ...message.metadata, ...this.#checkout.termsFor(task) }
    this.#link(task).open(task, { ...message, metadata })
    this.tasks.save(task)
  }

  answer(task: Purchase, messageId: string, parts: wire.Part[]): void {
    this.#link(task).followUp(task, { messageId, role: 'ROLE_USER', taskId: task.id, parts })
    task.lastAnswerId = messageId
    this.#progress(task, 'working')
    this.#save(task)
  }

  /** The provider decides, for it may have finished. Until it says, nothing more is paid. */
  cancel(task: Purchase): void {
    if (task.cancelRequested || wire.isTerminal(task.state)) return
    task.cancelRequested = true
    this.#link(task).cancel(task)
    this.#save(task)
    this.#checkout.stop(task)
  }

  /** `watcher` hears of each change to the task. */
  watch(id: string, watcher: (task: Purchase) => void): Cancel {
    const watchers = this.#watchers.get(id) ?? new Set()
    this.#watchers.set(id, watchers.add(watcher))
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.#watchers.delete(id)
    }
  }

  #link({ peer }: Purchase): Link {
    return looksLikeAddress(peer) ? this.logos : this.http
  }

  #taskOfKey(key: string, prefix: string): Purchase | undefined {
    return key.startsWith(prefix) ? this.tasks.find(key.slice(prefix.length)) : undefined
  }

  #event(task: Purchase, event: wire.TaskEvent): void {
    if (wire.isTerminal(task.state) && !task.abandoned) return
    task.answered = true
    try {
      this.#apply(task, event)
    } catch (error) {
      if (!hasCode(error, 'limit_exceeded')) throw error
      this.#giveUp(task, 'failed', failureOf(error))
    }
    this.#save(task)
  }

  #apply(task: Purchase, { task: snapshot, message, artifactUpdate, statusUpdate }: wire.TaskEvent): void {
    const hadChunks = (artifactId = task.stream?.id): number =>
      (artifactId === task.stream?.id && task.stream?.chunks) || 0
    if (snapshot) {
      const stream = snapshot.artifacts.find(({ artifactId }) => artifactId.startsWith(wire.STREAM_ARTIFACT))
      task.catchingUp = undefined
      this.#takeChunks(task, stream?.artifactId, stream?.parts.slice(hadChunks(stream.artifactId)) ?? [])
      this.#takeArtifacts(
        task,
        snapshot.artifacts.filter((artifact) => artifact !== stream),
      )
      this.#takeStatus(task, snapshot.status)
    } else if (message) {
      task.direct = true
      this.#takeArtifacts(task, [{ artifactId: wire.RESULT_ARTIFACT, parts: message.parts }])
      this.#takeStatus(task, { state: 'completed' })
    } else if (task.catchingUp) {
      // The snapshot that is on its way holds this update too.
    } else if (statusUpdate) {
      const { chunks = hadChunks(), artifacts = task.artifacts.length } = statusUpdate.metadata ?? {}
      if (chunks === hadChunks() && artifacts === task.artifacts.length) this.#takeStatus(task, statusUpdate.status)
      else this.#catchUp(task)
    } else if (artifactUpdate) {
      const { artifact, append, metadata } = artifactUpdate
      const { artifactId, parts } = artifact
      if (!artifactId.startsWith(wire.STREAM_ARTIFACT)) {
        const before = append ? task.artifacts.find((other) => other.artifactId === artifactId)?.parts : undefined
        const others = task.artifacts.filter((other) => other.artifactId !== artifactId)
        this.#takeArtifacts(task, [...others, { artifactId, parts: [...(before ?? []), ...parts] }])
      } else if (metadata?.index === hadChunks(artifactId)) this.#takeChunks(task, artifactId, parts)
      else this.#catchUp(task)
    }
  }

  #catchUp(task: Purchase): void {
    task.catchingUp = true
    this.#link(task).refresh(task)
  }

  #takeArtifacts(task: Purchase, artifacts: wire.Artifact[]): void {
    let bytes = 0
    for (const part of artifacts.flatMap(({ parts }) => parts)) {
      for (const nested of [part.data, part.metadata]) if (nested !== undefined) assertWithinLimits(nested, Infinity)
      bytes += JSON.stringify(part).length
    }
    if (bytes > MAX_PAYLOAD_BYTES + 1024) throw new AgentError('limit_exceeded', 'The result is over 64 MiB.')
    task.artifacts = artifacts
  }

  #takeChunks(task: Purchase, streamId: string | undefined, parts: wire.Part[]): void {
    if (streamId !== task.stream?.id) {
      if (task.stream) this.#log(task, { type: 'restart' })
      task.stream = streamId === undefined ? undefined : { id: streamId, chunks: 0 }
    }
    for (const part of parts) {
      const chunk = contentOf([part])
      assertWithinLimits(chunk, Infinity)
      this.#log(task, { type: 'chunk', chunk })
      if (task.stream) task.stream.chunks++
    }
  }

  #takeStatus(task: Purchase, { state, message }: wire.Status): void {
    const text = textOf(message?.parts ?? []).slice(0, MAX_MESSAGE_CHARACTERS) || undefined
    if (wire.isTerminal(state)) {
      // Some agents put their whole answer in the last status.
      if (state === 'completed' && task.remoteId !== undefined && task.artifacts.length === 0 && message) {
        this.#takeArtifacts(task, [{ artifactId: wire.RESULT_ARTIFACT, parts: message.parts }])
      }
      const code = state === 'canceled' ? 'canceled' : 'skill_failed'
      const failure: Failure | undefined =
        state === 'completed' ? undefined : { code, error: text ?? `The task was ${state}.` }
      if (!task.abandoned || !failure) this.#end(task, state, failure, message?.metadata)
      task.abandoned = undefined
    } else if (task.abandoned) {
      // Only its end matters now.
    } else if (message?.metadata?.[PAYMENT.status] === 'payment-required') {
      this.#quoted(task, message.metadata)
    } else {
      this.#progress(task, state, text)
    }
  }

  #progress(task: Purchase, state: wire.State, message?: string): void {
    if (state === task.state && message === task.message) return
    this.#log(task, { type: 'status', state, message })
    this.#setState(task, state)
    task.message = message
  }

  #quoted(task: Purchase, metadata: JsonObject): void {
    if (task.payment || task.cancelRequested) return
    let payment: Payment
    try {
      payment = this.#checkout.pay(task, metadata[PAYMENT.required])
    } catch (error) {
      this.#giveUp(task, 'failed', failureOf(error))
      return
    }
    this.#paymentChanged(task, payment)
  }

  #paymentChanged(task: Purchase, payment: Payment): void {
    const news = this.#checkout.record(task, payment)
    if (news) this.logos.followUp(task, news)
    if ('error' in payment && !wire.isTerminal(task.state)) {
      const [state, code] = PAYMENT_ENDS[payment.state]
      this.#giveUp(task, state, { code, error: payment.error })
    }
    this.#save(task)
  }

  #broken(task: Purchase, failure: Failure): void {
    if (wire.isTerminal(task.state)) return
    const refused = !task.answered && failure.rpcCode !== undefined
    const brief = { ...failure, error: failure.error.slice(0, MAX_MESSAGE_CHARACTERS) }
    if (refused) {
      this.#end(task, 'rejected', brief)
      this.refused.emit(task)
    } else {
      this.#giveUp(task, 'failed', brief)
    }
    this.#save(task)
  }

  #wake(task: Purchase): void {
    if (task.refund?.state === 'owed') this.#checkout.overdue(task, task.refund.dueAtMs)
    else if (!wire.isTerminal(task.state)) {
      const error = task.answered ? 'The task did not end by its deadline.' : 'The agent never answered.'
      this.#giveUp(task, 'failed', { code: 'timeout', error })
    }
    this.#save(task)
  }

  /** Ends the task on our side. The provider may have finished meanwhile, so if we paid we ask once more. */
  #giveUp(task: Purchase, state: 'failed' | 'canceled', { code, error, rpcCode }: Failure): void {
    if (wire.isTerminal(task.state)) return
    const link = this.#link(task)
    if (!task.cancelRequested && (link === this.logos || task.remoteId !== undefined)) link.cancel(task)
    this.#end(task, state, { code, error, rpcCode })
    if (code === 'timeout' || costOf(task) > 0n) task.abandoned = true
    if (costOf(task) > 0n) link.refresh(task)
  }

  #end(task: Purchase, state: wire.State, failure: Failure | undefined, metadata?: JsonObject): void {
    this.#setState(task, state)
    task.failure = failure
    task.message = undefined
    this.#checkout.stop(task)
    if (state === 'completed') this.#checkout.takeReceipt(task, metadata)
    this.#checkout.trackRefund(task)
    this.#checkout.ended(task)
    this.#core.counters.add(`tasks_hired_${state}`)
  }

  #log(task: Purchase, update: Update): void {
    task.logged = this.tasks.append(task.id, update) + 1
  }

  #setState(task: Purchase, state: wire.State): void {
    task.state = state
    task.updatedAtMs = this.#core.clock.now()
    this.#core.events.emit({ name: 'task_update', data: { task_id: task.id, state } })
  }

  #save(task: Purchase): void {
    this.tasks.save(task)
    for (const watcher of this.#watchers.get(task.id) ?? []) watcher(task)
  }
}
