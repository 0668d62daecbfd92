import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import {
  APICallError,
  type AssistantModelMessage,
  jsonSchema,
  type LanguageModel,
  type ModelMessage,
  streamText,
} from 'ai'
import { messageOf } from '../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import type { Effort, Endpoint } from './model-settings.ts'

export type Tool = { name: string; description: string; schema: JsonObject }
export type Prompt = { system: string; messages: ModelMessage[]; tools: Tool[] }
/** `input` is the text as it came, if that was no JSON. */
export type ToolCall = { id: string; name: string; input: Json }

export interface Answer {
  text: string
  calls: ToolCall[]
  /** The answer as the provider wants it back in the next round, signed reasoning included. */
  content: AssistantModelMessage['content']
  /** It ran into the limit on tokens. */
  cutShort: boolean
  tokens: number | undefined
}

export type Attempt =
  | { outcome: 'answered'; answer: Answer }
  /** The server took no work on. Without a status, it was never reached. */
  | { outcome: 'refused'; detail: string; status?: number; retryAfterSeconds?: number }
  | { outcome: 'broken'; detail: string }

export interface AttemptOptions {
  effort: Effort
  maxTokens: number
  signal: AbortSignal
  /** Called for everything that arrives, with the text that it adds to the reply. */
  onActivity(text: string): void
}

// The library would print its warnings on standard output, which may be a protocol's channel.
globalThis.AI_SDK_LOG_WARNINGS = false

/** One request to the model. Never rejects. This is the only file that loads the `ai` packages. */
export async function attempt(endpoint: Endpoint, prompt: Prompt, options: AttemptOptions): Promise<Attempt> {
  try {
    return { outcome: 'answered', answer: await stream(endpoint, prompt, options) }
  } catch (error) {
    const detail = messageOf(error)
    if (!APICallError.isInstance(error) || error.statusCode === 200) return { outcome: 'broken', detail }
    const retryAfterSeconds = Number(error.responseHeaders?.['retry-after']) || undefined
    return { outcome: 'refused', detail, status: error.statusCode, retryAfterSeconds }
  }
}

async function stream(endpoint: Endpoint, prompt: Prompt, options: AttemptOptions): Promise<Answer> {
  const { effort, maxTokens, signal, onActivity } = options
  const tools = prompt.tools.map(({ name, description, schema }) => [
    name,
    { description, inputSchema: jsonSchema(schema as Parameters<typeof jsonSchema>[0]) },
  ])
  const result = streamText({
    model: connect(endpoint),
    system: prompt.system,
    messages: prompt.messages,
    tools: Object.fromEntries(tools),
    maxOutputTokens: maxTokens,
    maxRetries: 0,
    abortSignal: signal,
    providerOptions: effort === 'default' ? {} : { anthropic: { effort }, server: { reasoningEffort: effort } },
    onError: () => {},
  })
  const calls: ToolCall[] = []
  for await (const part of result.fullStream) {
    if (part.type === 'error')
      throw isObject(part.error) && !(part.error instanceof Error) ? reported(part.error) : part.error
    if (part.type === 'tool-call') calls.push({ id: part.toolCallId, name: part.toolName, input: part.input as Json })
    onActivity(part.type === 'text-delta' ? part.text : '')
  }
  signal.throwIfAborted()
  // Without this, half an answer could pass for a whole one.
  if ((await result.rawFinishReason) === undefined) throw new Error('The answer broke off before its end')
  const [message] = (await result.response).messages
  return {
    text: await result.text,
    calls,
    content: message?.role === 'assistant' ? message.content : [],
    cutShort: (await result.finishReason) === 'length',
    tokens: (await result.usage).totalTokens || undefined,
  }
}

function reported(error: JsonObject): Error {
  return new Error(String(error.message ?? 'The server reported an error'))
}

function connect({ protocol, model, url, key }: Endpoint): LanguageModel {
  // Following a redirect would carry the key and the prompt to another URL.
  const direct: typeof fetch = (input, init) => fetch(input, { ...init, redirect: 'manual' })
  const server = { baseURL: url, apiKey: key, fetch: direct }
  return protocol === 'anthropic'
    ? createAnthropic(server)(model)
    : createOpenAICompatible({ ...server, name: 'server', includeUsage: true })(model)
}
