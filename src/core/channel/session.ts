import * as z from 'zod'
import { bytesColumn, flagColumn, jsonColumn, storedAddress } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import type { Device } from './channel.ts'
import { SESSION_ID_BYTES } from './hello.ts'
import { decodeState, encodeState, type Mls, type MlsState } from './mls/mls.ts'
import { LANE_BYTES, Lane, type Packet } from './wire.ts'

/** What the welcomer keeps until the greeter first uses the session, to answer the same hello in the same way. */
const offerSchema = z.object({ helloStamp: z.number(), replyLane: z.string(), welcome: z.string() })
export type Offer = z.infer<typeof offerSchema>

const sessionRow = z.object({
  id: z.string(),
  address: storedAddress,
  device: z.string(),
  made_at: z.number(),
  /** The outgoing lane, then the incoming one. */
  lanes: bytesColumn,
  offer: jsonColumn(offerSchema).nullable(),
  sealed: z.number(),
  opened: z.number(),
  spent: flagColumn,
})
const rangeRow = z.object({ after: z.number(), last: z.number() })
const packetRow = rangeRow.extend({ sealed: bytesColumn })

/** An MLS group of two devices, and the numbered packets that each has sent in it. */
export class Session {
  readonly id: string
  readonly peer: Device
  readonly madeMs: number
  readonly outgoing: Lane
  readonly incoming: Lane
  offer: Offer | undefined
  /** The last frame sealed here, and the last one opened. */
  sealed: number
  opened: number
  /** Nothing more may be sealed in it. It still receives until another takes its place. */
  spent: boolean
  /** Oldest first. Their bytes stay on the disk. */
  unacked: z.infer<typeof rangeRow>[]
  /** Packets that have arrived and are not opened yet, by their `after`. */
  readonly arrived = new Map<number, Packet>()
  readonly #store: Store
  #state: MlsState | undefined

  static async create(
    { store, mls, nowMs }: { store: Store; mls: Mls; nowMs: number },
    peer: Device,
    state: MlsState,
    offer?: Offer,
  ): Promise<Session> {
    const secret = await mls.export(state, 'logos-agent/1/pair', 2 * LANE_BYTES + SESSION_ID_BYTES)
    const fromWelcomer = secret.subarray(0, LANE_BYTES)
    const fromGreeter = secret.subarray(LANE_BYTES, 2 * LANE_BYTES)
    const row = {
      id: secret.toString('hex', 2 * LANE_BYTES),
      address: peer.address,
      device: peer.device,
      made_at: Math.floor(nowMs),
      lanes: Buffer.concat(offer ? [fromWelcomer, fromGreeter] : [fromGreeter, fromWelcomer]),
      offer: offer ? JSON.stringify(offer) : null,
      sealed: 0,
      opened: 0,
      spent: 0,
      state: encodeState(state),
    }
    store.insert('channel_sessions', row)
    return new Session(store, sessionRow.parse(row))
  }

  static all(store: Store): Session[] {
    const columns = 'id, address, device, made_at, lanes, offer, sealed, opened, spent'
    return store
      .rows(sessionRow, `SELECT ${columns} FROM channel_sessions ORDER BY rowid`)
      .map((row) => new Session(store, row))
  }

  static forgetAll(store: Store): void {
    store.run('DELETE FROM channel_sessions')
    store.run('DELETE FROM channel_packets')
  }

  private constructor(store: Store, row: z.infer<typeof sessionRow>) {
    this.#store = store
    this.id = row.id
    this.peer = { address: row.address, device: row.device }
    this.madeMs = row.made_at
    this.outgoing = new Lane(row.lanes.subarray(0, LANE_BYTES))
    this.incoming = new Lane(row.lanes.subarray(LANE_BYTES))
    this.offer = row.offer ?? undefined
    this.sealed = row.sealed
    this.opened = row.opened
    this.spent = row.spent
    this.unacked = store.rows(
      rangeRow,
      'SELECT after, last FROM channel_packets WHERE session = ? ORDER BY last',
      row.id,
    )
  }

  get state(): MlsState {
    const sql = 'SELECT state FROM channel_sessions WHERE id = ?'
    this.#state ??= decodeState(this.#store.value(bytesColumn, sql, this.id) ?? new Uint8Array())
    return this.#state
  }

  /** The highest acknowledgement that the peer has given. */
  get base(): number {
    return this.spent ? 0 : (this.unacked[0]?.after ?? this.sealed)
  }

  addPacket(state: MlsState, last: number, sealed: Uint8Array): void {
    this.#store.insert('channel_packets', { session: this.id, last, after: this.sealed, sealed })
    this.unacked.push({ after: this.sealed, last })
    this.sealed = last
    this.#advance(state)
  }

  /** The unacknowledged packets above `after` that fit in `maxBytes`, and at least one. */
  packets(after: number, maxBytes: number): Packet[] {
    const packets: Packet[] = []
    let bytes = 0
    for (const { last } of this.unacked) {
      if (last <= after) continue
      const sql = 'SELECT after, last, sealed FROM channel_packets WHERE session = ? AND last = ?'
      const packet = this.#store.row(packetRow, sql, this.id, last)
      bytes += packet?.sealed.length ?? 0
      if (!packet || (bytes > maxBytes && packets.length > 0)) break
      packets.push(packet)
    }
    return packets
  }

  acknowledge(last: number): void {
    this.#store.run('DELETE FROM channel_packets WHERE session = ? AND last <= ?', this.id, last)
    this.unacked = this.unacked.filter((packet) => packet.last > last)
  }

  markOpened(state: MlsState, packet: Packet): void {
    this.arrived.delete(packet.after)
    this.opened = packet.last
    this.#advance(state)
  }

  setOffer(offer: Offer | undefined): void {
    this.offer = offer
    this.#store.run('UPDATE channel_sessions SET offer = ? WHERE id = ?', offer ? JSON.stringify(offer) : null, this.id)
  }

  spend(): void {
    if (this.spent) return
    this.spent = true
    this.acknowledge(this.sealed)
    this.#store.run('UPDATE channel_sessions SET spent = 1 WHERE id = ?', this.id)
  }

  remove(): void {
    this.spend()
    this.#store.run('DELETE FROM channel_sessions WHERE id = ?', this.id)
  }

  #advance(state: MlsState): void {
    this.#state = state
    const sql = 'UPDATE channel_sessions SET sealed = ?, opened = ?, state = ? WHERE id = ?'
    this.#store.run(sql, this.sealed, this.opened, encodeState(state), this.id)
  }
}
