import type { Cancel } from '../../base/async/clock.ts'
import type { Messaging } from '../../networks/logos/messaging/port.ts'
import type { Core } from '../gate/core.ts'

const MAX_DEFERRED_BYTES = 32 * 1024 * 1024
/** What a deferred message is taken to cost beside its payload. */
const ENTRY_BYTES = 256

/**
 * The one way in from the network. A home that may be a second copy of its agent acts on nothing that arrives. Nor does
 * one that is still starting: until each feature has started, its records may be those from before a restore.
 */
export class Intake {
  readonly #core: Core
  readonly #messaging: Messaging
  #mode: 'open' | 'deferring' | 'shut' = 'open'
  #isStarting = true
  readonly #deferred: (() => void)[] = []
  #deferredBytes = 0

  constructor(core: Core, messaging: Messaging) {
    this.#core = core
    this.#messaging = messaging
    core.background.afterStart(() => {
      this.#isStarting = false
      if (this.#mode === 'open') this.open()
    })
  }

  subscribe(topic: string, listener: (payload: Uint8Array) => void): Cancel {
    let isCancelled = false
    const cancel = this.#messaging.subscribe(topic, (payload) => {
      if (this.#mode === 'open' && !this.#isStarting) listener(payload)
      else if (this.#mode !== 'shut' && this.#deferredBytes < MAX_DEFERRED_BYTES) {
        this.#deferredBytes += payload.length + ENTRY_BYTES
        this.#deferred.push(() => isCancelled || listener(payload))
      }
    })
    return () => {
      isCancelled = true
      cancel()
    }
  }

  /** Keeps what arrives until `open`. It may be history, which the node gives only once. */
  defer(): void {
    this.#mode = 'deferring'
  }

  open(): void {
    this.#mode = 'open'
    if (this.#isStarting) return
    for (const deliver of this.#takeDeferred()) void this.#core.background.run('channel', deliver)
  }

  shut(): void {
    this.#mode = 'shut'
    this.#takeDeferred()
  }

  #takeDeferred(): (() => void)[] {
    this.#deferredBytes = 0
    return this.#deferred.splice(0)
  }
}
