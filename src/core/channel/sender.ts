import { backoffMs } from '../../base/async/backoff.ts'
import type { Timer } from '../../base/async/timer.ts'
import type { Parts } from './parts.ts'
import type { Priority } from './rate-budget.ts'
import type { Session } from './session.ts'
import { encodeEnvelope, GAP, STUCK, WOKE } from './wire.ts'

/** The most packets that may wait for an acknowledgement. */
const WINDOW = 64
const MAX_ENVELOPE_BYTES = 100 * 1024
/** After this many resends with no answer the peer is absent, or has lost the session. */
const SILENT_AFTER = 2

interface SenderEvents {
  /** What the receiving half has to report. */
  flags(): number
  silent(): void
}

/** The sending half of a session: seals frames, sends and resends packets, and carries the acknowledgements. */
export class Sender {
  readonly #parts: Parts
  readonly #session: Session
  readonly #link: { readonly acked: number }
  readonly #events: SenderEvents
  readonly #linger: Timer
  readonly #ackDue: Timer
  readonly #retry: Timer
  /** The `last` of the newest packet that was sent. It goes back to 0 to send them all again. */
  #sent = 0
  #sentAtMs = -Infinity
  /** Resends since the peer was last heard. */
  #attempts = 0
  #mustAcknowledge = false
  #packetsOwed = 0
  /** The session's `base` when a reported gap was last filled, so that one gap causes one resend. */
  #repairedAt = -1
  #windowFull = false
  #closed = false

  constructor(parts: Parts, session: Session, link: { readonly acked: number }, events: SenderEvents) {
    this.#parts = parts
    this.#session = session
    this.#link = link
    this.#events = events
    const { background } = parts.core
    this.#linger = background.timer('lingering frames', () => this.#run())
    this.#ackDue = background.timer('acknowledgement', () => this.#acknowledgeNow())
    this.#retry = background.timer('resend', () => this.#resend())
  }

  get isSilent(): boolean {
    return this.#attempts >= SILENT_AFTER && this.#session.unacked.length > 0
  }

  flush(lingerMs: number): void {
    const pace = this.#parts.pace()
    if (this.isSilent) this.#retry.setWithin(pace.absentMs - this.#msSinceLastSent())
    else if (lingerMs > 0) this.#linger.setWithin(Math.max(lingerMs, pace.streamMs - this.#msSinceLastSent()))
    else this.#run()
  }

  /** One more packet waits for our acknowledgement. The peer's window must not fill meanwhile. */
  oweAcknowledgement(): void {
    this.acknowledgeWithin(++this.#packetsOwed >= WINDOW / 4 ? 0 : this.#parts.pace().ackMs)
  }

  acknowledgeWithin(delayMs: number): void {
    if (delayMs === 0) this.#acknowledgeNow()
    else this.#ackDue.setWithin(delayMs)
  }

  /** A message came from the peer. It has `progressed` if it acknowledged a packet for the first time. */
  heard(flags: number, progressed: boolean): void {
    const { base, unacked } = this.#session
    if (flags & STUCK && unacked[0]) {
      this.#parts.outbox.stuck(unacked[0].last)
      if (!progressed) return
    }
    const gap = flags & GAP && this.#repairedAt !== base
    const missed = gap || flags & WOKE || this.#attempts > 0
    if (gap) this.#repairedAt = base
    if (missed) this.#sent = 0
    if (missed || progressed) this.#retry.clear()
    this.#attempts = 0
    this.#awaitAnswer()
    if (missed || (progressed && this.#windowFull)) this.#run()
  }

  nudge(): void {
    if (this.#attempts > 0 && this.#msSinceLastSent() >= this.#parts.pace().retry.firstMs) this.#retry.setWithin(0)
  }

  finish(): void {
    if (this.#ackDue.isSet) this.#acknowledgeNow()
    else if (this.#linger.isSet) this.#run()
  }

  close(): void {
    this.#closed = true
    for (const timer of [this.#linger, this.#ackDue, this.#retry]) timer.clear()
  }

  #msSinceLastSent(): number {
    return this.#parts.core.clock.elapsedMs() - this.#sentAtMs
  }

  #awaitAnswer(): void {
    if (this.#session.unacked.length === 0 || this.#retry.isSet) return
    this.#retry.setWithin(backoffMs(this.#parts.pace().retry, this.#attempts + 1))
  }

  #resend(): void {
    if (this.#session.unacked.length === 0) return
    this.#parts.core.counters.add('messages_resent')
    this.#attempts++
    this.#sent = 0
    this.#run()
    if (this.isSilent) this.#events.silent()
  }

  #acknowledgeNow(): void {
    this.#mustAcknowledge = true
    this.#run()
  }

  #run(): void {
    const { mlsQueue, isFavoured } = this.#parts
    mlsQueue.add(this, isFavoured(this.#session.peer.address), async () => {
      await this.#seal()
      this.#request()
    })
  }

  async #seal(): Promise<void> {
    const { outbox, mls, pace } = this.#parts
    const session = this.#session
    outbox.expireIfDue()
    this.#linger.clear()
    while (!session.spent) {
      this.#windowFull = session.unacked.length >= WINDOW
      if (this.#windowFull) return
      const batch = outbox.batch(session.peer, Math.max(session.sealed, this.#link.acked), pace().stepFrames)
      if (!batch) return
      const { state, sealed } = await mls.seal(session.state, batch.plaintext)
      if (!session.spent) session.addPacket(state, batch.last, sealed)
    }
  }

  #hasUnsent(): boolean {
    return (this.#session.unacked.at(-1)?.last ?? 0) > this.#sent
  }

  #request(): void {
    if (this.#closed || !(this.#mustAcknowledge || this.#hasUnsent())) return
    this.#parts.rateBudget.request(this, this.#priority(), () => this.#compose())
  }

  /** A device that does not answer must not use up the share of one that does, even of the same address. */
  #priority(): Priority {
    const favoured = this.#parts.isFavoured(this.#session.peer.address)
    if (this.isSilent) return favoured ? 'ordinary' : 'spare'
    return favoured ? 'favoured' : 'ordinary'
  }

  #compose(): { topic: string; payload: Uint8Array } | undefined {
    const { numbers, core, outbox } = this.#parts
    const session = this.#session
    outbox.expireIfDue()
    if (this.#closed || !(this.#mustAcknowledge || this.#hasUnsent())) return undefined
    const packets = session.packets(this.#sent, MAX_ENVELOPE_BYTES)
    const flags = this.#events.flags() | (this.#sentAtMs === -Infinity ? WOKE : 0)
    const envelope = encodeEnvelope({ stamp: numbers.next(), ack: session.opened, base: session.base, flags, packets })
    this.#sent = packets.at(-1)?.last ?? this.#sent
    this.#sentAtMs = core.clock.elapsedMs()
    this.#mustAcknowledge = false
    this.#packetsOwed = 0
    this.#ackDue.clear()
    this.#awaitAnswer()
    // While the peer does not answer, one message is enough to find out whether it is back.
    const more = this.#attempts === 0 && this.#hasUnsent()
    if (more) queueMicrotask(() => void core.background.run('channel', () => this.#request()))
    return { topic: session.outgoing.topic, payload: session.outgoing.wrap(envelope) }
  }
}
