import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import type { Channel, Device } from '../../core/channel/channel.ts'
import type { Approval } from '../../core/gate/approval-terms.ts'
import type { Core, Notice } from '../../core/gate/core.ts'
import { APPROVAL_ENDED, APPROVAL_HELD, type DatedNotice, datedNoticeSchema, FRAMES } from './frames.ts'
import { byKindMigration, gapNotice, NoticeTable } from './notice-table.ts'

/** What an absent device can cost the outbox. The rest waits in the log until it acknowledges. */
export const MAX_FRAMES_IN_FLIGHT = 16
const NOTICES_A_FRAME = 32
const NOTICES_FOR_NEW_DEVICE = 20

const VERDICTS = { approved: 'Approved', denied: 'Denied', expired: 'Expired', withdrawn: 'Withdrawn' }

const MIGRATIONS = [
  `CREATE TABLE owner_notices (number INTEGER PRIMARY KEY AUTOINCREMENT, notice TEXT NOT NULL) STRICT;
   CREATE TABLE owner_devices (device TEXT PRIMARY KEY, name TEXT NOT NULL, sent_through INTEGER NOT NULL) STRICT;
   CREATE TABLE owner_notice_frames (id TEXT PRIMARY KEY, device TEXT NOT NULL) STRICT`,
  byKindMigration('owner_notices'),
  `ALTER TABLE owner_notice_frames ADD after INTEGER NOT NULL DEFAULT 0;
   ALTER TABLE owner_notice_frames ADD through INTEGER NOT NULL DEFAULT 0`,
]

const deviceRow = z.object({ device: z.string(), name: z.string(), sent_through: z.number() })
/** A frame carries what the log holds above `after`, up to `through`. */
const frameRow = z.object({ device: z.string(), after: z.number(), through: z.number() })

/** One log of notices and held requests, which each of the owner's devices is sent at its own pace. */
export class NoticeFeed {
  readonly #core: Core
  readonly #channel: Channel
  readonly #log: NoticeTable<DatedNotice>

  constructor(core: Core, channel: Channel) {
    this.#core = core
    this.#channel = channel
    core.store.migrate('owner notices', MIGRATIONS)
    this.#log = new NoticeTable(core.store, 'owner_notices', datedNoticeSchema)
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
      if (outcome === 'expired') this.#sendAgain(id)
      core.store.run('DELETE FROM owner_notice_frames WHERE id = ?', id)
      this.#send()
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
      const sent_through = this.#log.startOfLatest(NOTICES_FOR_NEW_DEVICE)
      const others = this.names().size
      store.insert('owner_devices', { device, name: name ?? '', sent_through })
      if (others > 0)
        this.#core.notices.emit({
          kind: 'device',
          text: `A new device holds the owner's key: ${name ?? ''} (${device}).`,
        })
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
    this.#log.add(this.#dated({ ...notice, text: this.#core.names.inText(notice.text) }))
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
        const after = through
        through = this.#sendFrame({ address, device }, after)
        if (through === after) break
        store.run('UPDATE owner_devices SET sent_through = ? WHERE device = ?', through, device)
      }
    }
  }

  /** Returns the number up to which the device has now been sent the log. */
  #sendFrame(to: Device, after: number, upTo?: number): number {
    const { store, clock } = this.#core
    const { notices, through, missed } = this.#log.read(after, NOTICES_A_FRAME, upTo)
    if (missed > 0) notices.unshift(gapNotice(missed, notices[0]?.at ?? isoTime(clock.now())))
    if (notices.length === 0) return after
    const id = this.#channel.send(to, FRAMES.notices, notices)
    store.insert('owner_notice_frames', { id, device: to.device, after, through })
    return through
  }

  /** The channel gives a frame up after a week, and an owner may be away for longer. */
  #sendAgain(id: string): void {
    const { store, config } = this.#core
    this.#dropForgotten()
    const address = config.owner.get()
    const frame = store.row(frameRow, 'SELECT * FROM owner_notice_frames WHERE id = ?', id)
    if (address && frame) this.#sendFrame({ address, device: frame.device }, frame.after, frame.through)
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

export function heldNotice(approval: Approval): Notice {
  return { kind: APPROVAL_HELD, text: `Held for you: ${approval.summary}`, data: approval }
}
