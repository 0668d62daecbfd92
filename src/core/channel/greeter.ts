import { randomBytes } from 'node:crypto'
import type { Cancel } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import type { Address } from '../../base/values/address.ts'
import type { Priority } from './airtime.ts'
import { beaconTopic, readBeacon } from './beacon.ts'
import type { Device } from './channel.ts'
import { type Hellos, inboxTopic } from './hello.ts'
import type { Link } from './link.ts'
import { type Links, MAX_DEVICES } from './links.ts'
import { leavesOf, type Ticket } from './mls/mls.ts'
import { Alarm, retryDelayMs } from './pace.ts'
import { type Parts, unlessJunk } from './parts.ts'
import { Session } from './session.ts'
import { LANE_BYTES, Lane, readUint64 } from './wire.ts'

/** A hello that nothing waits on is still repeated this often. */
const ATTEMPTS_UNASKED = 3

/** Its secrets stay in memory: after a restart a new hello is as good. */
type Greeting = {
  replyLane: Buffer
  ticket?: Ticket
  attempts: number
  sentAtMs: number
  retry: Alarm
  subscriptions: Cancel[]
}

/** The side of a handshake that asks: it sends hellos to an address until one of its devices sends a welcome. */
export class Greeter {
  readonly joined = new Emitter<Device>()
  readonly #parts: Parts
  readonly #links: Links
  readonly #hellos: Hellos
  readonly #greetings = new Map<Address, Greeting>()

  constructor(parts: Parts, links: Links, hellos: Hellos) {
    this.#parts = parts
    this.#links = links
    this.#hellos = hellos
  }

  /** Greets now, or brings the next hello forward: a little, or a lot if the address was just `heard`. */
  greet(address: Address, heard = false): void {
    const { core, messaging, pace, pump, isFavoured } = this.#parts
    const under = this.#greetings.get(address)
    if (under) {
      const quietMs = core.clock.elapsedMs() - under.sentAtMs
      if (under.retry.isSet) under.retry.within((heard ? pace().retryMs : pace().absentMs) - quietMs)
      return
    }
    const replyLane = randomBytes(LANE_BYTES)
    const lane = new Lane(replyLane)
    let welcomes = 0
    let beaconMs = 0
    const greeting: Greeting = {
      replyLane,
      attempts: 0,
      sentAtMs: 0,
      retry: new Alarm(core, () => this.#repeat(address, greeting)),
      subscriptions: [
        messaging.subscribe(lane.topic, (payload) => {
          const welcome = unlessJunk(core, () => lane.unwrap(payload))
          // Several devices may answer, and the first may be a revoked one.
          const slot = `${lane.topic}/${welcomes++ % MAX_DEVICES}`
          if (welcome) pump.add(slot, isFavoured(address), () => this.#join(address, greeting, welcome))
        }),
        messaging.subscribe(beaconTopic(address), (payload) => {
          const madeMs = unlessJunk(core, () => readBeacon(address, payload)) ?? 0
          if (madeMs <= beaconMs) return
          beaconMs = madeMs
          this.nudge(address)
        }),
      ],
    }
    this.#greetings.set(address, greeting)
    this.#send(address, greeting)
  }

  nudge(address: Address): void {
    if (this.#greetings.has(address)) this.greet(address, true)
  }

  /** Ends the greeting, and starts another if some other device of the address is still wanted. */
  settle(address: Address): void {
    this.#end(address)
    if (this.isWanted(address)) this.greet(address)
  }

  isWanted(address: Address): boolean {
    return this.#links.of(address).some((link) => this.needsHello(link)) || this.#parts.outbox.hasStrays(address)
  }

  /** A device that has been away for longer than another is greeted only once it shows itself. */
  needsHello(link: Link): boolean {
    const isLatest = this.#links.recent(link.peer.address)[0] === link
    return (isLatest && link.isSilent) || ((isLatest || link.wasHeard) && link.isBlocked)
  }

  #end(address: Address): void {
    const greeting = this.#greetings.get(address)
    this.#greetings.delete(address)
    greeting?.retry.clear()
    for (const unsubscribe of greeting?.subscriptions ?? []) unsubscribe()
  }

  #repeat(address: Address, greeting: Greeting): void {
    this.#parts.outbox.expireIfDue()
    const lacksSession = this.#links.of(address).some((link) => !link.soundSession)
    if (this.isWanted(address) || (lacksSession && greeting.attempts < ATTEMPTS_UNASKED)) this.#send(address, greeting)
    else this.#end(address)
  }

  #send(address: Address, greeting: Greeting): void {
    const { core, mls, pump, airtime, numbers, pace, isFavoured } = this.#parts
    const favoured = isFavoured(address)
    const early = greeting.attempts < ATTEMPTS_UNASKED && !this.#links.recent(address)[0]?.isSilent
    const priority: Priority = early ? (favoured ? 'favoured' : 'ordinary') : favoured ? 'ordinary' : 'spare'
    pump.add(greeting, favoured, async () => {
      greeting.ticket ??= await mls.ticket()
      const { keyPackage } = greeting.ticket
      airtime.request(greeting, priority, () => {
        if (this.#greetings.get(address) !== greeting) return undefined
        greeting.sentAtMs = core.clock.elapsedMs()
        greeting.retry.within(retryDelayMs(pace(), greeting.attempts++))
        const known = this.#links.of(address).flatMap((link) => link.soundSession ?? [])
        const hello = { stamp: numbers.next(), replyLane: greeting.replyLane, known, keyPackage }
        // An address can have a good checksum and still be no key. Its frames expire.
        const payload = unlessJunk(core, () => this.#hellos.seal(address, hello))
        return payload && { topic: inboxTopic(address), payload }
      })
    })
  }

  async #join(address: Address, greeting: Greeting, reply: Buffer): Promise<void> {
    const { core, mls } = this.#parts
    if (this.#greetings.get(address) !== greeting || !greeting.ticket || core.background.signal.aborted) return
    const state = await mls.join(reply.subarray(8), greeting.ticket).catch(() => undefined)
    const [host, , ...others] = state ? leavesOf(state) : []
    const stamp = unlessJunk(core, () => readUint64(reply, 0))
    if (!state || !stamp || host?.address !== address || others.length > 0 || this.#links.isRevoked(host)) {
      core.counters.add('messages_dropped')
      return
    }
    const session = await Session.create({ store: core.store, mls, nowMs: core.clock.now() }, host, state)
    const link = this.#links.meet(host, stamp)
    link.use(session)
    link.ping(0)
    this.joined.emit(host)
    this.settle(address)
  }
}
