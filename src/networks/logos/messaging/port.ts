import type { Cancel } from '../../../base/async/clock.ts'
import type { Emitter } from '../../../base/async/emitter.ts'

export type RateLimit = { messages: number; periodMs: number }

/** One line of `agent doctor`. */
export type MessagingFinding = { check: string; state: 'ok' | 'warning' | 'failed'; detail: string; mend?: string }

/** `problem` is in our own words. `cause` may quote a node, so it stays out of results that a model trusts. */
export type Trouble = { problem: string; cause?: string; mend: string }

export type MessagingState = { state: 'connected' } | ({ state: 'connecting' | 'failed' } & Trouble)

/** Logos Messaging. It may lose, repeat, reorder and echo, anyone can publish anywhere, and nothing is private. */
export interface Messaging {
  /** After a failure it may be called again. */
  start(): Promise<void>
  stop(): Promise<void>
  /** `topic` is a content topic, such as `/logos-agent/1/name/proto`. It may be called before `start`. */
  subscribe(topic: string, listener: (payload: Uint8Array) => void): Cancel
  /** Earlier subscriptions take effect first. Resolving proves no delivery, and rejecting proves no loss. */
  publish(topic: string, payload: Uint8Array): Promise<void>
  /** Like `publish`, but resolves only once the network has taken the message. A node with no peers echoes it too. */
  publishConfirmed(topic: string, payload: Uint8Array, signal: AbortSignal): Promise<void>
  /** What the node's events and answers have shown so far. It asks nobody. */
  state(): MessagingState
  /** The state has become `connected`, for the first time or again. */
  readonly connected: Emitter<void>
  /** The network's rate limit, if it has one. */
  rateLimit(): RateLimit | undefined
  /** What is particular to this kind of node. Whether messages pass is the channel's own check. */
  check(): Promise<MessagingFinding[]>
}
