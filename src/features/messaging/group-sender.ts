import * as z from 'zod'
import type { Timer } from '../../base/async/timer.ts'
import { jsonColumn, storedAddress, textColumn } from '../../base/store/rows.ts'
import type { Address } from '../../base/values/address.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { MlsQueue } from '../../core/channel/mls-queue.ts'
import { MAX_INLINE_BYTES } from '../../core/channel/wire.ts'
import type { Core } from '../../core/gate/core.ts'
import type { GroupKeys } from './group-keys.ts'
import { MAX_POST_BYTES, POSTS, type Post, postSchema } from './group-wire.ts'
import type { RosterChecks } from './roster-checks.ts'
import type { Group, Rosters } from './rosters.ts'

const MIGRATIONS = [
  `CREATE TABLE chat_group_outbox (
     group_id TEXT NOT NULL, number INTEGER NOT NULL, post TEXT NOT NULL, PRIMARY KEY (group_id, number)) STRICT;
   CREATE TABLE chat_group_served (
     group_id TEXT NOT NULL, address TEXT NOT NULL, number INTEGER NOT NULL,
     PRIMARY KEY (group_id, address)) STRICT, WITHOUT ROWID`,
]

const servedRow = z.object({ address: storedAddress, number: z.number() })
const postText = z.string()
const postColumn = jsonColumn(postSchema)

export interface SenderParts {
  core: Core
  channel: Channel
  rosters: Rosters
  checks: RosterChecks
  keys: GroupKeys
  mlsQueue: MlsQueue
}

/**
 * Publishes each post once, on the group's topic. A member that is not in the MLS group yet, or sends no receipt in
 * time, is sent the post directly over the channel. `chat_group_served` holds the last post that each member has
 * confirmed or been sent directly, and this home's own last number.
 */
export class GroupSender {
  readonly #core: Core
  readonly #channel: Channel
  readonly #rosters: Rosters
  readonly #checks: RosterChecks
  readonly #keys: GroupKeys
  readonly #mlsQueue: MlsQueue
  /** For each group, the last post that was published, and the last whose time for receipts is running. */
  readonly #rounds = new Map<string, { published: number; waiting: number; deadline: Timer }>()

  constructor({ core, channel, rosters, checks, keys, mlsQueue }: SenderParts) {
    const { store } = core
    this.#core = core
    this.#channel = channel
    this.#rosters = rosters
    this.#checks = checks
    this.#keys = keys
    this.#mlsQueue = mlsQueue
    store.migrate('chat group outbox', MIGRATIONS)
    rosters.changed.on((group) => group.joined && this.#track(group))
    checks.confirmed.on((id) => this.#serve(id, Number.MAX_SAFE_INTEGER))
    rosters.ended.on((id) => {
      if (checks.forget(id)) this.#dropHeld(id)
      this.#serve(id, Number.MAX_SAFE_INTEGER)
      this.#rounds.get(id)?.deadline.clear()
      this.#rounds.delete(id)
      store.run('DELETE FROM chat_group_served WHERE group_id = ?', id)
    })
    core.background.onStart(() => {
      const unserved = store.values(textColumn, 'SELECT DISTINCT group_id FROM chat_group_outbox')
      for (const id of unserved) this.#serve(id, Number.MAX_SAFE_INTEGER)
    })
  }

  send(id: string, kind: string, body: Json): void {
    const { store, identity } = this.#core
    const group = this.#rosters.joined(id)
    const previous = this.#lastNumber(id)
    const number = this.#channel.nextNumber()
    const post = JSON.stringify({ group: id, number, previous, version: group.version, kind, body } satisfies Post)
    if (Buffer.byteLength(post) > MAX_POST_BYTES) {
      throw new AgentError(
        'limit_exceeded',
        'A message to a group is limited to 2 MiB. Store it as a file and share it.',
      )
    }
    store.insert('chat_group_outbox', { group_id: id, number, post })
    this.markServed(id, identity.address, number)
    if (this.#checks.confirm(group)) this.#mlsQueue.add(id, true, () => this.#publish(id))
  }

  markServed(id: string, address: Address, number: number): void {
    const sql = 'UPDATE chat_group_served SET number = max(number, ?) WHERE group_id = ? AND address = ?'
    this.#core.store.run(sql, number, id, address)
  }

  #lastNumber(id: string): number {
    const { store, identity } = this.#core
    const sql = 'SELECT number FROM chat_group_served WHERE group_id = ? AND address = ?'
    return store.count(sql, id, identity.address)
  }

  /** A new member is owed nothing from before, and a removed one nothing more. */
  #track({ id, members }: Group): void {
    const { store } = this.#core
    const list = JSON.stringify(members)
    store.run(
      'INSERT OR IGNORE INTO chat_group_served (group_id, address, number) SELECT ?, value, ? FROM json_each(?)',
      id,
      this.#lastNumber(id),
      list,
    )
    const sql = `DELETE FROM chat_group_served WHERE group_id = ? AND address NOT IN (SELECT value FROM json_each(?))`
    store.run(sql, id, list)
  }

  #posts<Form>(form: z.ZodType<Form>, id: string, after: number, last: number): Form[] {
    const sql = 'SELECT post FROM chat_group_outbox WHERE group_id = ? AND number > ? AND number <= ? ORDER BY number'
    return this.#core.store.values(form, sql, id, after, last)
  }

  async #publish(id: string): Promise<void> {
    const group = this.#rosters.find(id)
    if (!group || !this.#checks.confirm(group)) return
    const round = this.#rounds.get(id) ?? {
      published: 0,
      waiting: 0,
      deadline: this.#core.background.timer('group receipts', () => this.#expire(id)),
    }
    this.#rounds.set(id, round)
    const last = this.#lastNumber(id)
    const posts = this.#posts(postText, id, round.published, last)
    if (posts.length === 0) return
    const plaintext = Buffer.from(`[${posts}]`)
    round.published = last
    const epoch = this.#keys.epoch(id)
    const readers = (epoch?.leaves ?? []).flatMap((leaf) => leaf?.address ?? [])
    // Until the commit that removes a member has come, the group's keys are not safe to use.
    const safe = readers.every((reader) => group.members.includes(reader))
    if (!epoch || !safe || readers.length < 3 || plaintext.length > MAX_INLINE_BYTES) {
      this.#serve(id, last)
      return
    }
    const { state, sealed } = await this.#keys.mls.seal(epoch.state, plaintext)
    if (!this.#keys.advance(id, state)) return
    this.#channel.broadcast(epoch.lane.topic, epoch.lane.wrap(Buffer.concat([Uint8Array.of(POSTS), sealed])))
    this.#serve(id, last, readers)
    this.#awaitReceipts(id)
  }

  #awaitReceipts(id: string): void {
    const round = this.#rounds.get(id)
    if (!round || round.deadline.isSet || round.waiting === round.published) return
    round.waiting = round.published
    round.deadline.setWithin(this.#channel.pace().groupReceiptWaitMs)
  }

  #expire(id: string): void {
    this.#serve(id, this.#rounds.get(id)?.waiting ?? 0)
    this.#awaitReceipts(id)
  }

  /** Nobody will now say who may read them. */
  #dropHeld(id: string): void {
    const { changes } = this.#core.store.run('DELETE FROM chat_group_outbox WHERE group_id = ?', id)
    const text = `Messages to ${id} were given up: this agent was out of the group before it could send them.`
    if (changes > 0) this.#core.notices.emit({ kind: 'message_expired', text, data: { recipient: id } })
  }

  /** Sends the posts up to `last` directly to each member that lacks them. */
  #serve(id: string, last: number, except: Address[] = []): void {
    const { store, identity } = this.#core
    const group = this.#rosters.find(id)
    if (group && !this.#checks.confirm(group)) return
    const upTo = Math.min(last, this.#lastNumber(id))
    const sql = 'SELECT address, number FROM chat_group_served WHERE group_id = ? AND number < ?'
    for (const { address, number } of store.rows(servedRow, sql, id, upTo)) {
      if (address === identity.address || except.includes(address)) continue
      for (const post of this.#posts(postColumn, id, number, upTo)) this.#channel.send(address, 'group.post', post)
      this.markServed(id, address, upTo)
    }
    store.run(
      `DELETE FROM chat_group_outbox WHERE group_id = :id
       AND number <= coalesce((SELECT min(number) FROM chat_group_served WHERE group_id = :id), number)`,
      { id },
    )
  }
}
