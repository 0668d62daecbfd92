import { messageOf } from '../../base/values/errors.ts'
import type { Parcel } from './parcels.ts'
import { type Parts, readOrDrop } from './parts.ts'
import type { Session } from './session.ts'
import { isUnseen, type Skipped, skippedAfter } from './skipped.ts'
import { decodeFrames, type Frame, GAP, type Packet, STUCK } from './wire.ts'

interface ReceiverEvents {
  opened(): void
  /** The peer should hear where we stand. */
  report(withinMs: number): void
  broken(): void
}

type Received = { received: number; skipped_frames: Skipped }
type Download = { status: 'running' | 'failed' } | { status: 'done'; bytes: Uint8Array }

/** The receiving half of a session. It opens packets strictly in order, so it never keeps a skipped key. */
export class Receiver {
  readonly #parts: Parts
  readonly #session: Session
  readonly #link: Received
  readonly #events: ReceiverEvents
  /** Of the parcel in the next packet. */
  #download: Download | undefined
  /** Opened since the last commit. */
  #framesInStep = 0
  #closed = false

  constructor(parts: Parts, session: Session, link: Received, events: ReceiverEvents) {
    this.#parts = parts
    this.#session = session
    this.#link = link
    this.#events = events
  }

  get flags(): number {
    if (this.#download?.status === 'failed') return STUCK
    return this.#hasGap() ? GAP : 0
  }

  /** Only a `fresh` message is answered, so that replaying old ones uses up none of the rate budget. */
  take(packets: Packet[], fresh: boolean): void {
    const { inbound, pace } = this.#parts
    const session = this.#session
    for (const packet of packets) {
      if (packet.after >= session.opened) inbound.keep(session, packet, this.#isFavoured())
      else if (packet.last > session.opened) this.#events.broken()
      else if (fresh) this.#events.report(pace().ackMs / 10)
    }
    if (packets.length === 0) return
    if (fresh && this.#hasGap()) this.#events.report(pace().ackMs / 10)
    if (fresh && this.#download?.status === 'failed') this.#download = undefined
    this.#run()
  }

  close(): void {
    this.#closed = true
    this.#parts.inbound.release(this.#session)
  }

  #isFavoured(): boolean {
    return this.#parts.isFavoured(this.#session.peer.address)
  }

  #isNew(number: number): boolean {
    return isUnseen(number, this.#link.received, this.#link.skipped_frames)
  }

  #hasGap(): boolean {
    return this.#session.arrived.size > 0 && !this.#session.arrived.has(this.#session.opened)
  }

  #run(): void {
    this.#parts.mlsQueue.add(this, this.#isFavoured(), () => this.#openPacket())
  }

  /** Returns how many frames the packet held. */
  async #openPacket(): Promise<number> {
    const { mls, core, pace } = this.#parts
    const session = this.#session
    const packet = session.arrived.get(session.opened)
    if (!packet || this.#closed || (this.#download && this.#download.status !== 'done')) return 0
    // One more packet could make this step twice as long.
    if (this.#framesInStep > pace().stepFrames / 2) return 0
    const opened = await mls.open(session.state, packet.sealed).catch(() => undefined)
    if (this.#closed || core.background.signal.aborted) return 0
    if (!opened) {
      core.counters.add('messages_dropped')
      session.arrived.clear()
      this.#events.broken()
      return 0
    }
    const frames = readOrDrop(core, () => decodeFrames(opened.text)) ?? []
    const [number = 0, , , parcel] = frames[0] ?? []
    if (parcel && this.#isNew(number) && !this.#download) {
      // The ratchet stays where it was, and the packet is opened again once the parcel is here.
      void this.#fetch(parcel)
      return 0
    }
    session.markOpened(opened.state, packet)
    for (const frame of frames) this.#deliver(frame)
    this.#download = undefined
    if (!this.#closed) this.#events.opened()
    if (this.#framesInStep === 0) void core.background.run('channel', () => this.#endStep())
    this.#framesInStep += frames.length
    this.#runIfNextIsHere()
    return frames.length
  }

  async #endStep(): Promise<void> {
    await this.#parts.core.store.durable()
    this.#framesInStep = 0
    this.#runIfNextIsHere()
  }

  #runIfNextIsHere(): void {
    if (this.#session.arrived.has(this.#session.opened)) this.#run()
  }

  #deliver([number, kind, inline]: Frame): void {
    const { core, inbound } = this.#parts
    if (this.#closed || !this.#isNew(number)) return
    const link = this.#link
    link.skipped_frames = skippedAfter(number, link.received, link.skipped_frames)
    link.received = Math.max(link.received, number)
    core.counters.add('frames_received')
    const download = this.#download
    const body = download?.status === 'done' ? readOrDrop(core, () => JSON.parse(textOf(download.bytes))) : inline
    if (body !== undefined) inbound.handlers.deliver({ from: this.#session.peer }, kind, body)
  }

  async #fetch(parcel: Parcel): Promise<void> {
    this.#download = { status: 'running' }
    try {
      this.#download = { status: 'done', bytes: await this.#parts.inbound.fetch(parcel, this.#isFavoured()) }
      this.#run()
    } catch (error) {
      this.#download = { status: 'failed' }
      this.#parts.core.log.warn({ error: messageOf(error) }, 'a large message could not be fetched')
      this.#events.report(0)
    }
  }
}

function textOf({ buffer, byteOffset, length }: Uint8Array): string {
  return Buffer.from(buffer, byteOffset, length).toString()
}
