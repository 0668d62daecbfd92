import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import { jsonColumn } from '../../base/store/rows.ts'
import type { Channel, Device } from '../../core/channel/channel.ts'
import type { Approval } from '../../core/gate/approval-terms.ts'
import type { Core, Notice } from '../../core/gate/core.ts'
import { APPROVAL_ENDED, APPROVAL_HELD, type DatedNotice, datedNoticeSchema, FRAMES } from './frames.ts'

export const KEPT_NOTICES = 1000
/** What an absent device can cost the outbox. The rest waits in the log until it acknowledges. */
export const MAX_FRAMES_IN_FLIGHT = 16
const NOTICES_A_FRAME = 32
const NOTICES_FOR_NEW_DEVICE = 20

const VERDICTS = { approved: 'Approved', denied: 'Denied', expired: 'Expired', withdrawn: 'Withdrawn' }

const MIGRATIONS = [
  `CREATE TABLE owner_notices (number INTEGER PRIMARY KEY AUTOINCREMENT, notice TEXT NOT NULL) STRICT;
   CREATE TABLE owner_devices (device TEXT PRIMARY KEY, name TEXT NOT NULL, sent_through INTEGER NOT NULL) STRICT;
   CREATE TABLE owner_notice_frames (id TEXT PRIMARY KEY, device TEXT NOT NULL) STRICT`,
]

const deviceRow = z.object({ device: z.string(), name: z.string(), sent_through: z.number() })
const noticeRow = z.object({ number: z.number(), notice: jsonColumn(datedNoticeSchema) })

/** One log of notices and held requests, which each of the owner's devices is sent at its own pace. */
export class NoticeFeed {
  readonly #core: Core
  readonly #channel: Channel

  constructor(core: Core, channel: Channel) {
    this.#core = core
    this.#channel = channel
    core.store.migrate('owner notices', MIGRATIONS)
    core.notices.on((notice) => this.#add(notice))
    core.approvals.held.on((approval) => this.#add(heldNotice(approval)))
    core.approvals.decided.on(({ approval: { approval_id, summary }, verdict }) => {
      this.#add({
        kind: APPROVAL_ENDED,
        text: `${VERDICTS[verdict]}: ${summary}`,
        data: { approval_id, verdict },
      })
    })
    channel.settled.on(({ id, kind, outcome }) => {
      if (kind !== FRAMES.notices) return
      core.store.run('DELETE FROM owner_notice_frames WHERE id = ?', id)
      if (outcome === 'delivered') this.#send()
      else this.#dropForgotten()
    })
    let former = core.config.owner.get()
    core.config.owner.changed.on((owner) => {
      if (former) this.#dismiss(former)
      former = owner
    })
  }

  /** Starts feeding a device of the owner's, if it is new. */
  enrol({ device }: Device, name?: string): void {
    const { store } = this.#core
    const known = store.row(deviceRow, 'SELECT * FROM owner_devices WHERE device = ?', device)
    if (!known) {
      const newest = store.count('SELECT max(number) FROM owner_notices')
      const others = this.names().size
      store.insert('owner_devices', { device, name: name ?? '', sent_through: newest - NOTICES_FOR_NEW_DEVICE })
      if (others > 0)
        this.#add({ kind: 'device', text: `A new device holds the owner's key: ${name ?? ''} (${device}).` })
      else this.#send()
    } else if (name !== undefined && name !== known.name) {
      store.run('UPDATE owner_devices SET name = ? WHERE device = ?', name, device)
    }
  }

  drop(device: string): void {
    this.#core.store.run('DELETE FROM owner_devices WHERE device = ?', device)
    this.#core.store.run('DELETE FROM owner_notice_frames WHERE device = ?', device)
  }

  /** What each device calls itself. */
  names(): Map<string, string> {
    return new Map(this.#devices().map(({ device, name }) => [device, name]))
  }

  #devices(): z.infer<typeof deviceRow>[] {
    return this.#core.store.rows(deviceRow, 'SELECT * FROM owner_devices')
  }

  /** The channel forgets devices that stay away. */
  #dropForgotten(): void {
    const owner = this.#core.config.owner.get()
    const known = owner ? this.#channel.devices(owner).map(({ device }) => device) : []
    for (const { device } of this.#devices()) if (!known.includes(device)) this.drop(device)
  }

  #dated(notice: Notice): DatedNotice {
    return { ...notice, at: isoTime(this.#core.clock.now()) }
  }

  #add(notice: Notice): void {
    const { store } = this.#core
    const added = store.insert('owner_notices', { notice: JSON.stringify(this.#dated(notice)) })
    store.run('DELETE FROM owner_notices WHERE number <= ?', Number(added.lastInsertRowid) - KEPT_NOTICES)
    this.#send()
  }

  #send(): void {
    const { store, config } = this.#core
    const address = config.owner.get()
    if (!address) return
    for (const { device, sent_through } of this.#devices()) {
      const inFlight = store.count('SELECT count(*) FROM owner_notice_frames WHERE device = ?', device)
      let through = sent_through
      for (let room = MAX_FRAMES_IN_FLIGHT - inFlight; room > 0; room--) {
        const sql = 'SELECT * FROM owner_notices WHERE number > ? ORDER BY number LIMIT ?'
        const rows = store.rows(noticeRow, sql, through, NOTICES_A_FRAME)
        const last = rows.at(-1)
        if (!last) break
        through = last.number
        const notices = rows.map(({ notice }) => notice)
        const id = this.#channel.send({ address, device }, FRAMES.notices, notices)
        store.insert('owner_notice_frames', { id, device })
        store.run('UPDATE owner_devices SET sent_through = ? WHERE device = ?', through, device)
      }
    }
  }

  /** The next owner reads none of the last one's notices, and inherits the held requests. */
  #dismiss(former: Device['address']): void {
    const { store, approvals } = this.#core
    const farewell = this.#dated({ kind: 'owner', text: 'This agent has a new owner, and no longer answers to you.' })
    for (const { device } of this.#devices()) {
      this.#channel.send({ address: former, device }, FRAMES.notices, [farewell])
      this.drop(device)
    }
    store.run('DELETE FROM owner_notices')
    for (const approval of approvals.pending()) this.#add(heldNotice(approval))
  }
}

function heldNotice(approval: Approval): Notice {
  return { kind: APPROVAL_HELD, text: `Held for you: ${approval.summary}`, data: approval }
}
