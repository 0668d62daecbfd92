import { type Clock, SECOND_MS } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import type { MessagingState, Trouble } from './port.ts'

/** A node that has no peer after this long is not merely slow. */
export const CONNECT_WAIT_MS = 30 * SECOND_MS

export const RELOAD = 'Restart the agent with `agent down` and `agent up`, or reload delivery_module in its host.'

const STARTING: Trouble = { problem: 'The messaging node has not started yet.', mend: `Wait a minute. ${RELOAD}` }
const NO_PEERS: Trouble = {
  problem: 'The messaging node is connected to no peer.',
  mend: `Check this machine's connection and clock, and --messaging-config or --peer. ${RELOAD}`,
}
/** Release 0.2 reports that it has started again, and then drops every peer that it meets. */
const NO_PEERS_SINCE_STOP: Trouble = {
  problem: 'The messaging node was stopped by another module, and has had no peer since.',
  mend: RELOAD,
}

/** The state of the node in `delivery_module`, as its events and its answers have shown it. */
export class NodeState {
  readonly connected = new Emitter<void>()
  /** Why the last message was not passed on, in the node's words. */
  sendError: string | undefined
  readonly #clock: Clock
  #failure: Trouble | undefined
  /** What keeps it from being connected, and since when. */
  #awaited: { trouble: Trouble; sinceMs: number } | undefined
  #wasStopped = false

  constructor(clock: Clock) {
    this.#clock = clock
    this.reset()
  }

  get(): MessagingState {
    if (this.#failure) return { state: 'failed', ...this.#failure }
    if (!this.#awaited) return { state: 'connected' }
    const { trouble, sinceMs } = this.#awaited
    const isOverdue = this.#clock.elapsedMs() - sinceMs >= CONNECT_WAIT_MS
    return { state: isOverdue ? 'failed' : 'connecting', ...trouble, cause: this.sendError }
  }

  /** The module is new, and has no node. */
  reset(): void {
    this.#failure = undefined
    this.#wasStopped = false
    this.sendError = undefined
    this.#awaited = { trouble: STARTING, sinceMs: this.#clock.elapsedMs() }
  }

  fail(trouble: Trouble): void {
    this.#failure = trouble
  }

  /** The module also stops a node whose start failed, and then that failure is the cause. */
  stopped(): void {
    if (this.#failure) return
    this.#wasStopped = true
    this.#failure = { problem: 'The messaging node was stopped by another module.', mend: RELOAD }
    this.#awaited = { trouble: NO_PEERS_SINCE_STOP, sinceMs: this.#clock.elapsedMs() }
  }

  /** The node runs, and has our subscriptions. */
  ready(): void {
    const hadFailed = this.#failure !== undefined
    this.#failure = undefined
    if (this.#awaited) this.#lackPeers()
    else if (hadFailed) this.connected.emit()
  }

  /** `status` is the node's own word. `PartiallyConnected` is enough to send. */
  reported(status: unknown): void {
    if (status === 'Disconnected') this.#lackPeers()
    else this.#havePeers()
  }

  /** A peer has taken a message. */
  propagated(): void {
    this.#wasStopped = false
    this.#havePeers()
  }

  #havePeers(): void {
    const isNews = this.#awaited !== undefined && !this.#failure
    this.#awaited = undefined
    this.sendError = undefined
    if (isNews) this.connected.emit()
  }

  #lackPeers(): void {
    const trouble = this.#wasStopped ? NO_PEERS_SINCE_STOP : NO_PEERS
    this.#awaited = { trouble, sinceMs: this.#awaited?.sinceMs ?? this.#clock.elapsedMs() }
  }
}
