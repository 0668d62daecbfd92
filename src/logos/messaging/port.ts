import type { Cancel } from '../../values/clock.ts'

/** Logos Messaging. It may lose, repeat, reorder and echo, anyone can publish anywhere, and nothing is private. */
export interface Messaging {
  start(): Promise<void>
  stop(): Promise<void>
  /** `topic` is a content topic, such as `/logos-agent/1/name/proto`. It may be called before `start`. */
  subscribe(topic: string, listener: (payload: Uint8Array) => void): Cancel
  /** Resolving proves no delivery, and rejecting proves no loss. */
  publish(topic: string, payload: Uint8Array): Promise<void>
  /** The network's rate limit, if it has one. */
  rateLimit(): { messages: number; periodMs: number } | undefined
}
