import { ConcurrencyLimit } from '../../base/async/concurrency.ts'
import type { Core } from '../gate/core.ts'
import type { Device } from './channel.ts'
import { Handlers } from './handlers.ts'
import type { Parcel, Parcels } from './parcels.ts'
import type { Session } from './session.ts'
import type { Packet } from './wire.ts'

const MAX_PACKETS_IN_SESSION = 128
const MAX_STRANGER_BYTES = 32 * 1024 * 1024
const MAX_STRANGER_FETCHES = 2

/** What all senders share on the way in: the handlers, memory for unopened packets, and parcel downloads. */
export class Inbound {
  readonly handlers: Handlers<{ from: Device }>
  readonly #core: Core
  readonly #parcels: Parcels
  readonly #holding = new Set<Session>()
  readonly #strangerFetches = new ConcurrencyLimit(MAX_STRANGER_FETCHES)
  #bytesSinceCheck = 0

  constructor(core: Core, parcels: Parcels) {
    this.#core = core
    this.#parcels = parcels
    this.handlers = new Handlers(core)
  }

  /** A packet that finds no room is not lost: its sender repeats it. */
  keep(session: Session, packet: Packet, favoured: boolean): void {
    if (!favoured) this.#limitStrangerMemory(session, packet.sealed.length)
    const isNext = packet.after === session.opened
    if (isNext || session.arrived.size < MAX_PACKETS_IN_SESSION) session.arrived.set(packet.after, packet)
  }

  release(session: Session): void {
    this.#holding.delete(session)
  }

  fetch(parcel: Parcel, favoured: boolean): Promise<Uint8Array> {
    const get = (): Promise<Uint8Array> => this.#parcels.get(parcel, this.#core.background.signal)
    return favoured ? get() : this.#strangerFetches.run(get)
  }

  /** Once strangers' unopened packets take too much memory, all of them are dropped. */
  #limitStrangerMemory(session: Session, bytes: number): void {
    this.#bytesSinceCheck += bytes
    if (this.#bytesSinceCheck > MAX_STRANGER_BYTES / 8) {
      this.#bytesSinceCheck = 0
      const held = [...this.#holding].flatMap(({ arrived }) => [...arrived.values()])
      if (held.reduce((sum, { sealed }) => sum + sealed.length, 0) > MAX_STRANGER_BYTES) {
        for (const { arrived } of this.#holding) arrived.clear()
      }
    }
    this.#holding.add(session)
  }
}
