import { randomUUID } from 'node:crypto'
import type { Tool } from '@modelcontextprotocol/server'
import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import { parseWith, wholeNumber } from '../../base/values/schemas.ts'

/** Clients cut or refuse a result over about 25,000 tokens. A page is sent twice: as text and as structured content. */
export const PAGE_BYTES = 16_000
const KEPT_RESULTS = 8

const pageSchema = z.object({
  status: z.literal('paged'),
  result_id: z.string(),
  page: z.number(),
  pages: z.number(),
  text: z.string().describe("A part of the result's text. result_page gives the other parts."),
})
const requestSchema = z.strictObject({ result_id: z.string(), page: wholeNumber(1, Number.MAX_SAFE_INTEGER) })

function jsonSchemaOf(schema: z.ZodType): JsonObject {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: 'input' })
  return rest as JsonObject
}

export const PAGE_SCHEMA = jsonSchemaOf(pageSchema)

export const PAGE_TOOL: Tool = {
  name: 'result_page',
  description: 'Gives another page of a long result, whose status is "paged". Joined, the pages are its JSON or text.',
  inputSchema: jsonSchemaOf(requestSchema) as Tool['inputSchema'],
  outputSchema: PAGE_SCHEMA as Tool['outputSchema'],
  annotations: { readOnlyHint: true, destructiveHint: false, openWorldHint: false },
}

/** Keeps the latest long results, so that a client reads on without making the call, and its effect, again. */
export class Pages {
  readonly #results = new Map<string, string[]>()

  /** The result itself if it is short, or else its first page. */
  first(result: Json): Json {
    const parts = splitText(typeof result === 'string' ? result : (JSON.stringify(result) ?? ''))
    if (parts.length <= 1) return result
    const id = randomUUID()
    this.#results.set(id, parts)
    for (const old of [...this.#results.keys()].slice(0, -KEPT_RESULTS)) this.#results.delete(old)
    return this.page({ result_id: id, page: 1 })
  }

  page(request: JsonObject): z.infer<typeof pageSchema> {
    const { result_id, page } = parseWith(requestSchema, request, PAGE_TOOL.name)
    const parts = this.#results.get(result_id)
    if (!parts)
      throw new AgentError('not_found', `That result is gone. Only the last ${KEPT_RESULTS} long ones are kept.`)
    const text = parts[page - 1]
    if (text === undefined) throw new AgentError('invalid_argument', `That result has ${parts.length} pages.`)
    return { status: 'paged', result_id, page, pages: parts.length, text }
  }
}

/** Cuts by bytes, which tokens follow more closely than characters, and never inside a character. */
export function splitText(text: string): string[] {
  const encoder = new TextEncoder()
  const room = new Uint8Array(PAGE_BYTES)
  const parts: string[] = []
  for (let start = 0; start < text.length; ) {
    const { read } = encoder.encodeInto(text.slice(start, start + PAGE_BYTES + 1), room)
    parts.push(text.slice(start, start + read))
    start += read
  }
  return parts
}
