import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import { flagColumn } from '../../base/store/rows.ts'
import type { Address } from '../../base/values/address.ts'
import type { Device } from './channel.ts'
import { Link, type LinkEvents, type LinkRow, linkRow } from './link.ts'
import type { Parts } from './parts.ts'
import { skippedAfter } from './skipped.ts'

export const MAX_STRANGER_LINKS = 2000
export const MAX_DEVICES = 32
const MAX_FORMER_LINKS = 100_000
const KEEP_UNSEEN_MS = 90 * DAY_MS

const formerLinkRow = z.object({ received: z.number(), revoked: flagColumn })

/** Every device that this one has a history with. */
export class Links {
  readonly #parts: Parts
  readonly #events: LinkEvents
  readonly #byAddress = new Map<Address, Link[]>()
  #count = 0

  constructor(parts: Parts, events: Omit<LinkEvents, 'ackedByOthers'>) {
    this.#parts = parts
    this.#events = {
      ...events,
      ackedByOthers: (link) => {
        const others = this.of(link.peer.address).filter((other) => other !== link)
        return Math.min(Number.MAX_SAFE_INTEGER, ...others.map(({ row }) => row.acked))
      },
    }
    for (const row of parts.core.store.rows(linkRow, 'SELECT * FROM channel_links')) this.#add(row)
  }

  get count(): number {
    return this.#count
  }

  of(address: Address): readonly Link[] {
    return this.#byAddress.get(address) ?? []
  }

  find({ address, device }: Device): Link | undefined {
    return this.of(address).find((link) => link.peer.device === device)
  }

  /** The most recently seen come first. */
  recent(address?: Address): Link[] {
    const links = address ? [...this.of(address)] : [...this.#byAddress.values()].flat()
    return links.sort((a, b) => b.row.last_seen_at - a.row.last_seen_at)
  }

  /** For a handshake that has ended. Makes the link if it is new, and room for it. */
  meet(peer: Device, helloStamp: number): Link {
    const { core, outbox } = this.#parts
    const now = Math.floor(core.clock.now())
    let link = this.find(peer)
    if (!link) {
      this.#makeRoom(peer.address)
      link = this.#add({
        address: peer.address,
        device: peer.device,
        first_seen_at: now,
        last_seen_at: now,
        received: this.#former(peer)?.received ?? 0,
        acked: outbox.startFor(peer),
        skipped_frames: [],
        hello_stamp: 0,
        skipped_hellos: [],
        stamp: 0,
      })
    }
    const { row } = link
    row.last_seen_at = now
    row.skipped_hellos = skippedAfter(helloStamp, row.hello_stamp, row.skipped_hellos)
    row.hello_stamp = Math.max(row.hello_stamp, helloStamp)
    link.startStampsAnew()
    link.save()
    return link
  }

  isRevoked(peer: Device): boolean {
    return this.#former(peer)?.revoked ?? false
  }

  revoke(peer: Device): void {
    this.#remove(peer, true)
    this.#parts.outbox.dropFor(peer)
  }

  forgetUnseen(): void {
    const { core, isFavoured } = this.#parts
    for (const { row, peer } of this.recent()) {
      if (core.clock.now() - row.last_seen_at > KEEP_UNSEEN_MS && !isFavoured(peer.address)) this.#remove(peer, false)
    }
  }

  #former({ address, device }: Device): z.infer<typeof formerLinkRow> | undefined {
    const sql = 'SELECT received, revoked FROM channel_former_links WHERE address = ? AND device = ?'
    return this.#parts.core.store.row(formerLinkRow, sql, address, device)
  }

  #add(row: LinkRow): Link {
    const link = new Link(this.#parts, this.#events, row)
    this.#byAddress.set(row.address, [...this.of(row.address), link])
    this.#count++
    return link
  }

  #makeRoom(address: Address): void {
    const surplus = this.recent(address).slice(MAX_DEVICES - 1)
    if (this.#count >= MAX_STRANGER_LINKS) {
      const strangers = this.recent().filter(({ peer }) => !this.#parts.isFavoured(peer.address))
      surplus.push(...strangers.slice(MAX_STRANGER_LINKS - 1))
    }
    for (const { peer } of new Set(surplus)) this.#remove(peer, false)
  }

  /** What the device last sent is remembered far longer than its session, in case it repeats that. */
  #remove(peer: Device, revoked: boolean): void {
    const { store } = this.#parts.core
    const { address, device } = peer
    const link = this.find(peer)
    if (link) {
      link.close()
      const rest = this.of(address).filter((other) => other !== link)
      if (rest.length > 0) this.#byAddress.set(address, rest)
      else this.#byAddress.delete(address)
      this.#count--
    }
    store.run('DELETE FROM channel_links WHERE address = ? AND device = ?', address, device)
    const former = { address, device, received: link?.row.received ?? 0, revoked: Number(revoked) }
    const { lastInsertRowid } = store.insert('channel_former_links', former, 'replace')
    const oldest = Number(lastInsertRowid) - MAX_FORMER_LINKS
    store.run('DELETE FROM channel_former_links WHERE rowid <= ? AND revoked = 0', oldest)
  }
}
