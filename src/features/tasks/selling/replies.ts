import { toJsonRpcError, UnsupportedOperationError } from '@a2a-js/sdk/errors'
import { hasCode } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import type { Channel, Device } from '../../../core/channel/channel.ts'
import { isInterrupted, isTerminal, type Part, RESPONSE_FRAME, type RequestId } from '../protocol/wire.ts'
import type { TaskTable } from '../task-table.ts'
import { type Served, streamIdOf, type Watcher, wireStatus, wireTask } from './served.ts'

/** Only a task's end or question is urgent. The rest waits for company, so a stream takes few network messages. */
const STATUS_LINGER_MS = 1000
const CHUNK_LINGER_MS = 200
const MAX_WATCHERS = 16

/** Sends a provider's answers. Each is queued in the commit of the change that it reports. */
export class Replies {
  readonly #channel: Channel
  readonly #tasks: TaskTable<Served, Part>

  constructor(channel: Channel, tasks: TaskTable<Served, Part>) {
    this.#channel = channel
    this.#tasks = tasks
  }

  snapshot(task: Served, historyLength?: number): JsonObject {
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

  /** The oldest watcher makes room, but for the first, which is the request that began the task. */
  watch(task: Served, watcher: Watcher): void {
    const isRepeat = ({ id, device }: Watcher): boolean => id === watcher.id && device.device === watcher.device.device
    task.watchers = [...task.watchers.filter((other) => !isRepeat(other)), watcher]
    for (const { device, id } of task.watchers.length > MAX_WATCHERS ? task.watchers.splice(1, 1) : []) {
      this.error(device, id, new UnsupportedOperationError(`A task has at most ${MAX_WATCHERS} subscribers.`))
    }
  }

  /** Tells watchers where the task stands: all of them after a change, or else only those that have heard nothing. */
  status(task: Served, changed: boolean): void {
    const ended = isTerminal(task.state)
    const paused = isInterrupted(task.state)
    const lingerMs = ended ? undefined : paused ? 0 : STATUS_LINGER_MS
    const ids = { taskId: task.id, contextId: task.contextId }
    task.watchers = task.watchers.filter((watcher) => {
      const { device, id, mode, historyLength } = watcher
      if (mode === 'blocking' && !ended && !paused) return true
      if (mode !== 'streaming') {
        const message = task.direct && { ...task.statusMessage, taskId: undefined }
        const whole = message ? { message } : { task: this.snapshot(task, historyLength) }
        this.result(device, id, whole, mode === 'blocking' ? undefined : lingerMs)
        if (mode === 'blocking') return false
        watcher.mode = 'streaming'
      } else if (changed) {
        for (const artifact of task.artifacts) {
          this.result(device, id, { artifactUpdate: { ...ids, artifact, lastChunk: true } }, 0)
        }
        const chunks = task.streams > 0 ? this.#tasks.logEnd(task.id).length : 0
        const metadata = { chunks, artifacts: task.artifacts.length }
        this.result(device, id, { statusUpdate: { ...ids, status: wireStatus(task), metadata } }, lingerMs)
      }
      return !ended
    })
  }

  chunk(task: Served, part: Part, index: number): void {
    const artifact = { artifactId: streamIdOf(task), parts: [part] }
    const artifactUpdate = {
      taskId: task.id,
      contextId: task.contextId,
      artifact,
      append: index > 0,
      metadata: { index },
    }
    for (const { device, id, mode } of task.watchers) {
      if (mode === 'streaming') this.result(device, id, { artifactUpdate }, CHUNK_LINGER_MS)
    }
  }
}
