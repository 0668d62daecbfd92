import { randomBytes } from 'node:crypto'
import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { jsonColumn, storedAddress, textColumn } from '../../base/store/rows.ts'
import type { Address } from '../../base/values/address.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import {
  groupIdOf,
  groupIdSchema,
  isSignedBy,
  MAX_MEMBERS,
  type Roster,
  rosterOf,
  rosterSchema,
  signRoster,
} from './roster.ts'
import type { Pool } from './table-size-limit.ts'

export const MAX_INVITATIONS = 200
const KEEP_INVITATION_MS = 30 * DAY_MS
/** A member who is away for longer must be invited again. */
const KEEP_ROSTER_FRAME_MS = 90 * DAY_MS

/** `members` holds the creator, those who have joined and those who are invited. Only the creator changes it. */
const groupSchema = rosterSchema.extend({
  id: z.string(),
  creator: storedAddress,
  members: z.array(storedAddress),
  joined: z.boolean(),
})
export type Group = z.infer<typeof groupSchema>
const groupColumn = jsonColumn(groupSchema)

const MIGRATIONS = [
  `CREATE TABLE chat_groups (
     id TEXT PRIMARY KEY, invitation_pool TEXT, changed_at INTEGER NOT NULL, content TEXT NOT NULL) STRICT;
   CREATE INDEX chat_groups_invited ON chat_groups (invitation_pool, changed_at)`,
  `CREATE TABLE chat_group_untold (
     group_id TEXT NOT NULL, address TEXT NOT NULL, frame TEXT NOT NULL, PRIMARY KEY (group_id, address)) STRICT;
   CREATE INDEX chat_group_untold_by_frame ON chat_group_untold (frame)`,
]

/** Who is in which group. The creator tells each member directly, over the channel. */
export class Rosters {
  /** Also when this home is invited or joins. */
  readonly changed = new Emitter<Group>()
  /** This home is no longer in the group. */
  readonly ended = new Emitter<string>()
  /** This home has learnt of a group, or has made one. */
  readonly began = new Emitter<string>()
  /** Every member of a group that this home created has its latest roster. */
  readonly reachedAll = new Emitter<string>()
  readonly #core: Core
  readonly #channel: Channel
  readonly #poolOf: (address: Address) => Pool

  constructor(core: Core, channel: Channel, poolOf: (address: Address) => Pool) {
    this.#core = core
    this.#channel = channel
    this.#poolOf = poolOf
    core.store.migrate('chat groups', MIGRATIONS)
    channel.handle('group.roster', rosterSchema, ({ from, body }) => this.#accept(from.address, body))
    channel.handle('group.leave', z.object({ group: groupIdSchema }), ({ from, body }) => {
      const group = this.find(body.group)
      if (group && this.isCreator(group) && group.members.includes(from.address)) this.remove(group.id, [from.address])
    })
    channel.settled.on(({ id, kind, outcome }) => kind === 'group.roster' && outcome === 'delivered' && this.#told(id))
    core.background.onStart(() => {
      // Members can pass on only a signed roster, and a home of format 1 holds none.
      for (const group of this.all()) if (this.isCreator(group) && !group.signature) this.#change(group, group.members)
    })
    const sql = 'DELETE FROM chat_groups WHERE invitation_pool NOTNULL AND changed_at < ?'
    core.retention.keep(KEEP_INVITATION_MS, sql)
  }

  find(id: string): Group | undefined {
    return this.#core.store.value(groupColumn, 'SELECT content FROM chat_groups WHERE id = ?', id)
  }

  all(): Group[] {
    return this.#core.store.values(groupColumn, 'SELECT content FROM chat_groups ORDER BY changed_at DESC')
  }

  joined(id: string): Group {
    const group = this.#invited(id)
    if (group.joined) return group
    throw new AgentError('forbidden', `You are invited to ${id} but have not joined. Run messaging.join first.`)
  }

  isCreator(group: Group): boolean {
    return group.creator === this.#core.identity.address
  }

  others(group: Group): Address[] {
    return group.members.filter((member) => member !== this.#core.identity.address)
  }

  /** For the creator: the members who have not acknowledged the latest roster. */
  notReached(id: string): Address[] {
    return this.#core.store.values(storedAddress, 'SELECT address FROM chat_group_untold WHERE group_id = ?', id)
  }

  /** Takes a roster from any member, if it is newer and the group's creator has signed it. */
  acceptPassedOn(group: Group, roster: Roster): void {
    const isNewer = roster.salt === group.salt && roster.version > group.version
    if (isNewer && isSignedBy(group.creator, roster)) this.#accept(group.creator, roster)
  }

  create(name: string, members: Address[]): Group {
    const creator = this.#core.identity.address
    const salt = randomBytes(16).toString('hex')
    const empty = { id: groupIdOf(creator, salt), creator, salt, name, version: 0, members: [], joined: true }
    this.began.emit(empty.id)
    return this.#change(empty, [creator, ...members])
  }

  /** Adding a member again repeats the invitation, for one who lost it. */
  add(id: string, members: Address[]): Group {
    const group = this.#created(id)
    return this.#change(group, [...group.members, ...members])
  }

  remove(id: string, members: Address[]): Group {
    const group = this.#created(id)
    const stranger = members.find((member) => !this.others(group).includes(member))
    if (stranger === group.creator) throw new AgentError('invalid_argument', 'To end the group, run messaging.leave.')
    if (stranger) throw new AgentError('not_found', `${stranger} is not in ${id}. messaging.groups lists who is.`)
    return this.#change(
      group,
      group.members.filter((member) => !members.includes(member)),
    )
  }

  join(id: string): Group {
    const group = this.#invited(id)
    return group.joined ? group : this.#save({ ...group, joined: true })
  }

  /** When the creator leaves, the group ends for everyone. */
  leave(id: string): void {
    const group = this.#invited(id)
    if (this.isCreator(group)) this.#change(group, [])
    else this.#channel.send(group.creator, 'group.leave', { group: id })
    this.#end(id)
  }

  /** Sends the roster. An address that is not a member learns only that it is none. */
  tell(group: Group, address: Address): void {
    const { store, clock } = this.#core
    const isMember = group.members.includes(address)
    const roster = isMember ? rosterOf(group) : { salt: group.salt, name: '', version: group.version, members: [] }
    const frame = this.#channel.send(address, 'group.roster', roster, {
      expiresAtMs: clock.now() + KEEP_ROSTER_FRAME_MS,
    })
    if (isMember) store.insert('chat_group_untold', { group_id: group.id, address, frame }, 'replace')
    else store.run('DELETE FROM chat_group_untold WHERE group_id = ? AND address = ?', group.id, address)
  }

  #told(frame: string): void {
    const { store } = this.#core
    const id = store.value(textColumn, 'SELECT group_id FROM chat_group_untold WHERE frame = ?', frame)
    if (id === undefined) return
    store.run('DELETE FROM chat_group_untold WHERE frame = ?', frame)
    if (!store.has('SELECT 1 FROM chat_group_untold WHERE group_id = ?', id)) this.reachedAll.emit(id)
  }

  #invited(id: string): Group {
    const group = this.find(id)
    if (group) return group
    throw new AgentError(
      'not_found',
      `You have no invitation to ${id}. Its creator can add you with messaging.add_members.`,
    )
  }

  #created(id: string): Group {
    const group = this.#invited(id)
    if (this.isCreator(group)) return group
    throw new AgentError('forbidden', `Only the group's creator, ${group.creator}, can change its members.`)
  }

  #change(old: Group, wanted: Address[]): Group {
    const members = [...new Set(wanted)]
    if (members.length > MAX_MEMBERS) {
      throw new AgentError('limit_exceeded', `A group has at most ${MAX_MEMBERS} members, its creator included.`)
    }
    const unsigned = { ...old, members, version: this.#channel.nextNumber() }
    const group = { ...unsigned, signature: signRoster(this.#core.identity, unsigned) }
    for (const address of new Set([...this.others(old), ...this.others(group)])) this.tell(group, address)
    return this.#save(group)
  }

  #accept(creator: Address, roster: Roster): void {
    const { identity, notices } = this.#core
    const id = groupIdOf(creator, roster.salt)
    const known = this.find(id)
    if (creator === identity.address || (known && known.version > roster.version)) return
    if (!roster.members.includes(identity.address)) {
      if (known) this.#end(id)
      return
    }
    if (!known) this.began.emit(id)
    this.#save({ ...roster, members: [...new Set(roster.members)], id, creator, joined: known?.joined ?? false })
    if (known || this.#poolOf(creator) === 'strangers') return
    const text = `${creator} invites this agent to the group ${id}.`
    notices.emit({ kind: 'group_invitation', text, data: { group_id: id, from: creator } })
  }

  #save(group: Group): Group {
    const { store, clock } = this.#core
    const pool = group.joined ? null : this.#poolOf(group.creator)
    const row = {
      id: group.id,
      invitation_pool: pool,
      changed_at: Math.floor(clock.now()),
      content: JSON.stringify(group),
    }
    store.insert('chat_groups', row, 'replace')
    store.run(
      `DELETE FROM chat_groups WHERE rowid IN (SELECT rowid FROM chat_groups WHERE invitation_pool = ?
       ORDER BY changed_at DESC, rowid DESC LIMIT -1 OFFSET ${MAX_INVITATIONS})`,
      pool,
    )
    this.changed.emit(group)
    return group
  }

  #end(id: string): void {
    this.#core.store.run('DELETE FROM chat_groups WHERE id = ?', id)
    this.ended.emit(id)
  }
}
