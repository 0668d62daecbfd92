import {
  APICallError,
  type AssistantModelMessage,
  extractReasoningMiddleware,
  jsonSchema,
  streamText,
  wrapLanguageModel,
} from 'ai'
import { messageOf } from '../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import { type Endpoint, labelOf } from './endpoint.ts'
import type { Effort } from './model-settings.ts'
import type { Prompt } from './prompt.ts'
import { connect } from './providers.ts'
import type { Usage } from './token-budget.ts'

/** `input` is the text as it came, if that was no JSON. */
export type ToolCall = { id: string; name: string; input: Json }

export interface Answer {
  text: string
  calls: ToolCall[]
  /** The answer as the provider wants it back in the next round, signed reasoning included. */
  content: AssistantModelMessage['content']
  /** It ran into the limit on tokens. */
  cutShort: boolean
  /** The server's own count, if it gave one. */
  usage: Usage | undefined
  /** The label of the model that answered. */
  writtenBy: string
  /** Names the model as a source of outside text, if the owner does not trust it to act for them. */
  outsideSource?: string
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

/** One request to the model. Never rejects. This is the only file that loads the `ai` package. */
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
    // Strict tools would have to fill in every optional parameter.
    {
      description,
      strict: endpoint.provider === 'openai' ? false : undefined,
      inputSchema: jsonSchema(schema as Parameters<typeof jsonSchema>[0]),
    },
  ])
  const wishes = { effort: effort === 'default' ? undefined : effort, hasTools: tools.length > 0 }
  const { model, providerOptions } = await connect(endpoint, wishes)
  const result = streamText({
    // Local servers often leave a model's reasoning in its text.
    model: wrapLanguageModel({ model, middleware: extractReasoningMiddleware({ tagName: 'think', separator: '' }) }),
    system: prompt.system,
    messages: [...(prompt.history ?? []), ...prompt.messages],
    tools: Object.fromEntries(tools),
    maxOutputTokens: maxTokens,
    maxRetries: 0,
    abortSignal: signal,
    providerOptions,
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
  // The Responses API gives a reason of its own only for an answer that is incomplete.
  const isComplete = model.provider === 'openai.responses' && ['stop', 'tool-calls'].includes(await result.finishReason)
  if (!isComplete && (await result.rawFinishReason) === undefined)
    throw new Error('The answer broke off before its end')
  const { inputTokens: input = 0, outputTokens: output = 0 } = await result.usage
  const [message] = (await result.response).messages
  return {
    text: await result.text,
    calls,
    content: message?.role === 'assistant' ? message.content : [],
    cutShort: (await result.finishReason) === 'length',
    usage: input + output > 0 ? { input, output } : undefined,
    writtenBy: labelOf(endpoint),
  }
}

function reported(error: JsonObject): Error {
  return new Error(String(error.message ?? 'The server reported an error'))
}
