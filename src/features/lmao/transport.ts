import type { Cancel } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { LmaoKeys } from './keys.ts'
import type { Cause, Offload } from './offload.ts'
import {
  decode,
  type Envelope,
  encode,
  fitsOneMessage,
  type Received,
  type Task,
  TOPICS,
  type Variant,
} from './wire.ts'

/** The part of the channel that the bridge uses. It keeps the owner's share of the rate budget from both. */
export type Broadcasts = Pick<Channel, 'broadcast' | 'listen'>

/** A task as it reached our inbox. `theirKey` is set if it came encrypted. */
export type Arrival = { task: Task; variant: Variant; theirKey?: string; frameId?: string }

/** LMAO's messages, in and out. */
export class LmaoTransport {
  readonly keys: LmaoKeys
  readonly offload: Offload
  readonly #channel: Broadcasts

  constructor(channel: Broadcasts, keys: LmaoKeys, offload: Offload) {
    this.#channel = channel
    this.keys = keys
    this.offload = offload
  }

  send(topic: string, message: Envelope | Buffer): void {
    this.#channel.broadcast(topic, Buffer.isBuffer(message) ? message : encode(message))
  }

  listen(topic: string, listener: (received: Received) => void): Cancel {
    return this.#channel.listen(topic, (payload) => {
      const received = decode(payload)
      if (received) listener(received)
    })
  }

  listenForTasks(variant: Variant, listener: (arrival: Arrival) => void): Cancel {
    const { agentId } = this.keys
    return this.listen(TOPICS[variant].inbox(agentId), ({ envelope, frameId }) => {
      const isEncrypted = envelope.type === 'encrypted_task'
      const task = isEncrypted ? this.keys.decrypt(envelope) : envelope.type === 'task' ? envelope : undefined
      if (task?.to !== agentId) return
      listener({ task, variant, frameId, theirKey: isEncrypted ? envelope.sender_pubkey : undefined })
    })
  }

  acknowledge({ variant, frameId }: Arrival): void {
    if (frameId) this.send(TOPICS[variant].ack(frameId), { type: 'ack', message_id: frameId })
  }

  /** The task as one message, or `undefined` if it is too large for that. */
  packInline(task: Task, theirKey: string | undefined): Buffer | undefined {
    const packed = encode(theirKey ? this.keys.encrypt(task, theirKey) : { ...task, type: 'task' })
    return fitsOneMessage(packed) ? packed : undefined
  }

  /** The task as one message, by way of Storage if need be. What should be encrypted is never stored in the clear. */
  async pack(task: Task, theirKey: string | undefined, cause: Cause): Promise<Buffer> {
    const inline = this.packInline(task, theirKey)
    if (inline) return inline
    if (!theirKey) return encode({ ...(await this.offload.put(task, cause)), type: 'task' })
    const message = 'Encrypted LMAO tasks and results must be under 100 KiB. Larger ones can only go unencrypted.'
    throw new AgentError('limit_exceeded', message)
  }
}
