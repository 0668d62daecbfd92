import { createHash } from 'node:crypto'
import * as z from 'zod'
import { wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'
import { httpUrlSchema, unsettable } from './input-schemas.ts'

export type Effort = 'default' | 'low' | 'medium' | 'high'

/** Where and how a model is asked. `key` is empty when there is none. */
export type Endpoint = { protocol: 'openai' | 'anthropic'; model: string; url: string; key: string }

export interface ModelSettings {
  /** `undefined` while no model is chosen. */
  endpoint(): Endpoint | undefined
  effort: Setting<Effort>
  timeoutSeconds: Setting<number>
  replyTokens: Setting<number>
  dailyTokens: Setting<number>
}

const ANTHROPIC_URL = 'https://api.anthropic.com/v1'
const OLLAMA_URL = 'http://127.0.0.1:11434/v1'
const KEYS_REMEMBERED = 50
const ANTHROPIC_PREFIX = /^anthropic:/i

const baseUrlSchema = httpUrlSchema
  .refine((url) => url.search === '', 'Leave the query out of the URL. A key belongs in model_key.')
  .transform(
    ({ origin, pathname }) => origin + (pathname.replace(/(\/chat\/completions|\/messages)?\/*$/, '') || '/v1'),
  )

export function defineModelSettings(core: Core): ModelSettings {
  const { settings } = core
  const model = settings.define({
    key: 'model',
    description: 'The model that the agent thinks with, such as `qwen3:8b` or `anthropic:NAME`. `none` turns it off.',
    schema: unsettable(z.string().trim().max(200)),
    initial: null,
  })
  const url = settings.define({
    key: 'model_url',
    description: "The model server's base URL. By default Ollama on this machine, or Anthropic for its models.",
    schema: unsettable(baseUrlSchema),
    initial: null,
  })
  const key = settings.define({
    key: 'model_key',
    description: "The model server's API key. It is forgotten when the server's URL changes, so set it last.",
    schema: unsettable(
      z
        .string()
        .trim()
        .regex(/^[!-~]{1,4096}$/, 'Expected a key with no spaces or line breaks.'),
    ),
    initial: null,
    secret: true,
  })

  const speaksAnthropic = (): boolean =>
    ANTHROPIC_PREFIX.test(model.get() ?? '') ||
    url.get() === ANTHROPIC_URL ||
    (url.get() === null && /^claude-/i.test(model.get() ?? ''))
  const serverUrl = (): string => url.get() ?? (speaksAnthropic() ? ANTHROPIC_URL : OLLAMA_URL)

  bindKey(core, key, serverUrl, [model, url])

  return {
    endpoint() {
      const name = model.get()?.replace(ANTHROPIC_PREFIX, '')
      if (!name) return undefined
      return {
        protocol: speaksAnthropic() ? 'anthropic' : 'openai',
        model: name,
        url: serverUrl(),
        key: key.get() ?? '',
      }
    },
    effort: settings.define<Effort>({
      key: 'model_effort',
      aliases: ['reasoning_effort'],
      description: 'How hard a reasoning model thinks: default, low, medium or high.',
      schema: z
        .string()
        .trim()
        .toLowerCase()
        .pipe(z.enum(['default', 'low', 'medium', 'high'])),
      initial: 'default',
    }),
    timeoutSeconds: settings.define({
      key: 'model_timeout_seconds',
      description: 'How long the model may stay silent before the request is given up and tried again.',
      schema: wholeNumber(1, 3600),
      initial: 120,
    }),
    replyTokens: settings.define({
      key: 'model_reply_tokens',
      description: 'The most tokens in one answer of the model, its reasoning included.',
      schema: wholeNumber(16, 128_000),
      initial: 4096,
      tightens: (next, current) => next < current,
    }),
    dailyTokens: settings.define({
      key: 'model_daily_tokens',
      aliases: ['model_budget'],
      description: 'The most tokens, in and out, that the model may use in any 24 hours.',
      schema: wholeNumber(0, Number.MAX_SAFE_INTEGER),
      initial: 2_000_000,
      tightens: (next, current) => next < current,
    }),
  }
}

/** Makes sure that a key is sent only to the server that it was set for. `sources` are what `serverUrl` depends on. */
function bindKey(
  core: Core,
  key: Setting<string | null>,
  serverUrl: () => string,
  sources: Setting<string | null>[],
): void {
  const urlsByKey = core.store.cell('mind.key_urls', z.record(z.string(), z.string()))
  let bound = { url: serverUrl(), key: key.get() }
  let mayRebind = false
  core.background.onStart(() => {
    mayRebind = true
  })

  for (const source of sources) {
    source.changed.on(() => {
      if (serverUrl() === bound.url) return
      bound = { url: serverUrl(), key: null }
      mayRebind = true
      key.set(null)
    })
  }
  key.changed.on((next) => {
    if (next !== null) {
      const fingerprint = createHash('sha256').update(next).digest('hex')
      const known = urlsByKey.get() ?? {}
      // The environment hands over its key at every start, also after the owner has chosen another server.
      if (!mayRebind && (known[fingerprint] ?? bound.url) !== bound.url) return key.set(bound.key)
      urlsByKey.set(Object.fromEntries(Object.entries({ ...known, [fingerprint]: bound.url }).slice(-KEYS_REMEMBERED)))
    }
    bound.key = next
  })
}
