import { createHash } from 'node:crypto'
import * as z from 'zod'
import { looksLikeAddress, parseAddress } from '../../base/values/address.ts'
import { secondsSchema } from '../../base/values/duration.ts'
import { jsonText, parsedBy, wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'
import { type Endpoint, endpointOf } from './endpoint.ts'
import { httpUrlSchema, unsettable } from './input-schemas.ts'

export type Effort = 'default' | 'low' | 'medium' | 'high'

export interface ModelSettings {
  /** The models to ask, in order. It is empty while no model is chosen. */
  endpoints(): Endpoint[]
  effort: Setting<Effort>
  timeoutSeconds: Setting<number>
  replyTokens: Setting<number>
}

const KEYS_REMEMBERED = 50

const modelSchema = z
  .string()
  .trim()
  .max(200)
  .transform(parsedBy((name: string) => (looksLikeAddress(name) ? parseAddress(name) : name)))
const contextSchema = wholeNumber(512, 100_000_000)
const keySchema = z
  .string()
  .trim()
  .regex(/^[!-~]{1,4096}$/, 'Expected a key with no spaces or line breaks.')

const baseUrlSchema = httpUrlSchema
  .refine((url) => url.search === '', 'Leave the query out of the URL. A key belongs in model_key.')
  .transform(
    ({ origin, pathname }) =>
      origin + (pathname.replace(/(\/chat\/completions|\/messages|\/responses)?\/*$/, '') || '/v1'),
  )

export function defineModelSettings(core: Core): ModelSettings {
  const { settings } = core
  const model = settings.define({
    key: 'model',
    description:
      'The model to think with: `qwen3:8b`, a name after `openai:`, `anthropic:`, `google:` or `openrouter:`, or the address of an agent that sells one. `none` turns it off.',
    schema: unsettable(modelSchema),
    initial: null,
  })
  const url = settings.define({
    key: 'model_url',
    description:
      "The model server's base URL. By default Ollama on this machine, or the provider that the model's name starts with.",
    schema: unsettable(baseUrlSchema),
    initial: null,
  })
  const key = settings.define({
    key: 'model_key',
    description: "The model server's API key. It is forgotten when the server's URL changes, so set it last.",
    schema: unsettable(keySchema),
    initial: null,
    secret: true,
  })

  const contextTokens = settings.define({
    key: 'model_context_tokens',
    description: 'How many tokens the model takes in. By default the agent learns that from the server.',
    schema: unsettable(contextSchema),
    initial: null,
  })
  const fallback = z.strictObject({
    model: modelSchema.refine((name) => name !== '', 'Name a model.'),
    url: baseUrlSchema.optional(),
    key: keySchema.optional(),
    context_tokens: contextSchema.optional(),
  })
  const fallbacks = settings.define({
    key: 'model_fallbacks',
    description: 'The models to ask, in order, when the first fails: `[{model, url?, key?, context_tokens?}]`.',
    schema: unsettable(jsonText(z.array(fallback).max(8))),
    initial: null,
    secret: true,
  })

  const first = (): Endpoint =>
    endpointOf({ model: model.get() ?? '', url: url.get(), key: key.get(), context_tokens: contextTokens.get() })
  bindKey(core, key, () => first().url, [model, url])

  return {
    endpoints: () => (first().model ? [first(), ...(fallbacks.get() ?? []).map(endpointOf)] : []),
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
      schema: secondsSchema(1, 3600),
      initial: 120,
    }),
    replyTokens: settings.define({
      key: 'model_reply_tokens',
      description: 'The most tokens in one answer of the model, its reasoning included.',
      schema: wholeNumber(16, 128_000),
      initial: 4096,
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
