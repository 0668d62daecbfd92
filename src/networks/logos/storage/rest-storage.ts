import { createReadStream, createWriteStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http'
import { basename } from 'node:path'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import * as z from 'zod'
import { type Clock, SECOND_MS, withTimeout } from '../../../base/async/clock.ts'
import { Lazy } from '../../../base/async/lazy.ts'
import { AgentError, hasCode, messageOf } from '../../../base/values/errors.ts'
import { oneLine } from '../../../base/values/text.ts'
import {
  assertFits,
  BLOCK_BYTES,
  cidSchema,
  downloadFailure,
  manifestSchema,
  notOnNetwork,
  reachSchema,
  readAnswer,
  spaceSchema,
  uploadFailure,
} from './node-format.ts'
import type { DownloadOptions, Manifest, Reach, Storage, TransferOptions } from './port.ts'
import { watched } from './watchdog.ts'

/** Nodes from before December 2025 have the second. */
const PREFIXES = ['/api/storage/v1', '/api/codex/v1']

/** Newer nodes give up a search for a manifest after 30 s. Those of 2025 go on for 100 minutes, and answer nothing. */
const SEARCH_MS = 60 * SECOND_MS

const storedFileSchema = z.object({ cid: z.string(), manifest: manifestSchema })

type Request = { method?: string; signal: AbortSignal; headers?: OutgoingHttpHeaders; body?: AsyncIterable<Buffer> }
type Answer = { status: number; body: string }

/** Logos Storage through the REST API of a standalone node, which is first asked at the first use. */
export class RestStorage implements Storage {
  readonly #url: URL
  readonly #clock: Clock
  readonly #prefix = new Lazy(() => this.#findPrefix())

  /** `url` may end in either prefix, or in none. */
  constructor(url: string, clock: Clock) {
    const parsed = URL.parse(url.trim())
    if (!parsed || !['http:', 'https:'].includes(parsed.protocol)) {
      throw new AgentError('invalid_argument', 'The storage URL must be an HTTP URL, such as http://127.0.0.1:8080.')
    }
    this.#url = parsed
    this.#clock = clock
  }

  async upload(path: string, { signal, onProgress }: TransferOptions = {}): Promise<string> {
    const { size } = await stat(path)
    const headers = {
      'content-type': 'application/octet-stream',
      'content-length': size,
      'content-disposition': `attachment; filename="${encodeURIComponent(basename(path))}"`,
    }
    return watched(this.#clock, { size, signal }, async ({ signal, feed }) => {
      const route = `${await this.#prefix.get()}/data?blockSize=${BLOCK_BYTES}`
      async function* body(): AsyncGenerator<Buffer> {
        yield* counted(createReadStream(path, { highWaterMark: 1024 * 1024 }), size, feed, onProgress)
      }
      const answer = await this.#exchange(route, { method: 'POST', signal, headers, body: body() })
      if (answer.status !== 200) throw uploadFailure(describe(answer))
      return readAnswer(cidSchema, answer.body, 'an upload')
    })
  }

  async download(cid: string, path: string, { signal, onProgress, maxBytes }: DownloadOptions = {}): Promise<void> {
    const size = await this.#findSize(cid, signal)
    assertFits(cid, size, maxBytes)
    await watched(this.#clock, { size, signal }, async ({ signal, feed }) => {
      const response = await this.#send(`${await this.#prefix.get()}${routeOf(cid)}/network/stream`, { signal })
      try {
        if (response.statusCode !== 200) throw new Error(`HTTP ${response.statusCode}`)
        await pipeline(counted(response, size, feed, onProgress), createWriteStream(path, { mode: 0o600 }))
      } catch (error) {
        response.destroy()
        throw downloadFailure(cid, hasCode(error, 'ECONNRESET') ? 'it ended early' : messageOf(error))
      }
    })
  }

  async remove(cid: string): Promise<void> {
    if (!(await this.has(cid))) return
    const answer = await this.#ask(routeOf(cid), 'DELETE')
    if (answer.status >= 300) throw refusal('a removal', answer)
  }

  async has(cid: string): Promise<boolean> {
    const answer = await this.#ask(`${routeOf(cid)}/exists`)
    // The oldest nodes lack this route.
    if (answer.status === 404) return (await this.list()).some((manifest) => manifest.cid === cid)
    return readJson(z.record(z.string(), z.boolean()), answer, 'an existence check')[cid] === true
  }

  async list(): Promise<Manifest[]> {
    const { content } = readJson(
      z.object({ content: z.array(storedFileSchema) }),
      await this.#ask('/data'),
      'a listing',
    )
    return content.map(({ cid, manifest }) => ({ cid, name: manifest.filename ?? '', size: manifest.datasetSize }))
  }

  async space(): ReturnType<Storage['space']> {
    return readJson(spaceSchema, await this.#ask('/space'), 'a space request')
  }

  async reach(): Promise<Reach> {
    return readJson(reachSchema, await this.#ask('/debug/info'), 'a request for its state')
  }

  async #findSize(cid: string, signal: AbortSignal | undefined): Promise<number> {
    const limit = { timeoutMs: SEARCH_MS, message: 'The search found nothing.', signal }
    const found = await withTimeout(this.#clock, limit, (searching) =>
      this.#ask(`${routeOf(cid)}/network/manifest`, 'GET', searching),
    ).catch(async (error: unknown) => {
      if (signal?.aborted || !hasCode(error, 'timeout')) throw error
      // Only the silence of a node that answers other requests means that nobody has the file.
      await this.#ask('/space', 'GET', signal)
      throw notOnNetwork(cid)
    })
    if (found.status === 404 || found.status === 400) throw notOnNetwork(cid)
    return readJson(storedFileSchema, found, 'a manifest request').manifest.datasetSize
  }

  #ask(route: string, method = 'GET', signal?: AbortSignal): Promise<Answer> {
    return watched(this.#clock, { signal }, async ({ signal }) =>
      this.#exchange(`${await this.#prefix.get()}${route}`, { method, signal }),
    )
  }

  #findPrefix(): Promise<string> {
    return watched(this.#clock, {}, async ({ signal }) => {
      const root = this.#url.pathname.replace(/(\/api\/(storage|codex)\/v1)?\/*$/, '')
      for (const prefix of PREFIXES) {
        if ((await this.#exchange(`${root}${prefix}/space`, { signal })).status === 200) return root + prefix
      }
      throw new AgentError('unavailable', `${this.#url.origin} does not answer as a storage node. Check --storage-url.`)
    })
  }

  async #exchange(route: string, request: Request): Promise<Answer> {
    const response = await this.#send(route, request)
    const body = await text(response).catch((error: unknown) => Promise.reject(this.#unreachable(error)))
    return { status: response.statusCode ?? 0, body }
  }

  /** Not `fetch`, which keeps a streamed request body in memory in case it is redirected. */
  async #send(route: string, { body, ...options }: Request): Promise<IncomingMessage> {
    const { request } = await (this.#url.protocol === 'https:' ? import('node:https') : import('node:http'))
    return new Promise((resolve, reject) => {
      const fail = (error: unknown): void => reject(this.#unreachable(error))
      // A node closes idle connections without notice, so none is kept.
      const outgoing = request(this.#url, { ...options, path: route, agent: false }, resolve).on('error', fail)
      if (body) pipeline(body, outgoing).catch(fail)
      else outgoing.end()
    })
  }

  #unreachable(cause: unknown): AgentError {
    // It may come back as another version.
    this.#prefix.forget()
    const message = `The connection to the storage node at ${this.#url.origin} failed (${messageOf(cause)}).`
    return new AgentError('unavailable', `${message} Check that it runs, then try again.`, { cause })
  }
}

function routeOf(cid: string): string {
  return `/data/${encodeURIComponent(cid)}`
}

/** Passes on exactly `size` bytes, or throws. A node can end a stream early after it has answered 200. */
async function* counted(
  source: AsyncIterable<Buffer>,
  size: number,
  feed: () => void,
  onProgress: TransferOptions['onProgress'],
): AsyncGenerator<Buffer> {
  let doneBytes = 0
  for await (const block of source) {
    doneBytes += block.length
    if (doneBytes > size) throw new Error(`it ran past its ${size} bytes`)
    feed()
    onProgress?.(doneBytes, size)
    yield block
  }
  if (doneBytes < size) throw new Error(`it ended after ${doneBytes} of ${size} bytes`)
}

function readJson<Output>(schema: z.ZodType<Output>, answer: Answer, request: string): Output {
  if (answer.status !== 200) throw refusal(request, answer)
  try {
    return readAnswer(schema, JSON.parse(answer.body), request)
  } catch (error) {
    throw error instanceof SyntaxError ? refusal(request, answer) : error
  }
}

function refusal(request: string, answer: Answer): AgentError {
  return new AgentError('unavailable', `The storage node failed ${request} (${describe(answer)}).`)
}

function describe({ status, body }: Answer): string {
  return `HTTP ${status}: ${oneLine(body.trim().slice(0, 200))}`
}
