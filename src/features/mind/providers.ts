// What each provider wants of a request. A provider's package is loaded only when one of its models is asked.
import type { wrapLanguageModel } from 'ai'
import type { Endpoint } from './endpoint.ts'
import type { Effort } from './model-settings.ts'

type ProviderModel = Parameters<typeof wrapLanguageModel>[0]['model']
type ProviderOptions = NonNullable<Parameters<ProviderModel['doStream']>[0]['providerOptions']>
export type Connection = { model: ProviderModel; providerOptions: ProviderOptions }
type Server = { baseURL: string; apiKey: string; fetch: typeof fetch }
type Wishes = { effort: Exclude<Effort, 'default'> | undefined; hasTools: boolean }

/** These answer 400 if the prompt before a signed thinking block has changed, as it does when a tool is loaded. */
const CLAUDE_THAT_BINDS_THINKING = /claude-(fable|(opus|sonnet)-(5-[5-9](?!\d)|[6-9]))/
const CLAUDE_WITHOUT_EFFORT = /claude-(3|(sonnet|haiku)-4-5|(sonnet|opus)-4-([01]|2025))/

// A proxy may put a vendor's name before the model's, as in `openai/gpt-5`.
const OPENAI_REASONING = /(^|\/)(o\d(-|$)|gpt-[5-9](?!\d))/
/** On the chat protocol these take tools only with the effort `none`. */
const OPENAI_TOOLS_NEED_NO_EFFORT = /(^|\/)gpt-5\.([4-9]|\d\d)/
/** Most of these have no effort `none`, so they take tools only on the Responses API. */
const OPENAI_NEEDS_RESPONSES = /(^|\/)gpt-[6-9](?!\d)/

export function connect({ provider, model, url, key }: Endpoint, wishes: Wishes): Promise<Connection> {
  // Following a redirect would carry the key and the prompt to another URL.
  const direct: typeof fetch = (input, init) => fetch(input, { ...init, redirect: 'manual' })
  const server = { baseURL: url, apiKey: key, fetch: direct }
  switch (provider) {
    case 'anthropic':
      return anthropic(server, model, wishes)
    case 'google':
      return google(server, model, wishes)
    case 'openrouter':
      return openRouter(server, model, wishes)
    case 'openai':
      return openAiResponses(server, model, wishes)
    case 'peer':
      throw new Error("Another agent's model is asked through a task.")
    case 'compatible':
      if (OPENAI_NEEDS_RESPONSES.test(model)) return openAiResponses(server, model, wishes)
      return OPENAI_REASONING.test(model) ? openAiChat(server, model, wishes) : compatible(server, model, wishes)
  }
}

async function anthropic(server: Server, name: string, { effort }: Wishes): Promise<Connection> {
  const { createAnthropic } = await import('@ai-sdk/anthropic')
  const dropStaleThinking = { blockBinding: { prefixMismatchBehavior: 'drop_block' } }
  const options = {
    cacheControl: { type: 'ephemeral' },
    effort: CLAUDE_WITHOUT_EFFORT.test(name) ? undefined : effort,
    thinking: CLAUDE_THAT_BINDS_THINKING.test(name) ? dropStaleThinking : undefined,
  }
  return { model: createAnthropic(server)(name), providerOptions: { anthropic: options } }
}

async function google(server: Server, name: string, { effort }: Wishes): Promise<Connection> {
  const { createGoogleGenerativeAI } = await import('@ai-sdk/google')
  // Levels of thinking came with Gemini 3.
  const thinkingConfig = effort && !/gemini-[12]\./.test(name) ? { thinkingLevel: effort } : undefined
  return { model: createGoogleGenerativeAI(server)(name), providerOptions: { google: { thinkingConfig } } }
}

async function openRouter(server: Server, name: string, { effort }: Wishes): Promise<Connection> {
  const { createOpenRouter } = await import('@openrouter/ai-sdk-provider')
  const model = createOpenRouter({ ...server, compatibility: 'strict' }).chat(name)
  return { model, providerOptions: { openrouter: { reasoning: effort && { effort } } } }
}

async function openAiResponses(server: Server, name: string, { effort }: Wishes): Promise<Connection> {
  const { createOpenAI } = await import('@ai-sdk/openai')
  // With `store` off, OpenAI keeps no conversation, and the reasoning travels back encrypted.
  const options = { store: false, reasoningEffort: effort, forceReasoning: OPENAI_REASONING.test(name) }
  return { model: createOpenAI(server).responses(name), providerOptions: { openai: options } }
}

async function openAiChat(server: Server, name: string, { effort, hasTools }: Wishes): Promise<Connection> {
  const { createOpenAI } = await import('@ai-sdk/openai')
  const reasoningEffort = hasTools && OPENAI_TOOLS_NEED_NO_EFFORT.test(name) ? 'none' : effort
  const options = { reasoningEffort, forceReasoning: true }
  return { model: createOpenAI(server).chat(name), providerOptions: { openai: options } }
}

async function compatible(server: Server, name: string, { effort }: Wishes): Promise<Connection> {
  const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible')
  // The package keeps Gemini's thought signatures under the provider's name, and sends back only those under `google`.
  const model = createOpenAICompatible({ ...server, name: 'google', includeUsage: true })(name)
  return { model, providerOptions: { openaiCompatible: { reasoningEffort: effort } } }
}
