import { EventEmitter, on } from 'node:events'
import {
  AgentCard,
  type CancelTaskRequest,
  type GetTaskRequest,
  ListTasksRequest,
  ListTasksResponse,
  Message,
  Part,
  type SendMessageRequest,
  StreamResponse,
  type SubscribeToTaskRequest,
  Task,
} from '@a2a-js/sdk'
import {
  PushNotificationNotSupportedError,
  RequestMalformedError,
  TaskNotCancelableError,
  TaskNotFoundError,
  UnsupportedOperationError,
} from '@a2a-js/sdk/errors'
import type { A2ARequestHandler } from '@a2a-js/sdk/server'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import type { Reply } from '../../base/values/reply.ts'
import type { CallOptions } from '../../core/gate/skill.ts'
import type { NumberedUpdate } from '../../features/tasks/buying/purchase-view.ts'
import { contentOf, partsOf } from '../../features/tasks/protocol/content.ts'
import { rpcError } from '../../features/tasks/protocol/rpc-error.ts'
import {
  isInterrupted,
  isTerminal,
  OFFERS_URI,
  PROTOCOL_VERSION,
  type Part as WirePart,
} from '../../features/tasks/protocol/wire.ts'
import * as forms from './task-forms.ts'

export type CallSkill = (
  skill: string,
  params: Json,
  options?: Pick<CallOptions, 'signal' | 'onChunk'>,
) => Promise<Reply>

export interface Target {
  address: string
  /** From the URL, for clients that cannot set metadata. */
  skill?: string
  url: string
  /** Aborts when the client hangs up. The task goes on. */
  signal: AbortSignal
}

const LONGEST_WAIT_SECONDS = 86_400

/** One Logos agent as a standard A2A server. Each operation is a call on our own agent, which hires and pays. */
export class HiredAgent implements A2ARequestHandler {
  readonly #call: CallSkill
  readonly #target: Target

  constructor(call: CallSkill, target: Target) {
    this.#call = call
    this.#target = target
  }

  /** The agent's verified card, pointing here. That is a change, so it goes without the signature. */
  async getAgentCard(): Promise<AgentCard> {
    const { address, skill, url } = this.#target
    const card = AgentCard.fromJSON(await this.#result('agent.card', { agent_address: address }))
    const extensions = card.capabilities?.extensions.filter(({ uri }) => uri === OFFERS_URI) ?? []
    return {
      ...card,
      supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: PROTOCOL_VERSION, tenant: '' }],
      capabilities: { streaming: true, pushNotifications: false, extensions },
      securitySchemes: {
        token: {
          scheme: { $case: 'httpAuthSecurityScheme', value: { scheme: 'Bearer', description: '', bearerFormat: '' } },
        },
      },
      securityRequirements: [{ schemes: { token: { list: [] } } }],
      skills: card.skills.filter(({ id }) => id === (skill ?? id)),
      signatures: [],
    }
  }

  async sendMessage(request: SendMessageRequest): Promise<Message | Task> {
    let view = await this.#send(request, !request.configuration?.returnImmediately)
    if (!request.configuration?.returnImmediately) {
      while (!isTerminal(view.state) && !isInterrupted(view.state) && view.approval_id === undefined) {
        view = await this.#follow(view.task_id, { wait_seconds: LONGEST_WAIT_SECONDS })
      }
    }
    if (view.rpc_code !== undefined) throw rpcError(view.rpc_code, view.error ?? '')
    if (view.direct) return Message.fromJSON(forms.agentMessage(view, view.result ?? null))
    return Task.fromJSON(forms.taskOf(view.chunks && !view.updates ? await this.#look(view.task_id) : view))
  }

  async *sendMessageStream(request: SendMessageRequest): AsyncGenerator<StreamResponse, void, undefined> {
    const { task_id } = await this.#send(request, false)
    yield* this.#stream(await this.#look(task_id), false)
  }

  async *resubscribe({ id }: SubscribeToTaskRequest): AsyncGenerator<StreamResponse, void, undefined> {
    const view = await this.#look(id)
    if (isTerminal(view.state)) throw new UnsupportedOperationError(`The task is ${view.state}. Use GetTask.`)
    yield* this.#stream(view, true)
  }

  /** Polling costs no network messages. Only the provider has the history, so it is fetched when asked for. */
  async getTask({ id, historyLength }: GetTaskRequest): Promise<Task> {
    if (historyLength !== undefined && !(historyLength >= 0))
      throw new RequestMalformedError('historyLength is negative.')
    const task = forms.taskOf(await this.#look(id))
    const theirs = historyLength ? forms.withoutPayment(await this.#query('GetTask', { id, historyLength })) : {}
    return Task.fromJSON({ ...task, history: theirs.history })
  }

  async listTasks(request: ListTasksRequest): Promise<ListTasksResponse> {
    const page = await this.#query('ListTasks', ListTasksRequest.toJSON(request) as JsonObject)
    const tasks = Array.isArray(page.tasks) ? page.tasks.filter(isObject).map(forms.withoutPayment) : []
    return ListTasksResponse.fromJSON({ ...page, tasks })
  }

  async cancelTask({ id }: CancelTaskRequest): Promise<Task> {
    const before = await this.#look(id)
    const view = isTerminal(before.state) ? before : await this.#view('agent.cancel', this.#ids(id))
    if (isTerminal(view.state) && view.state !== 'canceled')
      throw new TaskNotCancelableError(`The task is ${view.state} already.`)
    return Task.fromJSON(forms.taskOf(view))
  }

  getAuthenticatedExtendedAgentCard = (): Promise<never> =>
    Promise.reject(new UnsupportedOperationError('This agent has no extended card.'))
  createTaskPushNotificationConfig = noPush
  getTaskPushNotificationConfig = noPush
  listTaskPushNotificationConfigs = noPush
  deleteTaskPushNotificationConfig = noPush

  async #send({ message, configuration }: SendMessageRequest, wait: boolean): Promise<forms.TaskView> {
    if (!message?.messageId || message.parts.length === 0) {
      throw new RequestMalformedError('A message needs a messageId and at least one part.')
    }
    if (configuration?.taskPushNotificationConfig) throw new PushNotificationNotSupportedError()
    const { address, skill } = this.#target
    const parts = message.parts.map((part) => Part.toJSON(part) as WirePart)
    // A client that repeats a message after a lost answer gets the same task, and pays once.
    const common = { wait, idempotency_key: `gateway:${message.messageId}` }
    if (!message.taskId) {
      return this.#view('agent.task', {
        ...common,
        agent_address: address,
        params: { a2a_parts: parts },
        skill: skill ?? message.metadata?.skill,
        max_price: message.metadata?.maxPrice,
        context_id: message.contextId || undefined,
      })
    }
    const { context_id } = await this.#view('agent.task_status', this.#ids(message.taskId))
    if (message.contextId && message.contextId !== context_id)
      throw new RequestMalformedError('The contextId is not that of the task.')
    return this.#view('agent.reply', { ...common, task_id: message.taskId, answer: contentOf(parts) })
  }

  async *#stream(start: forms.TaskView, untilEnd: boolean): AsyncGenerator<StreamResponse, void, undefined> {
    const ids = { taskId: start.task_id, contextId: start.context_id }
    const stream = new forms.StreamState()
    const isOver = (view: forms.TaskView): boolean =>
      isTerminal(view.state) || (!untilEnd && (isInterrupted(view.state) || view.approval_id !== undefined))
    yield StreamResponse.fromJSON({ task: forms.taskOf(start, stream) })
    if (isOver(start)) return
    let view = start
    let after = start.updates?.at(-1)?.sequence
    while (!isOver(view)) {
      const live = new EventEmitter()
      const updates = on(live, 'update', { close: ['end'] }) as AsyncIterable<[NumberedUpdate]>
      const options = { after, until_end: untilEnd, wait_seconds: LONGEST_WAIT_SECONDS }
      const followed = this.#follow(start.task_id, options, (update) => live.emit('update', update))
      followed.catch(() => {}).finally(() => live.emit('end'))
      for await (const [update] of updates) {
        after = update.sequence
        stream.take(update)
        if (update.type === 'chunk') {
          const artifact = { artifactId: stream.artifactId, parts: partsOf(update.chunk) }
          yield StreamResponse.fromJSON({ artifactUpdate: { ...ids, artifact, append: stream.chunks.length > 1 } })
        } else if (
          update.type === 'status' &&
          !isTerminal(update.state) &&
          (untilEnd || !isInterrupted(update.state))
        ) {
          const status = { ...forms.statusOf(view, update.state, update.message), timestamp: undefined }
          yield StreamResponse.fromJSON({ statusUpdate: { ...ids, status } })
        }
      }
      view = await followed
    }
    for (const artifact of forms.resultArtifactOf(view)) {
      yield StreamResponse.fromJSON({ artifactUpdate: { ...ids, artifact, lastChunk: true } })
    }
    const status = forms.currentStatusOf(view)
    yield StreamResponse.fromJSON({ statusUpdate: { ...ids, status, metadata: forms.paymentOf(view) } })
  }

  #ids(id: string): JsonObject {
    return { agent_address: this.#target.address, task_id: id }
  }

  #look(id: string): Promise<forms.TaskView> {
    return this.#follow(id, { wait: false })
  }

  #follow(id: string, options: JsonObject, onChunk?: (update: Json) => void): Promise<forms.TaskView> {
    return this.#view('agent.subscribe', { ...this.#ids(id), ...options }, onChunk)
  }

  async #query(method: string, params: JsonObject): Promise<JsonObject> {
    const { result, error } = await this.#result('agent.query', { agent_address: this.#target.address, method, params })
    if (isObject(error)) throw rpcError(Number(error.code), String(error.message))
    return isObject(result) ? result : {}
  }

  async #view(skill: string, params: JsonObject, onChunk?: (chunk: Json) => void): Promise<forms.TaskView> {
    return (await this.#result(skill, params, onChunk)) as forms.TaskView
  }

  async #result(skill: string, params: JsonObject, onChunk?: (chunk: Json) => void): Promise<JsonObject> {
    const reply = await this.#call(skill, params, { signal: this.#target.signal, onChunk })
    if (reply.ok) return reply.result as JsonObject
    if (reply.code === 'not_found' && 'task_id' in params) throw new TaskNotFoundError()
    if (reply.code === 'conflict' && skill === 'agent.reply') throw new UnsupportedOperationError(reply.error)
    const callersFault = ['invalid_argument', 'not_found', 'conflict', 'limit_exceeded'].includes(reply.code)
    throw callersFault ? new RequestMalformedError(reply.error) : new Error(reply.error)
  }
}

function noPush(): Promise<never> {
  return Promise.reject(new PushNotificationNotSupportedError())
}
