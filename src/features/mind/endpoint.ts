import { looksLikeAddress, parseAddress } from '../../base/values/address.ts'

/**
 * Whose protocol a server speaks. `compatible` is the chat protocol of OpenAI as other servers have copied it. A `peer`
 * is another agent that sells its model, and the model's name is that agent's address.
 */
export type Provider = 'compatible' | 'openai' | 'anthropic' | 'google' | 'openrouter' | 'peer'

/** Where and how one model is asked. */
export interface Endpoint {
  provider: Provider
  model: string
  url: string
  /** Empty when there is none. */
  key: string
  /** Set if the owner has stated how many tokens the model takes in. */
  contextTokens?: number
}

/** A model as the owner names it: `NAME` or `PROVIDER:NAME`, with the server's URL if it is not the usual one. */
export type ModelChoice = { model: string; url?: string | null; key?: string | null; context_tokens?: number | null }

const OLLAMA_URL = 'http://127.0.0.1:11434/v1'
const HOSTED: readonly { provider: Provider; url: string }[] = [
  { provider: 'openai', url: 'https://api.openai.com/v1' },
  { provider: 'anthropic', url: 'https://api.anthropic.com/v1' },
  { provider: 'google', url: 'https://generativelanguage.googleapis.com/v1beta' },
  { provider: 'openrouter', url: 'https://openrouter.ai/api/v1' },
]

export function endpointOf({ model, url, key, context_tokens }: ModelChoice): Endpoint {
  const contextTokens = context_tokens ?? undefined
  if (looksLikeAddress(model)) {
    const address = parseAddress(model)
    return { provider: 'peer', model: address, url: `logos:${address}`, key: '', contextTokens }
  }
  const prefixed = HOSTED.find(({ provider }) => model.toLowerCase().startsWith(`${provider}:`))
  const isClaude = !url && /^claude-/i.test(model)
  const hosted = prefixed ?? HOSTED.find((known) => (isClaude ? known.provider === 'anthropic' : known.url === url))
  return {
    provider: hosted?.provider ?? 'compatible',
    model: prefixed ? model.slice(prefixed.provider.length + 1) : model,
    url: url ?? hosted?.url ?? OLLAMA_URL,
    key: key ?? '',
    contextTokens,
  }
}

/** Tells one endpoint from another, and holds no secret. */
export function labelOf({ provider, model, url }: Endpoint): string {
  return provider === 'peer' ? `the model of ${model}` : `${model} at ${url}`
}
