import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import type { Timer } from '../../base/async/timer.ts'
import { jsonColumn, storedAddress } from '../../base/store/rows.ts'
import type { Address } from '../../base/values/address.ts'
import type { Device } from '../../core/channel/channel.ts'
import { Handlers } from '../../core/channel/handlers.ts'
import { fullDeviceId, readOrDrop } from '../../core/channel/parts.ts'
import { isUnseen, skippedAfter, skippedSchema } from '../../core/channel/skipped.ts'
import type { GroupSender, SenderParts } from './group-sender.ts'
import { encodeReceipt, MAX_POST_BYTES, POSTS, type Post, postSchema, readReceipt } from './group-wire.ts'
import type { Group } from './rosters.ts'
import { type Pool, TableSizeLimit } from './table-size-limit.ts'

const KEEP_HELD_MS = 30 * DAY_MS
const MAX_UNOPENED = 256

const MIGRATIONS = [
  `CREATE TABLE chat_group_marks (
     group_id TEXT NOT NULL, sender TEXT NOT NULL, number INTEGER NOT NULL,
     PRIMARY KEY (group_id, sender)) STRICT, WITHOUT ROWID;
   CREATE TABLE chat_group_held (
     group_id TEXT NOT NULL, version INTEGER NOT NULL, pool TEXT NOT NULL, sender TEXT NOT NULL, device TEXT NOT NULL,
     held_at INTEGER NOT NULL, body TEXT NOT NULL) STRICT;
   CREATE INDEX chat_group_held_by_group ON chat_group_held (group_id, version);
   CREATE INDEX chat_group_held_by_pool ON chat_group_held (pool, sender)`,
  `ALTER TABLE chat_group_marks ADD skipped TEXT NOT NULL DEFAULT '[]'`,
]

const markRow = z.object({ number: z.number(), skipped: jsonColumn(skippedSchema) })
const heldRow = z.object({ address: storedAddress, device: z.string(), body: jsonColumn(postSchema) })

interface Parts extends SenderParts {
  sender: GroupSender
  poolOf(address: Address): Pool
}

/** Takes posts from the group's topic and those sent directly, and lets each take effect once, in its sender's order. */
export class GroupReceiver {
  readonly handlers: Handlers<{ group: string; from: Address }>
  readonly #parts: Parts
  readonly #sizeLimit: TableSizeLimit
  /** By group, what the next receipt says. */
  readonly #owed = new Map<string, Map<string, number>>()
  readonly #receiptTimer: Timer
  #unopened = 0

  constructor(parts: Parts) {
    const { core, channel, rosters, keys } = parts
    const { store, retention, background } = core
    this.#parts = parts
    this.handlers = new Handlers(core)
    this.#receiptTimer = background.timer('group receipts', () => this.#sendReceipts())
    store.migrate('chat group posts', MIGRATIONS)
    this.#sizeLimit = new TableSizeLimit(store, 'chat_group_held')
    channel.handle('group.post', postSchema, ({ from, body }) => this.#takeDirect(from, body))
    keys.heard.on(({ group, payload }) => this.#takeFromTopic(group, payload))
    rosters.changed.on((group) => group.joined && this.#release(group))
    rosters.ended.on((id) => {
      for (const table of ['marks', 'held']) store.run(`DELETE FROM chat_group_${table} WHERE group_id = ?`, id)
    })
    retention.keep(KEEP_HELD_MS, 'DELETE FROM chat_group_held WHERE held_at < ?')
    background.onStop(() => this.#sendReceipts())
  }

  /** A post waits until this home has joined, and has the roster that its sender had. */
  #takeDirect(from: Device, post: Post): void {
    const { core, rosters, checks, poolOf } = this.#parts
    const group = rosters.find(post.group)
    if (group) checks.compare(group, from, post.version)
    if (group?.joined && post.version <= group.version) {
      this.#deliver(group, from, post)
      return
    }
    const text = JSON.stringify(post)
    if (Buffer.byteLength(text) > MAX_POST_BYTES) throw new RangeError('A post is too large')
    const pool = poolOf(group?.members.includes(from.address) ? group.creator : from.address)
    core.store.insert('chat_group_held', {
      group_id: post.group,
      version: post.version,
      pool,
      sender: from.address,
      device: from.device,
      held_at: Math.floor(core.clock.now()),
      body: text,
    })
    this.#sizeLimit.enforce(pool)
  }

  #release(group: Group): void {
    const { store } = this.#parts.core
    const ready = 'FROM chat_group_held WHERE group_id = ? AND version <= ?'
    const sql = `SELECT sender AS address, device, body ${ready} ORDER BY rowid`
    for (const { body, ...from } of store.rows(heldRow, sql, group.id, group.version)) {
      this.#deliver(group, from, body)
    }
    store.run(`DELETE ${ready}`, group.id, group.version)
  }

  #takeFromTopic(id: string, payload: Uint8Array): void {
    const { core, channel, keys, sender, mlsQueue } = this.#parts
    const bytes = readOrDrop(core, () => keys.epoch(id)?.lane.unwrap(payload))
    if (!bytes) return
    if (bytes[0] !== POSTS) {
      const own = fullDeviceId({ address: core.identity.address, device: channel.device })
      const receipt = readOrDrop(core, () => readReceipt(bytes, id, own))
      if (receipt) sender.markServed(id, receipt.from, receipt.number)
    } else if (this.#unopened < MAX_UNOPENED) {
      this.#unopened++
      mlsQueue.add(Symbol(), false, () => this.#open(id, bytes.subarray(1)))
    }
  }

  /** What cannot be used at once is dropped with no receipt, so its sender then sends it directly. */
  async #open(id: string, sealed: Uint8Array): Promise<void> {
    const { core, channel, rosters, checks, keys } = this.#parts
    this.#unopened--
    const epoch = keys.epoch(id)
    const opened = epoch && (await keys.mls.open(epoch.state, sealed).catch(() => undefined))
    const from = opened && epoch.leaves[opened.sender]
    const group = rosters.find(id)
    if (!from || !group || core.background.signal.aborted || !keys.advance(id, opened.state)) return
    for (const post of readOrDrop(core, () => z.array(postSchema).parse(JSON.parse(opened.text))) ?? []) {
      if (post.version > group.version || this.#isNew(id, from, post.previous)) break
      checks.compare(group, from, post.version)
      this.#deliver(group, from, post)
      this.#owed.set(id, (this.#owed.get(id) ?? new Map()).set(fullDeviceId(from), post.number))
      this.#receiptTimer.setWithin(channel.pace().groupReceiptMs)
    }
  }

  /** Which of the device's posts have taken effect here. */
  #markOf(id: string, from: Device): z.infer<typeof markRow> {
    const sql = 'SELECT number, skipped FROM chat_group_marks WHERE group_id = ? AND sender = ?'
    return this.#parts.core.store.row(markRow, sql, id, fullDeviceId(from)) ?? { number: 0, skipped: [] }
  }

  #isNew(id: string, from: Device, number: number): boolean {
    const mark = this.#markOf(id, from)
    return isUnseen(number, mark.number, mark.skipped)
  }

  #deliver(group: Group, from: Device, { number, kind, body }: Post): void {
    if (!group.members.includes(from.address) || !this.#isNew(group.id, from, number)) return
    const mark = this.#markOf(group.id, from)
    const row = {
      group_id: group.id,
      sender: fullDeviceId(from),
      number: Math.max(number, mark.number),
      skipped: JSON.stringify(skippedAfter(number, mark.number, mark.skipped)),
    }
    this.#parts.core.store.insert('chat_group_marks', row, 'replace')
    this.handlers.deliver({ group: group.id, from: from.address }, kind, body)
  }

  #sendReceipts(): void {
    const { core, channel, keys } = this.#parts
    for (const [id, marks] of this.#owed) {
      const lane = keys.epoch(id)?.lane
      if (lane) channel.broadcast(lane.topic, lane.wrap(encodeReceipt(core.identity, id, marks)))
    }
    this.#owed.clear()
  }
}
