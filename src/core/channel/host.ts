import { type Cancel, HOUR_MS, SECOND_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import type { Device } from './channel.ts'
import { type Hellos, inboxTopic, MAX_HELLO_BYTES } from './hello.ts'
import { readEnvelope } from './link.ts'
import type { Links } from './links.ts'
import { Alarm } from './pace.ts'
import { keyOf, type Parts, unlessJunk } from './parts.ts'
import { type Offer, Session } from './session.ts'
import { type Envelope, Lane, uint64 } from './wire.ts'

export const MAX_OFFERS = 512
const MAX_WAITING_HELLOS = 256
const STRANGER_HELLOS_A_SECOND = 100
/** Answering a hello is about as much work as this many frames. */
const HELLO_COST = 256
const OFFER_LIFE_MS = HOUR_MS

/**
 * The side of a handshake that answers. A welcome is only an offer: it replaces no session and makes no link until
 * the greeter uses it, which a replayed hello never leads to.
 */
export class Host {
  readonly confirmed = new Emitter<Device>()
  readonly #parts: Parts
  readonly #links: Links
  readonly #hellos: Hellos
  /** Oldest first. */
  readonly #offers = new Map<string, { session: Session; unsubscribe: Cancel }>()
  /** In base64, so that copies of one hello take one place. */
  readonly #waiting = { owner: new Set<string>(), strangers: new Set<string>() }
  readonly #nextSecond: Alarm
  #answeredThisSecond = 0

  constructor(parts: Parts, links: Links, hellos: Hellos) {
    this.#parts = parts
    this.#links = links
    this.#hellos = hellos
    this.#nextSecond = new Alarm(parts.core, () => {
      this.#answeredThisSecond = 0
      this.#answerNext(this.#waiting.strangers)
    })
    parts.messaging.subscribe(inboxTopic(parts.self.address), (payload) => this.#queue(payload))
  }

  keep(session: Session): void {
    const { core, messaging, isFavoured } = this.#parts
    this.withdraw(session.peer)
    if (this.#offers.size >= MAX_OFFERS) {
      const oldest = [...this.#offers.values()].find((offer) => !isFavoured(offer.session.peer.address))
      if (oldest) this.withdraw(oldest.session.peer)
    }
    const unsubscribe = messaging.subscribe(session.incoming.topic, (payload) => {
      const envelope = session.offer && readEnvelope(this.#parts, session, payload)
      if (envelope) void core.background.run('channel', () => this.#confirm(session, envelope, unsubscribe))
    })
    this.#offers.set(keyOf(session.peer), { session, unsubscribe })
  }

  withdraw(peer: Device): void {
    const offer = this.#offers.get(keyOf(peer))
    this.#offers.delete(keyOf(peer))
    offer?.unsubscribe()
    offer?.session.remove()
  }

  withdrawOld(): void {
    for (const { session } of this.#offers.values()) {
      if (this.#parts.core.clock.now() - session.madeMs > OFFER_LIFE_MS) this.withdraw(session.peer)
    }
  }

  #queue(payload: Uint8Array): void {
    const { core } = this.#parts
    const owner = core.config.owner.get()
    const fromOwner = owner !== null && unlessJunk(core, () => this.#hellos.isFrom(owner, payload))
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
    if (queue.size === 0 || (!fromOwner && this.#answeredThisSecond >= STRANGER_HELLOS_A_SECOND)) return
    this.#parts.pump.add(queue, fromOwner, async () => {
      const [payload] = queue
      if (payload === undefined || this.#parts.core.background.signal.aborted) return 0
      queue.delete(payload)
      if (!fromOwner) {
        this.#answeredThisSecond++
        this.#nextSecond.within(SECOND_MS)
      }
      this.#answerNext(queue)
      await this.#answer(Buffer.from(payload, 'base64'))
      return HELLO_COST
    })
  }

  async #answer(payload: Uint8Array): Promise<void> {
    const { core, mls, self } = this.#parts
    const hello = unlessJunk(core, () => this.#hellos.open(payload))
    if (!hello || keyOf(hello.from) === keyOf(self) || this.#links.isRevoked(hello.from)) return
    const { from, stamp: helloStamp, known } = hello
    const link = this.#links.find(from)
    const offered = this.#offers.get(keyOf(from))?.session
    if (helloStamp <= Math.max(link?.row.hello_stamp ?? 0, offered?.offer?.helloStamp ?? 0)) return
    if ([link?.soundSession, offered?.id].some((id) => id && known.includes(id))) return
    const replyLane = hello.replyLane.toString('base64')
    if (offered?.offer?.replyLane === replyLane) {
      offered.setOffer({ ...offered.offer, helloStamp })
      this.#welcome(offered)
      return
    }
    const added = await mls.commit(await mls.found(), { add: [hello.keyPackage] }).catch(() => undefined)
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
    const { airtime, numbers, isFavoured } = this.#parts
    const { peer } = session
    const priority = isFavoured(peer.address) ? 'favoured' : this.#links.find(peer) ? 'ordinary' : 'stranger'
    airtime.request(keyOf(peer), priority, () => {
      if (!session.offer || session.spent) return undefined
      const lane = new Lane(Buffer.from(session.offer.replyLane, 'base64'))
      const welcome = Buffer.from(session.offer.welcome, 'base64')
      return { topic: lane.topic, payload: lane.wrap(Buffer.concat([uint64(numbers.next()), welcome])) }
    })
  }

  #confirm(session: Session, envelope: Envelope, unsubscribe: Cancel): void {
    this.#offers.delete(keyOf(session.peer))
    const link = this.#links.meet(session.peer, session.offer?.helloStamp ?? 0)
    session.setOffer(undefined)
    link.use(session)
    unsubscribe()
    link.receive(envelope)
    link.flush()
    this.confirmed.emit(session.peer)
  }
}
