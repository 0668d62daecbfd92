import { toJsonRpcError, UnsupportedOperationError } from '@a2a-js/sdk/errors'
import { hasCode } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import type { Channel, Device } from '../../../core/channel/channel.ts'
import { isInterrupted, isTerminal, type Part, RESPONSE_FRAME, type RequestId } from '../protocol/wire.ts'
import type { TaskTable } from '../task-table.ts'
import { type Sale, type Subscriber, streamIdOf, wireStatus, wireTask } from './sale.ts'

/** Only a task's end or question is urgent. The rest waits a moment for other frames, so a stream takes few network messages. */
const STATUS_LINGER_MS = 1000
const CHUNK_LINGER_MS = 200

/** Sends a provider's answers. Each is queued in the commit of the change that it reports. */
export class Replies {
  readonly #channel: Channel
  readonly #tasks: TaskTable<Sale, Part>

  constructor(channel: Channel, tasks: TaskTable<Sale, Part>) {
    this.#channel = channel
    this.#tasks = tasks
  }

  snapshot(task: Sale, historyLength?: number): JsonObject {
    return wireTask(task, task.streams > 0 ? this.#tasks.log(task.id) : [], historyLength)
  }

  /** `lingerMs` marks an answer that more will follow. */
  result(device: Device, id: RequestId, result: Json, lingerMs?: number): void {
    const more = lingerMs === undefined ? undefined : true
    try {
      this.#channel.send(device, RESPONSE_FRAME, { jsonrpc: '2.0', id, result, more }, { lingerMs })
    } catch (error) {
      if (!hasCode(error, 'limit_exceeded')) throw error
      this.error(device, id, new UnsupportedOperationError('The answer is too large. Ask with historyLength 0.'))
    }
  }

  error(device: Device, id: RequestId, error: unknown): void {
    this.#channel.send(device, RESPONSE_FRAME, { jsonrpc: '2.0', id, error: toJsonRpcError(error) as JsonObject })
  }

  /** Tells these subscribers where the task stands. Those that have had the whole task hear only of a change. */
  status(task: Sale, subscribers: Subscriber[], changed: boolean): void {
    const { stage } = task
    const lingerMs = isTerminal(stage.state) ? undefined : isInterrupted(stage.state) ? 0 : STATUS_LINGER_MS
    const ids = { taskId: task.id, contextId: task.contextId }
    for (const { device, id, mode, historyLength } of subscribers) {
      if (mode !== 'streaming') {
        const isDirect = stage.name === 'completed' && stage.direct
        const whole = isDirect
          ? { message: { ...task.statusMessage, taskId: undefined } }
          : { task: this.snapshot(task, historyLength) }
        this.result(device, id, whole, mode === 'blocking' ? undefined : lingerMs)
      } else if (changed) {
        for (const artifact of task.artifacts) {
          this.result(device, id, { artifactUpdate: { ...ids, artifact, lastChunk: true } }, 0)
        }
        const chunks = task.streams > 0 ? this.#tasks.logEnd(task.id).length : 0
        const metadata = { chunks, artifacts: task.artifacts.length }
        this.result(device, id, { statusUpdate: { ...ids, status: wireStatus(task), metadata } }, lingerMs)
      }
    }
  }

  chunk(task: Sale, part: Part, index: number): void {
    const artifact = { artifactId: streamIdOf(task), parts: [part] }
    const artifactUpdate = {
      taskId: task.id,
      contextId: task.contextId,
      artifact,
      append: index > 0,
      metadata: { index },
    }
    for (const { device, id, mode } of task.subscribers) {
      if (mode === 'streaming') this.result(device, id, { artifactUpdate }, CHUNK_LINGER_MS)
    }
  }
}
