// What one agent asks of another's model with `model.complete`, and what it gets. It is text and tool calls only, so
// nothing in a request can make the seller fetch a URL or set an option of its provider.
import * as z from 'zod'
import { jsonObjectSchema, jsonSchema } from '../../base/values/schemas.ts'

export const COMPLETE_SKILL = 'model.complete'

const MAX_MESSAGES = 1000
const MAX_TOOLS = 128

const name = z.string().min(1).max(200)
const textPart = z.object({ type: z.literal('text'), text: z.string() })
const callPart = z.object({ type: z.literal('tool-call'), toolCallId: name, toolName: name, input: jsonSchema })
const resultPart = z.object({
  type: z.literal('tool-result'),
  toolCallId: name,
  toolName: name,
  output: z.object({ type: z.enum(['text', 'error-text']), value: z.string() }),
})

const messageSchema = z.discriminatedUnion('role', [
  z.object({ role: z.literal('user'), content: z.string() }),
  z.object({ role: z.literal('assistant'), content: z.union([z.string(), z.array(z.union([textPart, callPart]))]) }),
  z.object({ role: z.literal('tool'), content: z.array(resultPart) }),
])

export const completionRequestSchema = z.strictObject({
  system: z.string().default('').describe('The system prompt.'),
  messages: z.array(messageSchema).min(1).max(MAX_MESSAGES).describe('The conversation so far.'),
  tools: z
    .array(z.object({ name, description: z.string(), schema: jsonObjectSchema }))
    .max(MAX_TOOLS)
    .default([])
    .describe("Tools that the model may ask for. They are the caller's, and the caller runs them."),
  max_tokens: z.int().min(1).optional().describe('The most tokens in the answer.'),
})

export const completionSchema = () =>
  z.object({
    text: z.string(),
    calls: z.array(z.object({ id: name, name, input: jsonSchema })).max(MAX_TOOLS),
    cut_short: z.boolean(),
    usage: z.object({ input: z.int().min(0), output: z.int().min(0) }),
  })
export type Completion = z.infer<ReturnType<typeof completionSchema>>
