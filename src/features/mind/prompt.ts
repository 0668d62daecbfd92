import type { ModelMessage, ToolResultPart } from 'ai'
import type { JsonObject } from '../../base/values/json.ts'
import { shorten } from './turn.ts'

export type Tool = { name: string; description: string; schema: JsonObject }

export interface Prompt {
  system: string
  /** Earlier exchanges, each a message and its reply. They give way first when room is short. */
  history?: ModelMessage[]
  messages: ModelMessage[]
  tools: Tool[]
  /** The labels of the models whose answers are among the messages. */
  writtenBy?: string[]
}

/** Errs on the high side for English and JSON. The server's own count replaces it. */
const BYTES_PER_TOKEN = 3
const SHORTEST_RESULT_CHARACTERS = 300
const RECENT_MESSAGES = 4

export function estimateTokens(value: unknown): number {
  return Math.ceil(Buffer.byteLength(JSON.stringify(value)) / BYTES_PER_TOKEN)
}

/**
 * Trims a prompt towards `tokens`: first the older history, then the results of tools, then the rest of the history.
 * The rules, the request and the calls are never cut, so what it returns can still be too large.
 */
export function fitted(prompt: Prompt, tokens: number): Prompt {
  if (estimateTokens(prompt) <= tokens) return prompt
  const history = [...(prompt.history ?? [])]
  const messages = structuredClone(prompt.messages)
  const trimmed = { ...prompt, history, messages }
  const isTooLarge = (): boolean => estimateTokens(trimmed) > tokens
  while (history.length > RECENT_MESSAGES && isTooLarge()) history.splice(0, 2)

  const rounds = messages.flatMap((message) => (message.role === 'tool' ? [message.content] : []))
  const results = rounds.flatMap((parts, index) =>
    // The newest results keep four times the room of older ones, which the model has seen already.
    parts.flatMap((part) => (part.type === 'tool-result' ? resultOf(part, index === rounds.length - 1 ? 4 : 1) : [])),
  )
  let room = Math.max(0, ...results.map(({ whole }) => whole.length))
  while (room > SHORTEST_RESULT_CHARACTERS / 4 && isTooLarge()) {
    room = Math.floor(room * 0.8)
    for (const { output, whole, share } of results) {
      output.value = shorten(whole, Math.max(SHORTEST_RESULT_CHARACTERS, room * share))
    }
  }
  while (history.length > 0 && isTooLarge()) history.splice(0, 2)
  return trimmed
}

function resultOf({ output }: ToolResultPart, share: number) {
  return output.type === 'text' || output.type === 'error-text' ? [{ output, whole: output.value, share }] : []
}

/** Reasoning and signatures mean something only to the model that wrote them, and another may refuse them. */
export function readableBy(label: string, prompt: Prompt): Prompt {
  if ((prompt.writtenBy ?? []).every((writer) => writer === label)) return prompt
  const messages = prompt.messages.map((message): ModelMessage => {
    if (message.role !== 'assistant' || typeof message.content === 'string') return message
    const plain = message.content.filter((part) => part.type === 'text' || part.type === 'tool-call')
    return { role: 'assistant', content: plain.map((part) => ({ ...part, providerOptions: undefined })) }
  })
  return { ...prompt, messages }
}
