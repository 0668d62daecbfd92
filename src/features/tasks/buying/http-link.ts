import type { Client } from '@a2a-js/sdk/client'
import { SECOND_MS, sleep } from '../../../base/async/clock.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import type { Core } from '../../../core/gate/core.ts'
import { MAX_PAYLOAD_BYTES } from '../../../core/gate/gate.ts'
import { eventSchema, isInterrupted, isTerminal, type Message } from '../protocol/wire.ts'
import type { A2aSettings } from '../settings.ts'
import type { Link, LinkListener } from './link.ts'
import type { Purchase } from './purchase.ts'

const REQUEST_TIMEOUT_MS = 60 * SECOND_MS
const FIRST_POLL_MS = 20
const SLOWEST_POLL_MS = 10 * SECOND_MS

type Sdk = typeof import('@a2a-js/sdk')
type Step = (client: Client, sdk: Sdk) => Promise<unknown>

/** Hires a standard A2A agent over HTTP, at a URL that the owner has allowed. No money moves this way. */
export class HttpLink implements Link {
  readonly #core: Core
  readonly #settings: A2aSettings
  readonly #listener: LinkListener
  /** Each task's requests go one at a time, so that an answer never undoes a later one. */
  readonly #sessions = new Map<string, { client?: Client; tail: Promise<void>; pollMs: number; question?: string }>()

  constructor(core: Core, settings: A2aSettings, listener: LinkListener) {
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
    void this.#request(task, 'needed', async (client, { SendMessageRequest, Task, Message }) => {
      const configuration = { returnImmediately: true, historyLength: 0 }
      const request = SendMessageRequest.fromJSON({ message: { ...message, taskId: task.remoteId }, configuration })
      const answer = await client.sendMessage(request)
      return 'messageId' in answer ? { message: Message.toJSON(answer) } : { task: Task.toJSON(answer) }
    })
  }

  cancel(task: Purchase): void {
    void this.#request(task, 'optional', async (client, { CancelTaskRequest, Task }) => ({
      task: Task.toJSON(await client.cancelTask(CancelTaskRequest.fromJSON({ id: task.remoteId }))),
    }))
  }

  refresh(task: Purchase): Promise<void> {
    return this.#request(task, 'optional', async (client, { GetTaskRequest, Task }) => ({
      task: Task.toJSON(await client.getTask(GetTaskRequest.fromJSON({ id: task.remoteId, historyLength: 0 }))),
    }))
  }

  resume(task: Purchase): void {
    const error = 'The agent stopped before the HTTP agent answered, so the task may or may not have run.'
    if (task.remoteId === undefined) this.#listener.broken(task, { code: 'interrupted', error })
    else void this.#core.background.run('HTTP task', () => this.#poll(task))
  }

  async #poll(task: Purchase): Promise<void> {
    const { clock, background } = this.#core
    const session = this.#session(task)
    await session.tail
    while (!isTerminal(task.state)) {
      await sleep(clock, session.pollMs, background.signal)
      session.pollMs = Math.min(SLOWEST_POLL_MS, session.pollMs * 1.5)
      if (!isTerminal(task.state)) await this.refresh(task)
    }
    await session.tail
    this.#sessions.delete(task.id)
  }

  #session({ id }: Purchase) {
    const session = this.#sessions.get(id) ?? { tail: Promise.resolve(), pollMs: FIRST_POLL_MS }
    this.#sessions.set(id, session)
    return session
  }

  /** When an `optional` request fails, the next poll tries again, until the task's deadline. */
  #request(task: Purchase, need: 'needed' | 'optional', step: Step): Promise<void> {
    const { background, store } = this.#core
    const session = this.#session(task)
    const attempt = async (): Promise<void> => {
      try {
        await store.durable()
        session.client ??= await this.#connect(task.peer)
        const answer = await step(session.client, await import('@a2a-js/sdk'))
        const event = eventSchema.parse(answer)
        if (need === 'needed') session.pollMs = FIRST_POLL_MS
        if (event.task && task.remoteId === undefined) {
          task.remoteId = event.task.id
          task.contextId = event.task.contextId || task.contextId
        }
        // A server goes on showing its question until it has taken our answer in. That is no new question.
        const asks = event.task && isInterrupted(event.task.status.state)
        const question = asks ? JSON.stringify((answer as { task: { status: unknown } }).task.status) : undefined
        if (question === undefined || question !== session.question) this.#listener.event(task, event)
        session.question = question
      } catch (error) {
        const lost = error instanceof Error && error.name === 'TaskNotFoundError'
        if (background.signal.aborted || (need === 'optional' && !lost)) return
        const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : ''
        this.#listener.broken(task, { code: 'unavailable', error: `${task.peer}: ${messageOf(error)}${cause}` })
      }
    }
    session.tail = session.tail.then(() => background.run('HTTP task', attempt))
    return session.tail
  }

  async #connect(url: string): Promise<Client> {
    const sdk = await import('@a2a-js/sdk/client')
    const options = { fetchImpl: this.#fetchFrom(url), legacyCompat: { enabled: true } }
    const factory = new sdk.ClientFactory({
      transports: [new sdk.JsonRpcTransportFactory(options), new sdk.RestTransportFactory(options)],
      cardResolver: new sdk.DefaultAgentCardResolver(options),
    })
    return factory.createFromUrl(`${url}/`, '.well-known/agent-card.json')
  }

  /** Neither the agent's card nor a redirect can send a request, or the token, to another origin. */
  #fetchFrom(url: string): typeof fetch {
    return async (target, init) => {
      this.assertAllowed(url)
      const request = new Request(target, init)
      const { origin } = new URL(request.url)
      if (origin !== new URL(url).origin) throw new Error(`Its card points to ${origin}, which is another origin.`)
      const token = this.#settings.tokens.get()?.[url]
      if (token) request.headers.set('authorization', `Bearer ${token}`)
      const signal = AbortSignal.any([this.#core.background.signal, AbortSignal.timeout(REQUEST_TIMEOUT_MS)])
      const response = await fetch(request, { redirect: 'error', signal })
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
