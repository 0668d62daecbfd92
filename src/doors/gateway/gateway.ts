import { createHash, randomBytes, timingSafeEqual } from 'node:crypto'
import { once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { unescape as unescapeUrl } from 'node:querystring'
import { AGENT_CARD_PATH, AgentCard, formatSSEErrorEvent, formatSSEEvent, SSE_HEADERS } from '@a2a-js/sdk'
import {
  A2A_ERROR_CODE,
  ContentTypeNotSupportedError,
  toJsonRpcError,
  VersionNotSupportedError,
} from '@a2a-js/sdk/errors'
import { JsonRpcTransportHandler, ServerCallContext } from '@a2a-js/sdk/server'
import { readTextIfPresent, writePrivateFile } from '../../base/store/files.ts'
import { charsetIn, decodeText } from '../../base/values/decode.ts'
import { AgentError, hasCode, messageOf } from '../../base/values/errors.ts'
import { isObject, type Json, MAX_ARGUMENT_BYTES, parseArguments } from '../../base/values/json.ts'
import { PAYMENT_HEADER, webAnswerSchema } from '../../core/payments/web-payer.ts'
import { discoveryResultSchema } from '../../features/tasks/discovery/discovery-skills.ts'
import { isSupportedVersion, PROTOCOL_VERSION } from '../../features/tasks/protocol/wire.ts'
import { type CallSkill, HiredAgent } from './hired-agent.ts'

const LOOPBACK = '127.0.0.1'
/** Here a payment takes the place of the token. */
const SALES_PATH = '/skills/'
const ROUTE = /^\/agents\/([^/]+)(?:\/([a-z][a-z0-9_.-]*))?\/?$/

export interface Gateway {
  /** Lists the agents, each with the URL at which an A2A client reaches it. */
  readonly url: string
  close(): Promise<void>
}

/** The token in `path`, which is made the first time. */
export async function gatewayToken(path: string): Promise<string> {
  const kept = (await readTextIfPresent(path))?.trim()
  if (kept) return kept
  const token = randomBytes(32).toString('base64url')
  await writePrivateFile(path, `${token}\n`)
  return token
}

/** Serves standard A2A JSON-RPC on loopback, to holders of the token. Port 0 picks a free one. */
export async function serveGateway({
  call,
  token,
  port,
}: {
  call: CallSkill
  token: string
  port: number
}): Promise<Gateway> {
  const hashOf = (text: string): Buffer => createHash('sha256').update(text).digest()
  const server = createServer((request, response) => {
    const given = /^Bearer +(\S+)/i.exec(request.headers.authorization ?? '')?.[1] ?? ''
    const isSale = request.url?.startsWith(SALES_PATH)
    if (!isSale && !timingSafeEqual(hashOf(given), hashOf(token))) {
      response.setHeader('www-authenticate', 'Bearer')
      sendJson(response, 401, { error: "Send the gateway's token as `Authorization: Bearer TOKEN`." })
      return
    }
    const answer = isSale ? sell : route
    answer(call, origin(), request, response).catch((error: unknown) => {
      if (response.headersSent) response.destroy()
      else sendJson(response, hasCode(error, 'limit_exceeded') ? 413 : 502, { error: messageOf(error) })
    })
  })
  const origin = (): string => `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`
  await once(server.listen(port, LOOPBACK), 'listening').catch((error: unknown) => {
    throw new AgentError(
      'unavailable',
      `The gateway cannot listen on port ${port} (${messageOf(error)}). Try another --port.`,
    )
  })
  return {
    url: `${origin()}/agents`,
    async close() {
      const closed = once(server.close(), 'close')
      server.closeAllConnections()
      await closed
    },
  }
}

async function route(
  call: CallSkill,
  origin: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { pathname, searchParams } = new URL(request.url ?? '/', origin)
  const hangUp = new AbortController()
  response.on('close', () => response.writableFinished || hangUp.abort())
  const { signal } = hangUp
  if (request.method === 'GET' && /^\/agents\/?$/.test(pathname)) {
    const reply = await call('agent.discover', Object.fromEntries(searchParams), { signal })
    if (!reply.ok) return sendJson(response, reply.code === 'invalid_argument' ? 400 : 502, { error: reply.error })
    const { agents, next } = discoveryResultSchema().parse(reply.result)
    return sendJson(response, 200, {
      agents: agents.map((agent) => ({ ...agent, url: `${origin}/agents/${agent.address}/` })),
      next,
    })
  }
  const wantsCard = pathname.endsWith(`/${AGENT_CARD_PATH}`)
  const [path, address, skill] = ROUTE.exec(wantsCard ? pathname.slice(0, -AGENT_CARD_PATH.length) : pathname) ?? []
  if (address === undefined || request.method !== (wantsCard ? 'GET' : 'POST')) {
    return sendJson(response, 404, {
      error: `GET /agents lists the agents. Each has its card at URL/${AGENT_CARD_PATH}.`,
    })
  }
  const agent = new HiredAgent(call, { address: unescapeUrl(address), skill, url: `${origin}${path}`, signal })
  if (!wantsCard) return answerRpc(agent, request, response)
  const typed = await agent.getAgentCard()
  const card = AgentCard.toJSON(typed)
  const issuedAtMs = Date.parse(String(typed.capabilities?.extensions[0]?.params?.issuedAt))
  if (issuedAtMs) response.setHeader('last-modified', new Date(issuedAtMs).toUTCString())
  response.setHeader('cache-control', 'private, max-age=60')
  response.setHeader('etag', `"${createHash('sha256').update(JSON.stringify(card)).digest('base64url')}"`)
  sendJson(response, 200, card)
}

/** Sells one run of one of our own skills over x402. Its parameters are a JSON body, or else the query. */
async function sell(
  call: CallSkill,
  origin: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const url = new URL(request.url ?? '/', origin)
  if (request.method !== 'GET' && request.method !== 'POST')
    return sendJson(response, 405, { error: 'Use GET or POST.' })
  const bytes = await readBody(request)
  let params: Json
  try {
    const text = decodeText(bytes, 'The body', charsetIn(request.headers['content-type'])).trim()
    params = text === '' ? Object.fromEntries(url.searchParams) : parseArguments(text)
  } catch (error) {
    return sendJson(response, 400, { error: messageOf(error) })
  }
  const header = (name: string): string | undefined => request.headers[name]?.toString()
  const reply = await call('evm.sell', {
    skill: url.pathname.slice(SALES_PATH.length).replace(/\/$/, ''),
    params,
    url: `${origin}${url.pathname}`,
    payment: header(PAYMENT_HEADER),
    repeat_key: header('idempotency-key'),
  })
  if (!reply.ok) {
    // The cause may name the agent's limits, funds or node, which are no buyer's business.
    const status = reply.code === 'unknown_skill' ? 404 : reply.code === 'invalid_argument' ? 400 : 503
    return sendJson(response, status, { error: 'The agent cannot take this request now.', code: reply.code })
  }
  const { status, headers, body } = webAnswerSchema().parse(reply.result)
  response.setHeaders(new Map(Object.entries({ ...headers, 'cache-control': 'no-store' })))
  sendJson(response, status, body)
}

async function answerRpc(agent: HiredAgent, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const bytes = await readBody(request)
  let body: unknown
  const refuse = (error: object): void =>
    sendJson(response, 200, { jsonrpc: '2.0', id: isObject(body) ? (body.id ?? null) : null, error })
  if (!/json/i.test(request.headers['content-type'] ?? 'json')) {
    return refuse(toJsonRpcError(new ContentTypeNotSupportedError('Send application/json.')))
  }
  try {
    body = JSON.parse(decodeText(bytes, 'The body', charsetIn(request.headers['content-type'])))
  } catch (error) {
    const message = error instanceof AgentError ? error.message : 'The body is not JSON.'
    return refuse({ code: A2A_ERROR_CODE.PARSE_ERROR, message })
  }
  if (!isObject(body) || body.jsonrpc !== '2.0' || typeof body.method !== 'string') {
    return refuse({ code: A2A_ERROR_CODE.INVALID_REQUEST, message: 'The body is not a JSON-RPC 2.0 request.' })
  }
  // Clients of A2A 0.3 send no version. They are known by their methods, whose names have a slash.
  const version = String(
    request.headers['a2a-version'] || (/^(message|tasks|agent)\//.test(body.method) ? '0.3' : PROTOCOL_VERSION),
  )
  if (!isSupportedVersion(version)) {
    return refuse(
      toJsonRpcError(
        new VersionNotSupportedError(
          `The gateway speaks A2A ${PROTOCOL_VERSION}, and this request is for ${version.slice(0, 20)}.`,
        ),
      ),
    )
  }
  const context = new ServerCallContext({ requestedVersion: version })
  const answer = await new JsonRpcTransportHandler(agent).handle({ params: {}, ...body }, context)
  if (!(Symbol.asyncIterator in answer)) return sendJson(response, 200, answer)
  try {
    for await (const event of answer) {
      if (!response.headersSent) response.writeHead(200, SSE_HEADERS)
      response.write(formatSSEEvent(event))
    }
  } catch (error) {
    if (!response.headersSent) return refuse(toJsonRpcError(error))
    response.write(formatSSEErrorEvent({ jsonrpc: '2.0', id: body.id ?? null, error: toJsonRpcError(error) }))
  }
  response.end()
}

async function readBody(request: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = []
  let bytes = 0
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    bytes += chunk.length
    if (bytes > MAX_ARGUMENT_BYTES) break
    chunks.push(chunk)
  }
  request.resume()
  if (bytes > MAX_ARGUMENT_BYTES) throw new AgentError('limit_exceeded', 'The request is over the limit of 1 MiB.')
  return Buffer.concat(chunks)
}

function sendJson(response: ServerResponse, status: number, body: unknown): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))
}
