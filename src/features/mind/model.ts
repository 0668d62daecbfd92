import { type Backoff, backoffMs } from '../../base/async/backoff.ts'
import { abortable, MINUTE_MS, SECOND_MS, sleep } from '../../base/async/clock.ts'
import { Timer } from '../../base/async/timer.ts'
import { AgentError } from '../../base/values/errors.ts'
import { oneLine } from '../../base/values/text.ts'
import type { Core } from '../../core/gate/core.ts'
import { ContextSizes } from './context-sizes.ts'
import { type Endpoint, labelOf } from './endpoint.ts'
import type { Answer, Attempt, attempt } from './inference.ts'
import { defineModelSettings, type ModelSettings } from './model-settings.ts'
import { PeerModel } from './peer-model.ts'
import { estimateTokens, fitted, type Prompt, readableBy } from './prompt.ts'
import { TokenBudget } from './token-budget.ts'

export interface AskOptions {
  /** Whose tokens these are, such as `chat` or `schedule:NAME`. */
  origin: string
  signal: AbortSignal
  /** A tighter bound on the answer than `model_reply_tokens`. */
  maxTokens?: number
  /** What is sold is never bought from a third agent, which could lead in a circle. */
  isForSale?: boolean
  /** Takes each piece of the reply, and word that the pieces so far are void because the request is tried again. */
  onChunk?: (chunk: { text: string } | { retry: true }) => void
}

type Failed = Exclude<Attempt, { outcome: 'answered' }>

/** Why one model gave no answer. `waitMs` is the least wait before it is worth asking again. */
class ModelFailure extends AgentError {
  readonly waitMs: number

  constructor(message: string, waitMs: number) {
    super('unavailable', message)
    this.waitMs = waitMs
  }
}

const ATTEMPTS = 4
const RETRY: Backoff = { firstMs: SECOND_MS, longestMs: MINUTE_MS }
/** For this long after it fails, a model is asked only after the others on the list. */
const REST_MS = MINUTE_MS
/** No token is this long, so only a server that ignores the limit on tokens reaches it. */
const MOST_CHARACTERS_PER_TOKEN = 64
/** Providers have no common code for a prompt that is too long. */
const TOO_LONG = /context|too (long|large)|too many tokens|token count|maximum.{0,30}(length|tokens)/i

/** The owner's list of models, behind a budget, a time-out, retries and fail-over. */
export class Model {
  readonly budget: TokenBudget
  readonly contextSizes: ContextSizes
  readonly #core: Core
  readonly #settings: ModelSettings
  readonly #peers: PeerModel
  readonly #restsUntilMs = new Map<string, number>()

  constructor(core: Core) {
    this.#core = core
    this.#settings = defineModelSettings(core)
    this.#peers = new PeerModel(core)
    this.budget = new TokenBudget(core)
    this.contextSizes = new ContextSizes(core)
  }

  get name(): string | undefined {
    return this.endpoints()[0]?.model
  }

  endpoints(): Endpoint[] {
    return this.#settings.endpoints()
  }

  assertChosen(): void {
    if (this.name !== undefined) return
    throw new AgentError('unavailable', 'No model is chosen. Choose one with `agent up --model NAME --model-url URL`.')
  }

  /** Asks each model on the list in turn. If none answers, waits and asks again those that may yet. */
  async ask(prompt: Prompt, options: AskOptions): Promise<Answer> {
    const { clock } = this.#core
    const failures = new Map<string, AgentError>()
    const isHopeful = (endpoint: Endpoint): boolean =>
      !(options.isForSale && endpoint.provider === 'peer') &&
      waitAfter(failures.get(labelOf(endpoint))) <= RETRY.longestMs
    for (let tries = 1; ; tries++) {
      this.assertChosen()
      for (const [index, endpoint] of this.#restedFirst().filter(isHopeful).entries()) {
        if (index > 0) options.onChunk?.({ retry: true })
        try {
          return await this.askOnce(endpoint, prompt, options)
        } catch (error) {
          options.signal.throwIfAborted()
          if (!(error instanceof AgentError)) throw error
          failures.set(labelOf(endpoint), error)
          if (error instanceof ModelFailure) this.#restsUntilMs.set(labelOf(endpoint), clock.elapsedMs() + REST_MS)
        }
      }
      const all = [...failures.values()]
      const waitMs = Math.max(backoffMs(RETRY, tries), Math.min(...all.map(waitAfter)))
      if (tries === ATTEMPTS || waitMs > RETRY.longestMs) {
        throw new AgentError(all[0]?.code ?? 'unavailable', all.map(({ message }) => message).join(' '))
      }
      options.onChunk?.({ retry: true })
      await sleep(clock, waitMs, options.signal)
    }
  }

  /** Asks one model, with the prompt trimmed to its context. It asks again only to learn how small that is. */
  async askOnce(endpoint: Endpoint, whole: Prompt, options: AskOptions): Promise<Answer> {
    let context = await this.contextSizes.of(endpoint)
    let refusal: ModelFailure | undefined
    for (;;) {
      const replyTokens = Math.min(this.#settings.replyTokens.get(), options.maxTokens ?? Infinity)
      const room = context - Math.min(replyTokens, Math.floor(context / 8))
      const prompt = fitted(readableBy(labelOf(endpoint), whole), room)
      const promptTokens = estimateTokens(prompt)
      if (promptTokens > room) throw refusal ?? tooSmall(endpoint, context)
      const maxTokens = Math.min(replyTokens, context - promptTokens)
      const result = await this.#attempt(endpoint, prompt, maxTokens, options)
      options.signal.throwIfAborted()
      if (result.outcome === 'answered') {
        if (refusal) this.contextSizes.learn(endpoint, context)
        return result.answer
      }
      this.#core.counters.add('model_failures')
      refusal = explain(endpoint, result)
      if (!isTooLong(result)) throw refusal
      context = Math.floor((promptTokens + maxTokens) * 0.7)
    }
  }

  #restedFirst(): Endpoint[] {
    const nowMs = this.#core.clock.elapsedMs()
    const rests = (endpoint: Endpoint): number => Number((this.#restsUntilMs.get(labelOf(endpoint)) ?? 0) > nowMs)
    return this.endpoints().toSorted((one, other) => rests(one) - rests(other))
  }

  /** The wait for a deposit comes first, so that it does not count as the model's silence. */
  async #attemptAt(endpoint: Endpoint, timeoutSeconds: number, signal: AbortSignal): Promise<typeof attempt> {
    if (endpoint.provider !== 'peer') return (await import('./inference.ts')).attempt
    const price = await this.#peers.prepare(endpoint, signal)
    return (_, prompt, options) => this.#peers.attempt(endpoint, prompt, { ...options, price, timeoutSeconds })
  }

  async #attempt(endpoint: Endpoint, prompt: Prompt, maxTokens: number, options: AskOptions): Promise<Attempt> {
    const { clock, store, counters } = this.#core
    const { origin, signal, onChunk } = options
    const timeoutSeconds = this.#settings.timeoutSeconds.get()
    const attempt = await this.#attemptAt(endpoint, timeoutSeconds, signal)
    signal.throwIfAborted()
    const input = estimateTokens(prompt)
    const settle = this.budget.reserve(origin, endpoint, { input, output: maxTokens })
    await store.durable()
    counters.add('model_requests')

    const givenUp = new AbortController()
    const silence = new Timer(clock, () => givenUp.abort(`Silent for ${timeoutSeconds} s`))
    let reply = ''
    const onActivity = (text: string): void => {
      if (givenUp.signal.aborted) return
      silence.set(timeoutSeconds * SECOND_MS)
      reply += text
      if (reply.length > maxTokens * MOST_CHARACTERS_PER_TOKEN) givenUp.abort('The answer does not end')
      else if (text) onChunk?.({ text })
    }
    onActivity('')
    const ended = AbortSignal.any([signal, givenUp.signal])
    const effort = this.#settings.effort.get()
    const request = attempt(endpoint, prompt, { effort, maxTokens, signal: ended, onActivity })
    const result = await abortable(request, ended).catch((why): Attempt => ({ outcome: 'broken', detail: String(why) }))
    silence.clear()
    givenUp.abort()

    if (result.outcome === 'answered')
      settle(result.answer.usage ?? { input, output: estimateTokens(result.answer.content) })
    else settle(result.outcome === 'refused' ? { input: 0, output: 0 } : { input, output: estimateTokens(reply) })
    return result
  }
}

/** `Infinity` where another try would fail in the same way. */
function waitAfter(failure: AgentError | undefined): number {
  if (failure === undefined) return 0
  return failure instanceof ModelFailure ? failure.waitMs : Infinity
}

function isTooLong(failed: Failed): boolean {
  return (
    failed.outcome === 'refused' && (failed.status === 413 || (failed.status === 400 && TOO_LONG.test(failed.detail)))
  )
}

function tooSmall(endpoint: Endpoint, contextTokens: number): AgentError {
  return new AgentError(
    'limit_exceeded',
    `The request does not fit the ${contextTokens} tokens that ${labelOf(endpoint)} takes in. ` +
      'Shorten it or the instructions, or give the model a larger context.',
  )
}

function explain({ url, key }: Endpoint, failed: Failed): ModelFailure {
  const { status, retryAfterSeconds = 0 } = failed.outcome === 'refused' ? failed : {}
  // Some servers quote the key that they refuse.
  const detail = oneLine(key ? failed.detail.replaceAll(key, '(key)') : failed.detail).slice(0, 300)
  const cause = [status && `HTTP ${status}`, detail].filter(Boolean).join(': ')
  const mayPass = status === undefined || status === 408 || status === 429 || status >= 500
  const message = `The model at ${url} failed (${cause}). ${advice(status)}`
  return new ModelFailure(message, mayPass ? retryAfterSeconds * SECOND_MS : Infinity)
}

function advice(status: number | undefined): string {
  if (status === 401 || status === 403) return 'Set model_key: a key is forgotten whenever the URL changes.'
  if (status === 400 || status === 413) return '`agent doctor` checks whether it takes tools, and how much text.'
  if (status === 402) return 'See per_tx_limit and budgets.'
  if (status === 429) return 'Try again later.'
  return 'Check that the server runs, and the settings model and model_url.'
}
