import type { Client } from '@a2a-js/sdk/client'
import { type Backoff, backoffMs } from '../../../base/async/backoff.ts'
import { SECOND_MS, sleep } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import { Lazy } from '../../../base/async/lazy.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import type { Core } from '../../../core/gate/core.ts'
import { MAX_PAYLOAD_BYTES } from '../../../core/gate/gate.ts'
import { CHALLENGE_HEADER, type WebPayer } from '../../../core/payments/web-payer.ts'
import { eventSchema, isInterrupted, type Message } from '../protocol/wire.ts'
import type { TaskSettings } from '../settings.ts'
import { type Failure, isOpen, isWanted, type Purchase, paymentKeyOf } from './purchase.ts'
import type { Transport, TransportListener } from './transport.ts'

const REQUEST_TIMEOUT_MS = 60 * SECOND_MS
/** A seller may wait for the chain before it answers. */
const PAID_REQUEST_TIMEOUT_MS = 300 * SECOND_MS
const POLLING: Backoff = { firstMs: 20, longestMs: 10 * SECOND_MS, growth: 1.5 }

type Sdk = typeof import('@a2a-js/sdk')
/** `id` is the HTTP agent's own id for the task, once it has given one. */
type Exchange = (client: Client, sdk: Sdk, id: string | undefined) => Promise<unknown>

type Session = {
  client: Lazy<Client>
  /** A task's requests go one at a time, so that an answer never undoes a later one. */
  requests: Lock
  /** How many polls there have been since our last message. */
  polls: number
  /** The status in which the agent last asked a question. */
  question?: string
}

/** Hires a standard A2A agent over HTTP, at a URL that the owner has allowed. It is paid only over x402. */
export class HttpTransport implements Transport {
  readonly #core: Core
  readonly #settings: TaskSettings
  readonly #listener: TransportListener
  readonly #payer: WebPayer | undefined
  readonly #sessions = new Map<string, Session>()

  constructor(core: Core, settings: TaskSettings, listener: TransportListener, payer?: WebPayer) {
    this.#payer = payer
    this.#core = core
    this.#settings = settings
    this.#listener = listener
  }

  assertAllowed(url: string): void {
    if (this.#settings.urls.get().includes(url)) return
    throw new AgentError(
      'forbidden',
      `${url} is not in the a2a_urls setting. The owner can add it with meta.configure.`,
    )
  }

  open(task: Purchase, message: Message): void {
    this.followUp(task, message)
    void this.#core.background.run('HTTP task', () => this.#poll(task))
  }

  followUp(task: Purchase, message: Message): void {
    void this.#request(task, 'needed', async (client, { SendMessageRequest, Task, Message }, taskId) => {
      const configuration = { returnImmediately: true, historyLength: 0 }
      const request = SendMessageRequest.fromJSON({ message: { ...message, taskId }, configuration })
      const answer = await client.sendMessage(request)
      return 'messageId' in answer ? { message: Message.toJSON(answer) } : { task: Task.toJSON(answer) }
    })
  }

  cancel(task: Purchase): void {
    void this.#request(task, 'optional', async (client, { CancelTaskRequest, Task }, id) => ({
      task: Task.toJSON(await client.cancelTask(CancelTaskRequest.fromJSON({ id }))),
    }))
  }

  refresh(task: Purchase): Promise<void> {
    return this.#request(task, 'optional', async (client, { GetTaskRequest, Task }, id) => ({
      task: Task.toJSON(await client.getTask(GetTaskRequest.fromJSON({ id, historyLength: 0 }))),
    }))
  }

  resume(task: Purchase): void {
    const error = 'The agent stopped before the HTTP agent answered, so the task may or may not have run.'
    if (task.remoteId === undefined) this.#broken(task, { code: 'interrupted', error })
    else void this.#core.background.run('HTTP task', () => this.#poll(task))
  }

  async #poll(task: Purchase): Promise<void> {
    const { clock, background } = this.#core
    const session = this.#session(task)
    const requestsDone = (): Promise<void> => session.requests.run(() => {})
    const isTaskOpen = (): boolean => isOpen(this.#latest(task).stage)
    await requestsDone()
    while (isTaskOpen()) {
      await sleep(clock, backoffMs(POLLING, ++session.polls), background.signal)
      if (isTaskOpen()) await this.refresh(task)
    }
    await requestsDone()
    this.#sessions.delete(task.id)
  }

  #session(task: Purchase): Session {
    const { id } = task
    const session = this.#sessions.get(id) ?? {
      client: new Lazy(() => this.#connect(task)),
      requests: new Lock(),
      polls: 0,
    }
    this.#sessions.set(id, session)
    return session
  }

  #latest(task: Purchase): Purchase {
    return this.#listener.find(task.id) ?? task
  }

  #broken({ id }: Purchase, failure: Failure): void {
    this.#listener.hear(id, { type: 'broken', failure })
  }

  /** When an `optional` request fails, the next poll tries again, until the task's deadline. */
  #request(task: Purchase, need: 'needed' | 'optional', exchange: Exchange): Promise<void> {
    const { background, store } = this.#core
    const session = this.#session(task)
    const attempt = async (): Promise<void> => {
      try {
        // The task is saved after its first request is queued, and must be on the disk before that request leaves.
        await Promise.resolve()
        await store.durable()
        const { remoteId } = this.#latest(task)
        const answer = await exchange(await session.client.get(), await import('@a2a-js/sdk'), remoteId)
        const report = eventSchema.parse(answer)
        if (need === 'needed') session.polls = 0
        if (report.task && remoteId === undefined) {
          this.#listener.hear(task.id, {
            type: 'identified',
            remoteId: report.task.id,
            contextId: report.task.contextId,
          })
        }
        // A server goes on showing its question until it has taken our answer in. That is no new question.
        const asks = report.task && isInterrupted(report.task.status.state)
        const question = asks ? JSON.stringify((answer as { task: { status: unknown } }).task.status) : undefined
        const isRepeat = question !== undefined && question === session.question
        if (!isRepeat) this.#listener.hear(task.id, { type: 'reported', report })
        session.question = question
      } catch (error) {
        const lost = error instanceof Error && error.name === 'TaskNotFoundError'
        if (background.signal.aborted || (need === 'optional' && !lost)) return
        const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : ''
        const problem = `${task.peer}: ${messageOf(error)}${cause}`
        const payment = this.#payer?.find(paymentKeyOf(task.id))
        if (!payment || payment.state === 'failed') this.#broken(task, { code: 'unavailable', error: problem })
        else this.#broken(task, { code: 'interrupted', error: `${problem}. It may take the payment all the same.` })
      }
    }
    return session.requests.run(() => background.run('HTTP task', attempt))
  }

  async #connect(task: Purchase): Promise<Client> {
    const url = task.peer
    const sdk = await import('@a2a-js/sdk/client')
    const options = { fetchImpl: this.#fetchFor(task), legacyCompat: { enabled: true } }
    const factory = new sdk.ClientFactory({
      transports: [new sdk.JsonRpcTransportFactory(options), new sdk.RestTransportFactory(options)],
      cardResolver: new sdk.DefaultAgentCardResolver(options),
    })
    return factory.createFromUrl(`${url}/`, '.well-known/agent-card.json')
  }

  #send(request: Request, timeoutMs: number): Promise<Response> {
    const signal = AbortSignal.any([this.#core.background.signal, AbortSignal.timeout(timeoutMs)])
    return fetch(request, { redirect: 'error', signal })
  }

  /** The headers that pay. A task has one payment, however often its agent asks. */
  async #pay(task: Purchase, url: string, challenge: string): Promise<Record<string, string>> {
    const { config, background } = this.#core
    if (!task.webTerms || !this.#payer) throw new Error('It asks to be paid. Allow that with a max_price in USDC.')
    const { maxPrice, caller, authorisedBy } = task.webTerms
    const terms = { maxPrice, caller, authorised: authorisedBy === config.owner.get(), expiresAtMs: task.deadlineMs }
    const order = { key: paymentKeyOf(task.id), challenge, url, skill: 'agent.task', ...terms }
    const assertWanted = (): void => {
      if (!isWanted(this.#latest(task))) throw new Error('It asks to be paid for a task that has ended.')
    }
    assertWanted()
    await this.#payer.order(order)
    const headers = await this.#payer.headers(order, background.signal)
    assertWanted()
    return headers
  }

  /** Neither the agent's card nor a redirect can send a request, or the token, to another origin. */
  #fetchFor(task: Purchase): typeof fetch {
    const url = task.peer
    return async (target, init) => {
      this.assertAllowed(url)
      const request = new Request(target, init)
      const { origin } = new URL(request.url)
      if (origin !== new URL(url).origin) throw new Error(`Its card points to ${origin}, which is another origin.`)
      const token = this.#settings.tokens.get()?.[url]
      if (token) request.headers.set('authorization', `Bearer ${token}`)
      let response = await this.#send(request.clone(), REQUEST_TIMEOUT_MS)
      const challenge = response.status === 402 ? response.headers.get(CHALLENGE_HEADER) : null
      if (challenge !== null) {
        await response.body?.cancel()
        for (const [name, value] of Object.entries(await this.#pay(task, request.url, challenge)))
          request.headers.set(name, value)
        response = await this.#send(request, PAID_REQUEST_TIMEOUT_MS)
      }
      let bytes = 0
      const bounded = new TransformStream<Uint8Array, Uint8Array>({
        transform(chunk, controller) {
          bytes += chunk.length
          if (bytes > MAX_PAYLOAD_BYTES) throw new Error('Its answer is over the limit of 64 MiB.')
          controller.enqueue(chunk)
        },
      })
      return new Response(response.body?.pipeThrough(bounded), response)
    }
  }
}
