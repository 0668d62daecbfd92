import { once } from 'node:events'
import { existsSync, readFileSync } from 'node:fs'
import { connect, type Socket } from 'node:net'
import { createInterface } from 'node:readline'
import { SECOND_MS, systemClock, within } from '../../base/async/clock.ts'
import { socketAddress } from '../../base/socket-address.ts'
import { homeFiles } from '../../base/store/home.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { failureOf, type Reply } from '../../base/values/reply.ts'
import type { CallOptions, Progress } from '../../core/gate/skill.ts'
import { adviceFor } from './advice.ts'
import { KnownProcess } from './known-process.ts'
import { type ControlRequest, type ControlResponse, processFile, socketFile } from './protocol.ts'

export type Door = 'cli' | 'mcp' | 'gateway'
export type RequestOptions = { signal?: AbortSignal; onEvent?: (event: Json) => void }
export type RemoteCallOptions = Omit<CallOptions, 'ask'> & { door?: Door }

const GONE = 'The agent stopped before it answered, so the call may or may not have taken effect. See `agent logs`.'
const NOTHING_DONE = 'Nothing was done.'
const OUTCOME_UNKNOWN = 'The call may or may not take effect.'

/** How long an agent may take over an answer that needs no work. */
const SILENCE_MS = 10 * SECOND_MS
const SUSPENSION_LOOK_MS = 2 * SECOND_MS

/** A connection to the process that holds a home. Many requests may be under way at once. */
export class ControlClient {
  readonly closed: Promise<void>
  readonly #socket: Socket
  readonly #home: string
  readonly #server: KnownProcess | undefined
  readonly #waiting = new Map<number, RequestOptions & { settle(reply: Reply): void }>()
  #lastId = 0

  /**
   * `undefined` if no process serves the home. One that is suspended or stuck is an error. It is sent no call, because
   * it would run that whenever it came back.
   */
  static async find(home: string): Promise<ControlClient | undefined> {
    const server = KnownProcess.recordedIn(processFile(home))
    const silent = (): AgentError => new AgentError('unavailable', describeSilence(home, server, NOTHING_DONE))
    if (server?.state === 'suspended') throw silent()
    let client: ControlClient
    try {
      const { path, release } = socketAddress(socketFile(home))
      const socket = connect(path)
      await once(socket, 'connect').finally(release)
      socket.write(readFileSync(homeFiles(home).token))
      client = new ControlClient(socket, home, server)
    } catch (error) {
      if (hasCode(error, 'ENOENT', 'ECONNREFUSED')) return undefined
      // The socket's queue is full of connections that nobody has taken.
      throw hasCode(error, 'EAGAIN') ? silent() : error
    }
    const reply = await client.requestWithin(0, 'ping')
    if (!reply.ok && reply.code === 'timeout') throw silent()
    return client.#socket.destroyed ? undefined : client
  }

  static async connect(home: string): Promise<ControlClient> {
    const client = await ControlClient.find(home)
    if (client) return client
    const state = existsSync(homeFiles(home).record) ? `The agent in ${home} is not running` : `${home} holds no agent`
    throw new AgentError(
      'not_running',
      `${state}. ${adviceFor(home, 'Start one with `agent up`')}, or name another home.`,
    )
  }

  private constructor(socket: Socket, home: string, server: KnownProcess | undefined) {
    this.#socket = socket
    this.#home = home
    this.#server = server
    createInterface({ input: socket })
      .on('line', (line) => this.#receive(line))
      .on('error', () => socket.destroy())
    const watch = setInterval(() => {
      if (this.#waiting.size > 0 && server?.state === 'suspended') this.#giveUp()
    }, SUSPENSION_LOOK_MS).unref()
    this.closed = new Promise((resolve) => {
      socket.on('close', () => {
        clearInterval(watch)
        this.#failAll(new AgentError('interrupted', adviceFor(home, GONE)))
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

  /** For a request that takes at most `workMs`. An agent that stays silent well past that loses the connection. */
  async requestWithin(workMs: number, method: string, params: Json = null): Promise<Reply> {
    const reply = this.request(method, params)
    await within(systemClock, workMs + SILENCE_MS, reply, 'The agent is silent.').catch(() => this.#giveUp())
    return reply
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

  #giveUp(): void {
    this.#failAll(new AgentError('timeout', describeSilence(this.#home, this.#server, OUTCOME_UNKNOWN)))
    this.close()
  }

  #failAll(error: AgentError): void {
    for (const { settle } of this.#waiting.values()) settle(failureOf(error))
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

function describeSilence(home: string, server: KnownProcess | undefined, outcome: string): string {
  const subject = `The agent in ${home}${server ? ` (process ${server.pid})` : ''}`
  const end = adviceFor(home, '`agent down`')
  if (server?.state !== 'suspended') return `${subject} does not answer. ${outcome} If that lasts, end it with ${end}.`
  const advice = `Let it go on with \`kill -CONT ${server.pid}\`, or end it with ${end}.`
  return `${subject} is suspended, as by Ctrl-Z or SIGSTOP. ${outcome} ${advice}`
}
