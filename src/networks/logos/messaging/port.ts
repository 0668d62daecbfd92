import type { Cancel } from '../../../base/async/clock.ts'

export type RateLimit = { messages: number; periodMs: number }

/** One line of `agent doctor`. */
export type MessagingFinding = { check: string; state: 'ok' | 'warning' | 'failed'; detail: string; mend?: string }

/** Logos Messaging. It may lose, repeat, reorder and echo, anyone can publish anywhere, and nothing is private. */
export interface Messaging {
  /** After a failure it may be called again. */
  start(): Promise<void>
  stop(): Promise<void>
  /** `topic` is a content topic, such as `/logos-agent/1/name/proto`. It may be called before `start`. */
  subscribe(topic: string, listener: (payload: Uint8Array) => void): Cancel
  /** Earlier subscriptions take effect first. Resolving proves no delivery, and rejecting proves no loss. */
  publish(topic: string, payload: Uint8Array): Promise<void>
  /** The network's rate limit, if it has one. */
  rateLimit(): RateLimit | undefined
  check?(): Promise<MessagingFinding[]>
}
