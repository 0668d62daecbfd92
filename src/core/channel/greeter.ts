import { randomBytes } from 'node:crypto'
import { backoffMs } from '../../base/async/backoff.ts'
import type { Cancel } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import type { Timer } from '../../base/async/timer.ts'
import type { Address } from '../../base/values/address.ts'
import { beaconTopic, readBeacon } from './beacon.ts'
import type { Device } from './channel.ts'
import { type Hellos, inboxTopic } from './hello.ts'
import type { Link } from './link.ts'
import { type Links, MAX_DEVICES } from './links.ts'
import { type JoinKeys, leavesOf } from './mls/mls.ts'
import { type Parts, readOrDrop } from './parts.ts'
import type { Priority } from './rate-budget.ts'
import { Session } from './session.ts'
import { LANE_BYTES, Lane, readUint64 } from './wire.ts'

/** How many times a hello is sent even though no frame waits for the session. */
const LEAST_ATTEMPTS = 3

/** Its secrets stay in memory: after a restart a new hello is as good. */
type Greeting = {
  replyLane: Buffer
  joinKeys?: JoinKeys
  attempts: number
  sentAtMs: number
  retry: Timer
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
    const { core, intake, pace, mlsQueue, isFavoured } = this.#parts
    const current = this.#greetings.get(address)
    if (current) {
      const quietMs = core.clock.elapsedMs() - current.sentAtMs
      if (current.retry.isSet) current.retry.setWithin((heard ? pace().retry.firstMs : pace().absentMs) - quietMs)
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
      retry: core.background.timer('hello', () => this.#repeat(address, greeting)),
      subscriptions: [
        intake.subscribe(lane.topic, (payload) => {
          const welcome = readOrDrop(core, () => lane.unwrap(payload))
          // Several devices may answer, and the first may be a revoked one.
          const slot = `${lane.topic}/${welcomes++ % MAX_DEVICES}`
          if (welcome) mlsQueue.add(slot, isFavoured(address), () => this.#join(address, greeting, welcome))
        }),
        intake.subscribe(beaconTopic(address), (payload) => {
          const madeMs = readOrDrop(core, () => readBeacon(address, payload)) ?? 0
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
    return (
      this.#links.of(address).some((link) => this.needsHello(link)) ||
      this.#parts.outbox.hasFramesForUnmetDevice(address)
    )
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
    const lacksSession = this.#links.of(address).some((link) => !link.usableSessionId)
    if (this.isWanted(address) || (lacksSession && greeting.attempts < LEAST_ATTEMPTS)) this.#send(address, greeting)
    else this.#end(address)
  }

  #send(address: Address, greeting: Greeting): void {
    const { core, mls, mlsQueue, rateBudget, numbers, pace, isFavoured } = this.#parts
    const favoured = isFavoured(address)
    const early = greeting.attempts < LEAST_ATTEMPTS && !this.#links.recent(address)[0]?.isSilent
    const priority: Priority = early ? (favoured ? 'favoured' : 'ordinary') : favoured ? 'ordinary' : 'spare'
    mlsQueue.add(greeting, favoured, async () => {
      greeting.joinKeys ??= await mls.newJoinKeys()
      const { keyPackage } = greeting.joinKeys
      rateBudget.request(greeting, priority, () => {
        if (this.#greetings.get(address) !== greeting) return undefined
        greeting.sentAtMs = core.clock.elapsedMs()
        greeting.retry.setWithin(backoffMs(pace().retry, ++greeting.attempts))
        const known = this.#links.of(address).flatMap((link) => link.usableSessionId ?? [])
        const hello = { stamp: numbers.next(), replyLane: greeting.replyLane, known, keyPackage }
        // An address can have a good checksum and still be no key. Its frames expire.
        const payload = readOrDrop(core, () => this.#hellos.seal(address, hello))
        return payload && { topic: inboxTopic(address), payload }
      })
    })
  }

  async #join(address: Address, greeting: Greeting, reply: Buffer): Promise<void> {
    const { core, mls } = this.#parts
    if (this.#greetings.get(address) !== greeting || !greeting.joinKeys || core.background.signal.aborted) return
    const state = await mls.join(reply.subarray(8), greeting.joinKeys).catch(() => undefined)
    const [welcomer, , ...others] = state ? leavesOf(state) : []
    const stamp = readOrDrop(core, () => readUint64(reply, 0))
    if (!state || !stamp || welcomer?.address !== address || others.length > 0 || this.#links.isRevoked(welcomer)) {
      core.counters.add('messages_dropped')
      return
    }
    const session = await Session.create({ store: core.store, mls, nowMs: core.clock.now() }, welcomer, state)
    const link = this.#links.meet(welcomer, stamp)
    link.use(session)
    link.ping(0)
    this.joined.emit(welcomer)
    this.settle(address)
  }
}
