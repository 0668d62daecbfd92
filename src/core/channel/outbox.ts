import * as z from 'zod'
import { DAY_MS, MINUTE_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import type { Timer } from '../../base/async/timer.ts'
import { bytesColumn, flagColumn, jsonColumn, storedAddress } from '../../base/store/rows.ts'
import type { SqlValue } from '../../base/store/store.ts'
import type { Address } from '../../base/values/address.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Core } from '../gate/core.ts'
import type { Channel, Device } from './channel.ts'
import { decodeExpiry, type Expiry, encodeExpiry } from './expiry.ts'
import { type Parcel, type Parcels, parcelSchema } from './parcels.ts'
import type { SequenceNumbers } from './sequence-numbers.ts'
import { encodeFrames, MAX_BODY_BYTES, MAX_INLINE_BYTES, MAX_SHARED_BYTES } from './wire.ts'

const KEEP_MS = 7 * DAY_MS
/** How long a frame lives on once its parcel cannot be stored or fetched. Later frames wait behind it. */
const STUCK_MS = 10 * MINUTE_MS
const PARCEL_RETRY_MS = 5000
/** Erasing a large body takes as long as writing it did, so its packet leaves first. */
const ERASE_AFTER_MS = 5
const MAX_STRANGER_BYTES = 1024 ** 3
/** What a row is taken to cost on the disk beside its body. */
const ROW_BYTES = 256

/** A frame with no `device` is for every device of the address. It is `settled` once the first has acknowledged it. */
const queuedRow = z.object({
  number: z.number(),
  address: storedAddress,
  device: z.string().nullable(),
  kind: z.string(),
  settled: flagColumn,
  parcel: jsonColumn(parcelSchema).nullable(),
})
type QueuedFrame = z.infer<typeof queuedRow>
const sizeRow = z.object({ number: z.number(), kind: z.string(), size: z.number() })
const contentRow = z.object({ number: z.number(), kind: z.string(), parcel: z.string().nullable(), body: z.string() })
const backlogRow = z.object({ address: storedAddress, settled: z.number(), bytes: z.number() })
const storedNumber = z.number()

const FOR_DEVICE = 'address = ? AND (device IS NULL OR device = ?) AND number > ?'

/** Frames, from `send` until every device that they are for has acknowledged them, or they are given up. */
export class Outbox {
  readonly settled: Channel['settled'] = new Emitter()
  readonly givenUp = new Emitter<QueuedFrame>()
  /** A frame that held up later ones no longer does. */
  readonly unblocked = new Emitter<Address>()
  readonly #core: Core
  readonly #numbers: SequenceNumbers
  readonly #parcels: Parcels
  readonly #isFavoured: (address: Address) => boolean
  readonly #deadlineTimer: Timer
  readonly #packing = new Set<number>()
  /** Parcels that their rows do not name yet. */
  readonly #justPacked = new Map<number, Parcel>()
  readonly #stuckSinceMs = new Map<number, number>()
  #nextDeadlineMs = 0
  #bytesSinceTrim = 0

  constructor(core: Core, numbers: SequenceNumbers, parcels: Parcels, isFavoured: (address: Address) => boolean) {
    this.#core = core
    this.#numbers = numbers
    this.#parcels = parcels
    this.#isFavoured = isFavoured
    this.#deadlineTimer = core.background.timer('outbox deadline', () => this.#expire())
    // The time for which a frame is kept is part of its expiry already.
    core.retention.keep(0, (nowMs) => {
      const earliest = encodeExpiry({ by: 'retention', atMs: 0 })
      this.#giveUp('expires_at BETWEEN ? AND ?', earliest, encodeExpiry({ by: 'retention', atMs: nowMs }))
    })
  }

  add(address: Address, device: string | null, kind: string, body: string, expiresAtMs?: number): number {
    const { store, clock, background } = this.#core
    const size = Buffer.byteLength(body)
    if (size > MAX_BODY_BYTES) {
      throw new AgentError(
        'limit_exceeded',
        'The message is over the limit of 64 MiB. Store it as a file and share it.',
      )
    }
    const number = this.#numbers.next()
    const expiry: Expiry =
      expiresAtMs === undefined
        ? { by: 'retention', atMs: clock.now() + KEEP_MS }
        : { by: 'deadline', atMs: expiresAtMs }
    const expires_at = encodeExpiry(expiry)
    store.insert('channel_outbox', { number, address, device, kind, expires_at, settled: 0, size, body })
    this.#watch(expires_at)
    this.#bytesSinceTrim += size + ROW_BYTES
    if (this.#bytesSinceTrim > MAX_STRANGER_BYTES / 16) {
      this.#bytesSinceTrim = 0
      background.after('outbox limit', 0, () => this.#trim())
    }
    return number
  }

  /** The next packet's worth of frames for a device. There is none while the first of them waits for its parcel. */
  batch(
    { address, device }: Device,
    after: number,
    maxFrames: number,
  ): { last: number; plaintext: Buffer } | undefined {
    const { store } = this.#core
    const heads = store.rows(
      sizeRow,
      `SELECT number, kind, size FROM channel_outbox WHERE ${FOR_DEVICE} ORDER BY number LIMIT ${maxFrames}`,
      address,
      device,
      after,
    )
    let bytes = 0
    const fitting = heads.filter(({ size }) => {
      bytes += size
      return bytes <= MAX_SHARED_BYTES
    })
    const last = fitting.at(-1) ?? heads[0]
    const parcel = last && this.#justPacked.get(last.number)
    if (parcel) {
      return { last: last.number, plaintext: encodeFrames([{ ...last, body: '', parcel: JSON.stringify(parcel) }]) }
    }
    if (!last || (last.size > MAX_INLINE_BYTES && !this.#isPacked(last.number, address))) return undefined
    const frames = store.rows(
      contentRow,
      `SELECT number, kind, parcel, body FROM channel_outbox WHERE ${FOR_DEVICE} AND number <= ? ORDER BY number`,
      address,
      device,
      after,
      last.number,
    )
    return { last: last.number, plaintext: encodeFrames(frames) }
  }

  hasFor({ address, device }: Device, after: number): boolean {
    return this.#core.store.has(`SELECT 1 FROM channel_outbox WHERE ${FOR_DEVICE}`, address, device, after)
  }

  /** Whether frames wait for a device of this address that has never been met. */
  hasFramesForUnmetDevice(address: Address): boolean {
    const sql = `SELECT 1 FROM channel_outbox frame WHERE address = ? AND settled = 0 AND NOT EXISTS (
      SELECT 1 FROM channel_links WHERE address = frame.address AND device = coalesce(frame.device, device))`
    return this.#core.store.has(sql, address)
  }

  addresses(): Address[] {
    return this.#core.store.values(storedAddress, 'SELECT DISTINCT address FROM channel_outbox')
  }

  /** A new device gets what no other device has taken, and all that follows. */
  startFor({ address, device }: Device): number {
    const sql = `SELECT number FROM channel_outbox WHERE ${FOR_DEVICE} AND settled = 0 ORDER BY number`
    const first = this.#core.store.value(storedNumber, sql, address, device, 0)
    return first === undefined ? this.#numbers.last : first - 1
  }

  /** The device has the frames above `after`, up to `last`. The address's other devices have those up to `others`. */
  acknowledge({ address, device }: Device, after: number, last: number, others: number): void {
    const range = [address, device, after, last]
    const sql = `DELETE FROM channel_outbox WHERE ${FOR_DEVICE} AND number <= ? AND (device NOTNULL OR number <= ?)`
    const removed = this.#change(sql, ...range, others)
    const stillOwed = `UPDATE channel_outbox SET settled = 1 WHERE ${FOR_DEVICE} AND number <= ? AND settled = 0`
    const kept = others < last ? this.#change(stillOwed, ...range) : []
    // These are delivered for the first time now, and the other devices still need their parcels.
    const newlySettled = kept.map((frame) => ({ ...frame, settled: false, parcel: null }))
    this.#finish([...removed, ...newlySettled], 'delivered')
  }

  /** The frame's parcel could not be stored or fetched. It is given up once that has gone on for `STUCK_MS`. */
  stuck(number: number): void {
    const { clock, background } = this.#core
    const sinceMs = this.#stuckSinceMs.get(number) ?? clock.elapsedMs()
    this.#stuckSinceMs.set(number, sinceMs)
    if (clock.elapsedMs() - sinceMs >= STUCK_MS)
      background.after('stuck frame', 0, () => this.#giveUp('number = ?', number))
  }

  dropFor({ address, device }: Device): void {
    this.#giveUp('address = ? AND device = ?', address, device)
  }

  expireIfDue(): void {
    if (this.#core.clock.now() >= this.#nextDeadlineMs) this.#expire()
  }

  #expire(): void {
    const nowMs = this.#core.clock.now()
    const due = encodeExpiry({ by: 'deadline', atMs: Math.floor(nowMs) })
    if (this.#earliestStoredExpiry() <= due) this.#giveUp('expires_at <= ?', due)
    this.#nextDeadlineMs = Infinity
    this.#watch(this.#earliestStoredExpiry())
  }

  #earliestStoredExpiry(): number {
    return this.#core.store.value(storedNumber, 'SELECT min(expires_at) FROM channel_outbox') ?? Infinity
  }

  /** Sets the timer, if this is the nearest deadline. */
  #watch(storedExpiry: number): void {
    const { by, atMs } = decodeExpiry(storedExpiry)
    if (by !== 'deadline' || atMs >= this.#nextDeadlineMs) return
    this.#nextDeadlineMs = atMs
    this.#deadlineTimer.setWithin(atMs - this.#core.clock.now())
  }

  /** Peers that ask for answers and never take them must not fill the disk. The largest backlogs go first. */
  #trim(): void {
    const backlogs = this.#core.store
      .rows(
        backlogRow,
        `SELECT address, settled, sum(size + ${ROW_BYTES}) AS bytes
         FROM channel_outbox GROUP BY address, settled ORDER BY settled, bytes`,
      )
      .filter(({ address }) => !this.#isFavoured(address))
    let total = 0
    for (const { address, settled, bytes } of backlogs) {
      total += bytes
      if (total > MAX_STRANGER_BYTES) this.#giveUp('address = ? AND settled = ?', address, settled)
    }
  }

  #giveUp(condition: string, ...parameters: SqlValue[]): void {
    const removed = this.#change(`DELETE FROM channel_outbox WHERE ${condition}`, ...parameters)
    for (const frame of removed) this.givenUp.emit(frame)
    for (const address of new Set(removed.map((frame) => frame.address))) this.unblocked.emit(address)
    this.#finish(removed, 'expired')
  }

  #change(sql: string, ...parameters: SqlValue[]): QueuedFrame[] {
    // The savepoint joins the open commit, which a statement that is read like a query would not.
    const { store } = this.#core
    const returning = `${sql} RETURNING number, address, device, kind, settled, parcel`
    return store.atomically(() => store.rows(queuedRow, returning, ...parameters))
  }

  #finish(frames: QueuedFrame[], outcome: 'delivered' | 'expired'): void {
    const { store, background, counters } = this.#core
    for (const { number, address, kind, settled, parcel } of frames.sort((a, b) => a.number - b.number)) {
      this.#stuckSinceMs.delete(number)
      if (parcel) {
        const discard = (): Promise<void> => this.#parcels.discard(parcel)
        void background.run('parcel', () => store.durable().then(discard))
      }
      if (settled) continue
      counters.add(`frames_${outcome}`)
      void background.run('settled', () => this.settled.emit({ id: String(number), to: address, kind, outcome }))
    }
  }

  #isPacked(number: number, address: Address): boolean {
    const { store, background } = this.#core
    if (store.has('SELECT 1 FROM channel_outbox WHERE number = ? AND parcel NOTNULL', number)) return true
    if (!this.#packing.has(number)) {
      this.#packing.add(number)
      void background.run('parcel', () => this.#pack(number, address))
    }
    return false
  }

  async #pack(number: number, address: Address): Promise<void> {
    const { store, background, log } = this.#core
    const done = (): void => {
      this.#packing.delete(number)
      this.unblocked.emit(address)
    }
    try {
      const body = store.value(bytesColumn, 'SELECT CAST(body AS BLOB) FROM channel_outbox WHERE number = ?', number)
      const parcel = await this.#parcels.put(body ?? Buffer.alloc(0))
      this.#justPacked.set(number, parcel)
      this.#stuckSinceMs.delete(number)
      done()
      background.after('parcel', ERASE_AFTER_MS, () => this.#replaceBody(number, parcel))
    } catch (error) {
      this.stuck(number)
      log.warn({ error: messageOf(error) }, 'a large message could not be stored')
      background.after('parcel', PARCEL_RETRY_MS, done)
    }
  }

  async #replaceBody(number: number, parcel: Parcel): Promise<void> {
    const { store } = this.#core
    const sql = `UPDATE channel_outbox SET parcel = ?, body = '' WHERE number = ?`
    const { changes } = store.run(sql, JSON.stringify(parcel), number)
    this.#justPacked.delete(number)
    if (changes === 0) await store.durable().then(() => this.#parcels.discard(parcel))
  }
}
