import { type Cancel, HOUR_MS, SECOND_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { Throttle } from '../../base/async/throttle.ts'
import type { Timer } from '../../base/async/timer.ts'
import type { Device } from './channel.ts'
import { type Hellos, inboxTopic, MAX_HELLO_BYTES } from './hello.ts'
import { readEnvelope } from './link.ts'
import type { Links } from './links.ts'
import { fullDeviceId, type Parts, readOrDrop } from './parts.ts'
import { type Offer, Session } from './session.ts'
import { isUnseen } from './skipped.ts'
import { type Envelope, Lane, uint64 } from './wire.ts'

export const MAX_OFFERS = 512
const MAX_WAITING_HELLOS = 256
/** A hundred a second. */
const STRANGER_HELLO_RATE = { burst: 100, intervalMs: SECOND_MS / 100 }
/** Answering a hello is about as much work as this many frames. */
const HELLO_COST = 256
const OFFER_LIFE_MS = HOUR_MS

/**
 * The side of a handshake that answers. A welcome is only an offer: it replaces no session and makes no link until
 * the greeter uses it, which a replayed hello never leads to.
 */
export class Welcomer {
  readonly confirmed = new Emitter<Device>()
  readonly #parts: Parts
  readonly #links: Links
  readonly #hellos: Hellos
  /** Oldest first. */
  readonly #offers = new Map<string, { session: Session; unsubscribe: Cancel }>()
  /** In base64, so that copies of one hello take one place. */
  readonly #waiting = { owner: new Set<string>(), strangers: new Set<string>() }
  readonly #strangerRate: Throttle
  /** Set while strangers wait for a whole new burst, whose answers can then share commits. */
  readonly #strangerPause: Timer

  constructor(parts: Parts, links: Links, hellos: Hellos) {
    this.#parts = parts
    this.#links = links
    this.#hellos = hellos
    const { clock, background } = parts.core
    this.#strangerRate = new Throttle(clock, STRANGER_HELLO_RATE)
    this.#strangerPause = background.timer('hellos', () => this.#answerNext(this.#waiting.strangers))
    parts.intake.subscribe(inboxTopic(parts.self.address), (payload) => this.#queue(payload))
  }

  keep(session: Session): void {
    const { core, intake, isFavoured } = this.#parts
    this.withdraw(session.peer)
    if (this.#offers.size >= MAX_OFFERS) {
      const oldest = [...this.#offers.values()].find((offer) => !isFavoured(offer.session.peer.address))
      if (oldest) this.withdraw(oldest.session.peer)
    }
    const unsubscribe = intake.subscribe(session.incoming.topic, (payload) => {
      const envelope = session.offer && readEnvelope(this.#parts, session, payload)
      if (envelope) void core.background.run('channel', () => this.#confirm(session, envelope, unsubscribe))
    })
    this.#offers.set(fullDeviceId(session.peer), { session, unsubscribe })
  }

  withdraw(peer: Device): void {
    const offer = this.#offers.get(fullDeviceId(peer))
    this.#offers.delete(fullDeviceId(peer))
    offer?.unsubscribe()
    offer?.session.remove()
  }

  withdrawAll(): void {
    for (const { session } of this.#offers.values()) this.withdraw(session.peer)
  }

  withdrawExpired(): void {
    for (const { session } of this.#offers.values()) {
      if (this.#parts.core.clock.now() - session.madeMs > OFFER_LIFE_MS) this.withdraw(session.peer)
    }
  }

  #queue(payload: Uint8Array): void {
    const { core } = this.#parts
    const owner = core.config.owner.get()
    const fromOwner = owner !== null && readOrDrop(core, () => this.#hellos.isFrom(owner, payload))
    const queue = fromOwner ? this.#waiting.owner : this.#waiting.strangers
    if (payload.length > MAX_HELLO_BYTES || queue.size >= MAX_WAITING_HELLOS) {
      core.counters.add('messages_dropped')
      return
    }
    queue.add(Buffer.from(payload).toString('base64'))
    this.#answerNext(queue)
  }

  #answerNext(queue: Set<string>): void {
    const fromOwner = queue === this.#waiting.owner
    if (queue.size === 0) return
    if (!fromOwner && this.#strangerRate.waitMs() > 0) this.#strangerPause.setWithin(SECOND_MS)
    if (!fromOwner && this.#strangerPause.isSet) return
    this.#parts.mlsQueue.add(queue, fromOwner, async () => {
      const [payload] = queue
      if (payload === undefined || this.#parts.core.background.signal.aborted) return 0
      queue.delete(payload)
      if (!fromOwner) this.#strangerRate.reserve()
      this.#answerNext(queue)
      await this.#answer(Buffer.from(payload, 'base64'))
      return HELLO_COST
    })
  }

  async #answer(payload: Uint8Array): Promise<void> {
    const { core, mls, self } = this.#parts
    const hello = readOrDrop(core, () => this.#hellos.open(payload))
    if (!hello || fullDeviceId(hello.from) === fullDeviceId(self) || this.#links.isRevoked(hello.from)) return
    const { from, stamp: helloStamp, known } = hello
    const link = this.#links.find(from)
    const offered = this.#offers.get(fullDeviceId(from))?.session
    if (link && !isUnseen(helloStamp, link.row.hello_stamp, link.row.skipped_hellos)) return
    if (helloStamp <= (offered?.offer?.helloStamp ?? 0)) return
    if ([link?.usableSessionId, offered?.id].some((id) => id && known.includes(id))) return
    const replyLane = hello.replyLane.toString('base64')
    if (offered?.offer?.replyLane === replyLane) {
      offered.setOffer({ ...offered.offer, helloStamp })
      this.#welcome(offered)
      return
    }
    const added = await mls.commit(await mls.newGroup(), { add: [hello.keyPackage] }).catch(() => undefined)
    if (!added) {
      core.counters.add('messages_dropped')
      return
    }
    const offer: Offer = { helloStamp, replyLane, welcome: Buffer.from(added.welcome).toString('base64') }
    const session = await Session.create({ store: core.store, mls, nowMs: core.clock.now() }, from, added.state, offer)
    this.keep(session)
    this.#welcome(session)
  }

  #welcome(session: Session): void {
    const { rateBudget, numbers, isFavoured } = this.#parts
    const { peer } = session
    const priority = isFavoured(peer.address) ? 'favoured' : this.#links.find(peer) ? 'ordinary' : 'stranger'
    rateBudget.request(fullDeviceId(peer), priority, () => {
      if (!session.offer || session.spent) return undefined
      const lane = new Lane(Buffer.from(session.offer.replyLane, 'base64'))
      const welcome = Buffer.from(session.offer.welcome, 'base64')
      return { topic: lane.topic, payload: lane.wrap(Buffer.concat([uint64(numbers.next()), welcome])) }
    })
  }

  #confirm(session: Session, envelope: Envelope, unsubscribe: Cancel): void {
    this.#offers.delete(fullDeviceId(session.peer))
    const link = this.#links.meet(session.peer, session.offer?.helloStamp ?? 0)
    session.setOffer(undefined)
    link.use(session)
    unsubscribe()
    link.receive(envelope)
    link.flush()
    this.confirmed.emit(session.peer)
  }
}
