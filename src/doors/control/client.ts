import { once } from 'node:events'
import { existsSync, readFileSync } from 'node:fs'
import { connect, type Socket } from 'node:net'
import { createInterface } from 'node:readline'
import { homeFiles } from '../../base/store/home.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { failureOf, type Reply } from '../../base/values/reply.ts'
import type { CallOptions, Progress } from '../../core/gate/skill.ts'
import { type ControlRequest, type ControlResponse, socketAddress } from './protocol.ts'

export type Door = 'cli' | 'mcp' | 'gateway'
export type RequestOptions = { signal?: AbortSignal; onEvent?: (event: Json) => void }
export type RemoteCallOptions = Omit<CallOptions, 'ask'> & { door?: Door }

const GONE = 'The agent stopped before it answered, so the call may or may not have taken effect. See `agent logs`.'

/** A connection to the process that holds a home. Many requests may be under way at once. */
export class ControlClient {
  readonly closed: Promise<void>
  readonly #socket: Socket
  readonly #waiting = new Map<number, RequestOptions & { settle(reply: Reply): void }>()
  #lastId = 0

  /** `undefined` if no process serves the home. */
  static async find(home: string): Promise<ControlClient | undefined> {
    try {
      const { path, release } = socketAddress(home)
      const socket = connect(path)
      await once(socket, 'connect').finally(release)
      socket.write(readFileSync(homeFiles(home).token))
      return new ControlClient(socket)
    } catch (error) {
      if (hasCode(error, 'ENOENT', 'ECONNREFUSED')) return undefined
      throw error
    }
  }

  static async connect(home: string): Promise<ControlClient> {
    const client = await ControlClient.find(home)
    if (client) return client
    const state = existsSync(homeFiles(home).record) ? `The agent in ${home} is not running` : `${home} holds no agent`
    throw new AgentError('not_running', `${state}. Start one with \`agent up\`, or pass --home.`)
  }

  private constructor(socket: Socket) {
    this.#socket = socket
    createInterface({ input: socket })
      .on('line', (line) => this.#receive(line))
      .on('error', () => socket.destroy())
    this.closed = new Promise((resolve) => {
      socket.on('close', () => {
        for (const { settle } of this.#waiting.values()) settle(failureOf(new AgentError('interrupted', GONE)))
        resolve()
      })
    })
  }

  /** Never rejects. */
  request(method: string, params: Json = null, options: RequestOptions = {}): Promise<Reply> {
    if (this.#socket.destroyed)
      return Promise.resolve(failureOf(new AgentError('not_running', 'The agent has stopped.')))
    const id = ++this.#lastId
    const cancel = (): void => this.#send({ id, cancel: true })
    return new Promise((resolve) => {
      const settle = (reply: Reply): void => {
        this.#waiting.delete(id)
        options.signal?.removeEventListener('abort', cancel)
        resolve(reply)
      }
      this.#send({ id, method, params })
      this.#waiting.set(id, { ...options, settle })
      options.signal?.addEventListener('abort', cancel)
    })
  }

  /** Runs a skill as an operator. */
  call(skill: string, params: Json = {}, options: RemoteCallOptions = {}): Promise<Reply> {
    const { door = 'cli', key, handedPaths, signal, onProgress, onChunk } = options
    const wants = { progress: onProgress !== undefined, chunks: onChunk !== undefined }
    const onEvent = (event: Json): void => {
      const { progress, chunk } = event as { progress?: Progress; chunk: Json }
      if (progress) onProgress?.(progress)
      else onChunk?.(chunk)
    }
    return this.request('call', { door, skill, params, key, handedPaths, wants }, { signal, onEvent })
  }

  close(): void {
    this.#socket.destroy()
  }

  #send(request: ControlRequest): void {
    this.#socket.write(`${JSON.stringify(request)}\n`)
  }

  #receive(line: string): void {
    let response: ControlResponse
    try {
      // Unchecked: the agent wrote it, and zod would multiply the size and the start-up time of `agent call`.
      response = JSON.parse(line) as ControlResponse
    } catch {
      // The agent was killed in the middle of this line.
      this.close()
      return
    }
    const waiting = this.#waiting.get(response.id)
    if ('reply' in response) waiting?.settle(response.reply)
    else waiting?.onEvent?.(response.event)
  }
}
