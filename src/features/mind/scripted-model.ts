// Only `agent demo` and the tests use this file. A running agent never loads it.

import { once } from 'node:events'
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { json } from 'node:stream/consumers'
import * as z from 'zod'
import type { Json } from '../../base/values/json.ts'
import { jsonSchema } from '../../base/values/schemas.ts'
import { toolName } from '../../core/gate/skill.ts'

const chatBodySchema = z.looseObject({
  messages: z.array(z.looseObject({ role: z.string(), content: jsonSchema.optional() })),
})
type ChatBody = z.infer<typeof chatBodySchema>

export interface ScriptedRequest {
  /** The last thing that the user said, without the context that the agent puts before it. */
  prompt: string
  /** What the tools have answered since, as text. */
  results: string[]
  body: ChatBody
  headers: IncomingHttpHeaders
}

export type ScriptedAnswer = { text?: string; calls?: { skill: string; params: Json }[] }

/** Answers a request, or returns a function that writes the response itself. */
export type Script = (request: ScriptedRequest) => ScriptedAnswer | ((response: ServerResponse) => void)

export type ScriptedModel = { url: string; requests: ScriptedRequest[]; close(): Promise<void> }

/** A stand-in for a model: a server on loopback that speaks OpenAI's chat protocol and says what `script` says. `pages` are its answers to GET, by path. */
export async function startScriptedModel(script: Script, pages: Record<string, Json> = {}): Promise<ScriptedModel> {
  const requests: ScriptedRequest[] = []
  const server = createServer(async (incoming, response) => {
    if (incoming.method !== 'POST') {
      const page = pages[incoming.url ?? '']
      return void response.writeHead(page ? 200 : 404).end(JSON.stringify(page))
    }
    try {
      const request = readRequest(chatBodySchema.parse(await json(incoming)), incoming.headers)
      requests.push(request)
      const answer = script(request)
      if (typeof answer === 'function') answer(response)
      else
        response.writeHead(200, { 'content-type': 'text/event-stream' }).end(eventsOf(answer, requests.length).join(''))
    } catch (error) {
      response.writeHead(400).end(JSON.stringify({ error: { message: String(error) } }))
    }
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    async close() {
      server.close().closeAllConnections()
      await once(server, 'close')
    },
  }
}

function readRequest(body: ChatBody, headers: IncomingHttpHeaders): ScriptedRequest {
  const start = body.messages.findLastIndex(({ role }) => role === 'user')
  const results = body.messages.slice(start).filter(({ role }) => role === 'tool')
  return {
    prompt: String(body.messages[start]?.content).replace(/^<context>\n.*?\n<\/context>\n\n/s, ''),
    results: results.map(({ content }) => String(content)),
    body,
    headers,
  }
}

/** The server-sent events of an answer, a word at a time. Parameters that are text are sent as they are. */
export function eventsOf({ text = '', calls = [] }: ScriptedAnswer, serial = 0): string[] {
  const words = (text.match(/\s*\S+/g) ?? []).map((content) => ({ delta: { content } }))
  const toolCalls = calls.map(({ skill, params }, index) => {
    const call = { name: toolName(skill), arguments: typeof params === 'string' ? params : JSON.stringify(params) }
    return { delta: { tool_calls: [{ index, id: `call_${serial}_${index}`, function: call }] } }
  })
  const end = { delta: {}, finish_reason: calls.length > 0 ? 'tool_calls' : 'stop' }
  const chunks = [...words, ...toolCalls, end].map((choice) => JSON.stringify({ choices: [choice] }))
  return [...chunks, '[DONE]'].map((data) => `data: ${data}\n\n`)
}
