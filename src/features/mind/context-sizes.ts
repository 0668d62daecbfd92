import * as z from 'zod'
import { MINUTE_MS, SECOND_MS, withTimeout } from '../../base/async/clock.ts'
import type { Core } from '../../core/gate/core.ts'
import { type Endpoint, labelOf } from './endpoint.ts'

/** What Ollama gives a model on most machines. It tells the real size only while the model is loaded. */
const OLLAMA_DEFAULT_TOKENS = 4096
const ASK_AGAIN_MS = 5 * MINUTE_MS

const ollamaSchema = z.object({ models: z.array(z.object({ name: z.string(), context_length: z.int().optional() })) })
const llamaCppSchema = z.object({ default_generation_settings: z.object({ n_ctx: z.int().positive() }) })

/** How many tokens each model takes in. Ollama cuts a longer prompt without a word, so it has to be asked. */
export class ContextSizes {
  readonly #core: Core
  readonly #known = new Map<string, { tokens: number; untilMs: number }>()

  constructor(core: Core) {
    this.#core = core
  }

  /** `Infinity` while nothing says that there is a limit. */
  async of(endpoint: Endpoint): Promise<number> {
    const known = this.#known.get(labelOf(endpoint))
    const learned = known && known.untilMs > this.#core.clock.elapsedMs() ? known.tokens : undefined
    if (endpoint.contextTokens !== undefined) return Math.min(endpoint.contextTokens, learned ?? Infinity)
    if (learned !== undefined || endpoint.provider !== 'compatible') return learned ?? Infinity

    const running = await this.#get(endpoint, 'api/ps')
    // A server that is down may be an Ollama that is still starting, so nothing is remembered of it.
    if (running === undefined) return Infinity
    const ollama = ollamaSchema.safeParse(running).data
    const names = [endpoint.model, `${endpoint.model}:latest`]
    const loaded = ollama?.models.find(({ name }) => names.includes(name))
    if (ollama && !loaded) return OLLAMA_DEFAULT_TOKENS
    const tokens = loaded
      ? (loaded.context_length ?? OLLAMA_DEFAULT_TOKENS)
      : llamaCppSchema.safeParse(await this.#get(endpoint, 'props')).data?.default_generation_settings.n_ctx
    this.learn(endpoint, tokens ?? Infinity)
    return tokens ?? Infinity
  }

  learn(endpoint: Endpoint, tokens: number): void {
    this.#known.set(labelOf(endpoint), { tokens, untilMs: this.#core.clock.elapsedMs() + ASK_AGAIN_MS })
  }

  /**
   * A page's JSON, `null` if it has none, or `undefined` if the server is down. These pages lie beside the base URL.
   * The key belongs to that URL alone, and is not sent.
   */
  async #get({ url }: Endpoint, page: string): Promise<unknown> {
    const { clock, background } = this.#core
    const limit = { timeoutMs: 5 * SECOND_MS, message: 'No answer.', signal: background.signal }
    const read = async (signal: AbortSignal): Promise<unknown> => {
      const response = await fetch(new URL(page, url), { redirect: 'manual', signal })
      const content = await response.json().catch(() => null)
      return response.status >= 500 ? undefined : content
    }
    return withTimeout(clock, limit, read).catch(() => undefined)
  }
}
