import { type Backoff, backoffMs } from '../../base/async/backoff.ts'
import { abortable, MINUTE_MS, SECOND_MS, sleep, within } from '../../base/async/clock.ts'
import { Timer } from '../../base/async/timer.ts'
import { AgentError } from '../../base/values/errors.ts'
import { oneLine } from '../../base/values/text.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import type { Answer, Attempt, Prompt } from './inference.ts'
import { defineModelSettings, type Endpoint, type ModelSettings } from './model-settings.ts'
import { TokenBudget } from './token-budget.ts'

export interface AskOptions {
  signal: AbortSignal
  /** Takes each piece of the reply, and word that the pieces so far are void because the request is tried again. */
  onChunk?: (chunk: { text: string } | { retry: true }) => void
}

type Failed = Exclude<Attempt, { outcome: 'answered' }>

const ATTEMPTS = 4
const RETRY: Backoff = { firstMs: SECOND_MS, longestMs: MINUTE_MS }
/** Errs on the high side for English and JSON. The server's own count replaces it. */
const BYTES_PER_TOKEN = 3
/** No token is this long, so only a server that ignores the limit on tokens reaches it. */
const MOST_CHARACTERS_PER_TOKEN = 64

/** The chosen model, behind a budget, a time-out and retries. */
export class Model {
  readonly budget: TokenBudget
  readonly #core: Core
  readonly #settings: ModelSettings

  constructor(core: Core) {
    this.#core = core
    this.#settings = defineModelSettings(core)
    this.budget = new TokenBudget(core, this.#settings.dailyTokens)
    core.checks.push(() => this.#check())
  }

  get name(): string | undefined {
    return this.#settings.endpoint()?.model
  }

  assertChosen(): void {
    this.#endpoint()
  }

  async ask(prompt: Prompt, options: AskOptions): Promise<Answer> {
    for (let tries = 1; ; tries++) {
      const endpoint = this.#endpoint()
      const result = await this.#attempt(endpoint, prompt, options)
      options.signal.throwIfAborted()
      if (result.outcome === 'answered') return result.answer
      this.#core.counters.add('model_failures')
      const waitMs = retryWaitMs(result, tries)
      if (tries === ATTEMPTS || waitMs > RETRY.longestMs) throw explain(endpoint, result)
      options.onChunk?.({ retry: true })
      await sleep(this.#core.clock, waitMs, options.signal)
    }
  }

  /** Asks only whether the server is there, which needs no key and costs nothing. */
  async #check(): Promise<Finding[]> {
    const { clock, background } = this.#core
    const endpoint = this.#settings.endpoint()
    if (!endpoint) return []
    const what = `${endpoint.model} at ${endpoint.url}`
    const request = fetch(`${endpoint.url}/models`, { method: 'HEAD', redirect: 'manual', signal: background.signal })
    return within(clock, 5 * SECOND_MS, request, 'No answer.').then(
      (): Finding[] => [{ check: 'model', state: 'ok', detail: `${what}: the server answers` }],
      () => [{ check: 'model', state: 'failed', detail: `${what}: no answer`, mend: advice(undefined) }],
    )
  }

  #endpoint(): Endpoint {
    const endpoint = this.#settings.endpoint()
    if (endpoint) return endpoint
    throw new AgentError('unavailable', 'No model is chosen. Choose one with `agent up --model NAME --model-url URL`.')
  }

  async #attempt(endpoint: Endpoint, prompt: Prompt, { signal, onChunk }: AskOptions): Promise<Attempt> {
    const { clock, store, counters } = this.#core
    const { attempt } = await import('./inference.ts')
    const maxTokens = this.#settings.replyTokens.get()
    const promptTokens = estimateTokens(prompt)
    const settle = this.budget.reserve(promptTokens + maxTokens)
    await store.durable()
    counters.add('model_requests')

    const givenUp = new AbortController()
    const timeoutSeconds = this.#settings.timeoutSeconds.get()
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
    const request = attempt(endpoint, prompt, {
      effort: this.#settings.effort.get(),
      maxTokens,
      signal: ended,
      onActivity,
    })
    const result = await abortable(request, ended).catch((why): Attempt => ({ outcome: 'broken', detail: String(why) }))
    silence.clear()
    givenUp.abort()

    if (result.outcome === 'answered')
      settle(result.answer.tokens ?? promptTokens + estimateTokens(result.answer.content))
    else settle(result.outcome === 'refused' ? 0 : promptTokens + estimateTokens(reply))
    return result
  }
}

function estimateTokens(value: unknown): number {
  return Math.ceil(Buffer.byteLength(JSON.stringify(value)) / BYTES_PER_TOKEN)
}

/** `Infinity` where another try would fail in the same way. */
function retryWaitMs(failed: Failed, tries: number): number {
  const waitMs = backoffMs(RETRY, tries)
  if (failed.outcome === 'broken' || failed.status === undefined) return waitMs
  if (failed.status !== 408 && failed.status !== 429 && failed.status < 500) return Infinity
  return Math.max(waitMs, (failed.retryAfterSeconds ?? 0) * SECOND_MS)
}

function explain({ url, key }: Endpoint, failed: Failed): AgentError {
  const status = failed.outcome === 'refused' ? failed.status : undefined
  // Some servers quote the key that they refuse.
  const detail = oneLine(key ? failed.detail.replaceAll(key, '(key)') : failed.detail).slice(0, 300)
  const cause = [status && `HTTP ${status}`, detail].filter(Boolean).join(': ')
  return new AgentError('unavailable', `The model at ${url} failed (${cause}). ${advice(status)}`)
}

function advice(status: number | undefined): string {
  if (status === 401 || status === 403) return 'Set model_key: a key is forgotten whenever the URL changes.'
  if (status === 400 || status === 413) return 'If the prompt is too long, send /new or shorten model_skills.'
  if (status === 429) return 'Try again later.'
  return 'Check that the server runs, and the settings model and model_url.'
}
