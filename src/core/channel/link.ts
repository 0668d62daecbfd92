import * as z from 'zod'
import { type Cancel, DAY_MS } from '../../base/async/clock.ts'
import { jsonColumn, storedAddress } from '../../base/store/rows.ts'
import type { Device } from './channel.ts'
import { type Parts, readOrDrop } from './parts.ts'
import { Receiver } from './receiver.ts'
import { Sender } from './sender.ts'
import { RESERVED_AT_ONCE } from './sequence-numbers.ts'
import type { Session } from './session.ts'
import { skippedSchema } from './skipped.ts'
import { BEHIND, decodeEnvelope, type Envelope } from './wire.ts'

export const linkRow = z.object({
  address: storedAddress,
  device: z.string(),
  first_seen_at: z.number(),
  last_seen_at: z.number(),
  /** The last of the peer's frames that took effect. It outlives sessions, so no frame takes effect twice. */
  received: z.number(),
  skipped_frames: jsonColumn(skippedSchema),
  /** The last of our frames that the peer has acknowledged. */
  acked: z.number(),
  /** The stamp of the last handshake. A hello that is neither newer nor skipped is a replay. */
  hello_stamp: z.number(),
  skipped_hellos: jsonColumn(skippedSchema),
  /** The stamp of the session's newest envelope. It is stored, so that a restart makes no replayed one look new. */
  stamp: z.number(),
})
export type LinkRow = z.infer<typeof linkRow>

/** What a link asks of those above it. */
export interface LinkEvents {
  /** The last frame that every other device of the address has acknowledged. */
  ackedByOthers(link: Link): number
  /** The peer has seen more of the session than this home remembers. */
  wentBack(session: Session): void
  /** The peer has heard another home of this device, which was further on. */
  wasReplaced(session: Session): void
  /** The peer may need a new session. `heard` means that it is there right now. */
  needsSession(link: Link, heard: boolean): void
}

/** A session is replaced at this age, which changes its topics and locks out whoever copied its keys. */
const RENEW_AFTER_MS = 7 * DAY_MS

/** This device's history with one device of a peer. It outlasts the sessions between them, of which it holds the latest. */
export class Link {
  readonly peer: Device
  readonly row: LinkRow
  readonly #parts: Parts
  readonly #events: LinkEvents
  #current: { session: Session; sender: Sender; receiver: Receiver; unsubscribe: Cancel } | undefined
  #wasHeard = false
  /** The stamp of the newest envelope of the session before this one. */
  #formerStamp = 0

  constructor(parts: Parts, events: LinkEvents, row: LinkRow) {
    this.#parts = parts
    this.#events = events
    this.row = row
    this.peer = { address: row.address, device: row.device }
  }

  get session(): Session | undefined {
    return this.#current?.session
  }

  /** The id of its session, unless a new one is wanted. */
  get usableSessionId(): string | undefined {
    const { session } = this
    const isUsable = session && !session.spent && this.#parts.core.clock.now() - session.madeMs < RENEW_AFTER_MS
    return isUsable ? session.id : undefined
  }

  get wasHeard(): boolean {
    return this.#wasHeard
  }

  /** Whether frames wait that no session can carry. */
  get isBlocked(): boolean {
    return (this.session?.spent ?? true) && this.#parts.outbox.hasFor(this.peer, this.row.acked)
  }

  get isSilent(): boolean {
    return this.#current?.sender.isSilent ?? false
  }

  /** Call before a new session is used. Its envelopes may come from a home whose counter is lower. */
  startStampsAnew(): void {
    this.#formerStamp = this.row.stamp || this.#formerStamp
    this.row.stamp = 0
  }

  /** Frames that were not acknowledged in the old session are sealed again in this one. */
  use(session: Session): void {
    const { intake, core } = this.#parts
    const unsubscribe = intake.subscribe(session.incoming.topic, (payload) => {
      const envelope = readEnvelope(this.#parts, session, payload)
      if (envelope) void core.background.run('channel', () => this.receive(envelope))
    })
    this.close()
    const sender = new Sender(this.#parts, session, this.row, {
      flags: () => receiver.flags | (this.#isPeerBehind() ? BEHIND : 0),
      silent: () => this.#events.needsSession(this, false),
    })
    const receiver = new Receiver(this.#parts, session, this.row, {
      opened: () => {
        this.save()
        sender.oweAcknowledgement()
      },
      report: (delayMs) => sender.acknowledgeWithin(delayMs),
      broken: () => this.#renew(session),
    })
    this.#current = { session, sender, receiver, unsubscribe }
  }

  /** Sends what waits, within `lingerMs`. */
  flush(lingerMs = 0): void {
    if (this.#current && !this.#current.session.spent) this.#current.sender.flush(lingerMs)
    else if (this.isBlocked) this.#events.needsSession(this, false)
  }

  /** Sends a message even if nothing waits. */
  ping(delayMs: number): void {
    this.#current?.sender.acknowledgeWithin(delayMs)
  }

  nudge(): void {
    this.#current?.sender.nudge()
  }

  /** Sends at once what would otherwise wait for a timer. */
  finish(): void {
    this.#current?.sender.finish()
  }

  receive(envelope: Envelope): void {
    if (!this.#current) return
    const { session, sender, receiver } = this.#current
    const fresh = envelope.stamp > this.row.stamp
    this.row.stamp = Math.max(this.row.stamp, envelope.stamp)
    this.#wasHeard ||= fresh
    // Either can be true only if this side's database went back in time. Its keys must not be used again.
    if (envelope.ack > session.sealed || envelope.base > session.opened) {
      this.#events.wentBack(session)
      this.#renew(session)
      return
    }
    const progressed = this.#acknowledge(session, envelope.ack)
    if (fresh) this.row.last_seen_at = Math.floor(this.#parts.core.clock.now())
    if (fresh || progressed) {
      this.save()
      sender.heard(envelope.flags, progressed)
    }
    receiver.take(envelope.packets, fresh)
    if (fresh && envelope.flags & BEHIND) this.#events.wasReplaced(session)
    if (fresh && !this.usableSessionId) this.#events.needsSession(this, true)
  }

  /** A sealed frame cannot be taken out of its session, so giving it up ends the session. */
  giveUp(number: number): void {
    if (this.session && number > this.session.base && number <= this.session.sealed) this.session.spend()
  }

  save(): void {
    const { row } = this
    const skipped_frames = JSON.stringify(row.skipped_frames)
    const skipped_hellos = JSON.stringify(row.skipped_hellos)
    this.#parts.core.store.insert('channel_links', { ...row, skipped_frames, skipped_hellos }, 'replace')
  }

  close(): void {
    if (!this.#current) return
    const { session, sender, receiver, unsubscribe } = this.#current
    this.#current = undefined
    unsubscribe()
    sender.close()
    receiver.close()
    session.remove()
  }

  #isPeerBehind(): boolean {
    return this.row.stamp > 0 && this.row.stamp + RESERVED_AT_ONCE < this.#formerStamp
  }

  #acknowledge(session: Session, ack: number): boolean {
    if (!session.unacked.some(({ last }) => last === ack)) return false
    session.acknowledge(ack)
    const after = this.row.acked
    this.row.acked = ack
    this.#parts.outbox.acknowledge(this.peer, after, ack, this.#events.ackedByOthers(this))
    return true
  }

  #renew(session: Session): void {
    session.spend()
    this.#events.needsSession(this, true)
  }
}

export function readEnvelope({ core }: Parts, session: Session, payload: Uint8Array): Envelope | undefined {
  if (core.background.signal.aborted) return undefined
  const envelope = readOrDrop(core, () => decodeEnvelope(session.incoming.unwrap(payload)))
  if (envelope) core.counters.add('messages_received')
  return envelope
}
