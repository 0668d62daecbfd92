import * as z from 'zod'
import type { Cancel } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import type { Timer } from '../../base/async/timer.ts'
import { Identity, newPhrase } from '../../base/identity/identity.ts'
import { bytesColumn, storedAddress } from '../../base/store/rows.ts'
import type { Address } from '../../base/values/address.ts'
import type { Channel, Device } from '../../core/channel/channel.ts'
import {
  decodeState,
  encodeState,
  holderOf,
  type JoinKeys,
  leavesOf,
  Mls,
  type MlsState,
} from '../../core/channel/mls/mls.ts'
import type { MlsQueue } from '../../core/channel/mls-queue.ts'
import { fullDeviceId } from '../../core/channel/parts.ts'
import { onceAfterRestore, whenFoundBehind } from '../../core/channel/restored.ts'
import { LANE_BYTES, Lane } from '../../core/channel/wire.ts'
import type { Core } from '../../core/gate/core.ts'
import { groupIdSchema } from './roster.ts'
import type { Group, Rosters } from './rosters.ts'

const MIGRATIONS = [
  `CREATE TABLE chat_group_states (group_id TEXT PRIMARY KEY, state BLOB NOT NULL) STRICT;
   CREATE TABLE chat_group_tickets (
     group_id TEXT PRIMARY KEY, keyPackage BLOB NOT NULL, initKey BLOB NOT NULL, leafKey BLOB NOT NULL) STRICT;
   CREATE TABLE chat_group_joins (
     group_id TEXT NOT NULL, address TEXT NOT NULL, device TEXT, key_package BLOB,
     PRIMARY KEY (group_id, address)) STRICT`,
]

const bytesSchema = z.base64().transform((text) => Buffer.from(text, 'base64'))
const base64 = (bytes: Uint8Array): string => Buffer.from(bytes).toString('base64')

/** The current epoch of a group. */
type Epoch = { state: MlsState; lane: Lane; leaves: (Device | undefined)[] }

/** `device` is null for an address that has joined from several. It gets no leaf, so that posts go directly to them all. */
const joinRow = z.object({ address: storedAddress, device: z.string().nullable(), key_package: bytesColumn.nullable() })
const stateRow = z.object({ group_id: z.string(), state: bytesColumn })
const joinKeysRow = z.object({ keyPackage: bytesColumn, initKey: bytesColumn, leafKey: bytesColumn })

/**
 * The MLS group behind each group. The creator makes every commit and sends it directly to each member, which gives
 * the one order that MLS needs. A member with no current keys is sent posts directly, so nothing here can lose one.
 */
export class GroupKeys {
  readonly mls: Mls
  /** A payload from a group's topic. */
  readonly heard = new Emitter<{ group: string; payload: Uint8Array }>()
  readonly #core: Core
  readonly #channel: Channel
  readonly #rosters: Rosters
  readonly #mlsQueue: MlsQueue
  readonly #epochs = new Map<string, Epoch & { unsubscribe: Cancel }>()
  readonly #toCommit = new Set<string>()
  readonly #commitTimer: Timer

  constructor(core: Core, channel: Channel, rosters: Rosters, mlsQueue: MlsQueue) {
    const { store } = core
    this.mls = new Mls(core.identity, channel.device)
    this.#core = core
    this.#channel = channel
    this.#rosters = rosters
    this.#mlsQueue = mlsQueue
    this.#commitTimer = core.background.timer('group commit', () => {
      for (const id of this.#toCommit) this.#work(id, (group) => this.#commit(group))
      this.#toCommit.clear()
    })
    store.migrate('chat group keys', MIGRATIONS)
    onceAfterRestore(store, 'chat', () => {
      for (const table of ['states', 'tickets']) store.run(`DELETE FROM chat_group_${table}`)
    })
    whenFoundBehind(core, 'chat', () => {
      for (const group of rosters.all()) {
        this.#forget(group.id)
        this.#keepUp(group)
      }
    })
    rosters.changed.on((group) => this.#keepUp(group))
    rosters.ended.on((id) => {
      this.#forget(id)
      store.run('DELETE FROM chat_group_joins WHERE group_id = ?', id)
    })
    const joinSchema = z.object({ group: groupIdSchema, key_package: z.base64().max(1024).pipe(bytesSchema) })
    channel.handle('group.join', joinSchema, ({ from, body }) => this.#admit(body.group, from, body.key_package))
    const keysSchema = z.object({
      group: groupIdSchema,
      welcome: bytesSchema.optional(),
      commit: bytesSchema.optional(),
    })
    channel.handle('group.keys', keysSchema, ({ from, body }) => {
      if (rosters.find(body.group)?.creator === from.address)
        this.#work(body.group, (group) => this.#follow(group, body))
    })
    core.background.onStart(async () => {
      for (const row of store.rows(stateRow, 'SELECT * FROM chat_group_states')) {
        this.#listen(row.group_id, await this.#epochOf(decodeState(row.state)))
      }
      for (const group of rosters.all()) this.#keepUp(group)
    })
  }

  epoch(id: string): Epoch | undefined {
    return this.#epochs.get(id)
  }

  /** Keeps the state after a message was sealed or opened. False if this home has left the group meanwhile. */
  advance(id: string, state: MlsState): boolean {
    const epoch = this.#epochs.get(id)
    if (!epoch) return false
    epoch.state = state
    this.#core.store.insert('chat_group_states', { group_id: id, state: encodeState(state) }, 'replace')
    return true
  }

  #work(id: string, job: (group: Group) => Promise<void>): void {
    this.#mlsQueue.add(Symbol(), false, async () => {
      const group = this.#rosters.find(id)
      if (group?.joined) await job(group)
    })
  }

  #keepUp(group: Group): void {
    if (!group.joined) return
    if (this.#rosters.isCreator(group)) {
      this.#toCommit.add(group.id)
      this.#commitTimer.setWithin(this.#channel.pace().groupCommitMs)
    } else this.#work(group.id, (current) => this.#askToJoin(current))
  }

  #joinKeys(id: string): JoinKeys | undefined {
    return this.#core.store.row(joinKeysRow, 'SELECT * FROM chat_group_tickets WHERE group_id = ?', id)
  }

  /** Asks the creator for a leaf, unless this home has one or has asked. */
  async #askToJoin({ id, creator }: Group): Promise<void> {
    if (this.#epochs.has(id) || this.#joinKeys(id)) return
    const { keyPackage, initKey, leafKey } = await this.mls.newJoinKeys()
    this.#core.store.insert('chat_group_tickets', { group_id: id, keyPackage, initKey, leafKey })
    this.#channel.send(creator, 'group.join', { group: id, key_package: base64(keyPackage) })
  }

  /** With neither a welcome nor a commit, the creator has lost its keys and asks for new key packages. */
  async #follow(group: Group, { welcome, commit }: { welcome?: Uint8Array; commit?: Uint8Array }): Promise<void> {
    const joinKeys = this.#joinKeys(group.id)
    const epoch = this.#epochs.get(group.id)
    if (welcome) {
      const state = joinKeys && (await this.mls.join(welcome, joinKeys).catch(() => undefined))
      if (state) await this.#enter(group.id, state)
    } else if (epoch || !commit) {
      const state = epoch && commit && (await this.mls.follow(epoch.state, commit).catch(() => undefined))
      if (state) return this.#enter(group.id, state)
      this.#forget(group.id)
      await this.#askToJoin(group)
    }
  }

  #admit(id: string, from: Device, keyPackage: Uint8Array): void {
    const group = this.#rosters.find(id)
    if (!group || !this.#rosters.isCreator(group) || fullDeviceId(holderOf(keyPackage)) !== fullDeviceId(from)) return
    const { store } = this.#core
    const before = store.has('SELECT 1 FROM chat_group_joins WHERE group_id = ? AND address = ?', id, from.address)
    const isMember = group.members.includes(from.address)
    // The sender may have been restored from an old backup, and so have an old roster.
    if (before || !isMember) this.#rosters.tell(group, from.address)
    if (!isMember) return
    store.run(
      `INSERT INTO chat_group_joins (group_id, address, device, key_package) VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
       SET key_package = excluded.key_package, device = iif(device = excluded.device, device, NULL)`,
      id,
      from.address,
      from.device,
      keyPackage,
    )
    this.#keepUp(group)
  }

  /** Brings the tree in line with the roster and the joins. */
  async #commit(group: Group): Promise<void> {
    const { store } = this.#core
    const gone = 'DELETE FROM chat_group_joins WHERE group_id = ? AND address NOT IN (SELECT value FROM json_each(?))'
    store.run(gone, group.id, JSON.stringify(group.members))
    const joins = store.rows(joinRow, 'SELECT * FROM chat_group_joins WHERE group_id = ?', group.id)
    const settled = joins.filter((join) => !join.key_package).map(({ address }) => address)
    if (!this.#epochs.has(group.id)) {
      await this.#enter(group.id, await this.mls.newGroup())
      for (const address of settled) this.#channel.send(address, 'group.keys', { group: group.id })
    }
    await this.#keepOnly(group.id, settled)
    const add = joins.flatMap(({ device, key_package }) => (device && key_package) || [])
    if (add.length > 0 && !(await this.#add(group.id, add))) {
      // One bad key package must not keep the others out.
      for (const keyPackage of add) await this.#add(group.id, [keyPackage])
      await this.#keepOnly(group.id, group.members)
    }
    const done = 'UPDATE chat_group_joins SET key_package = NULL WHERE group_id = ? AND key_package = ?'
    for (const { key_package } of joins) store.run(done, group.id, key_package)
  }

  async #keepOnly(id: string, kept: Address[]): Promise<void> {
    const remove = this.#followers(id).flatMap(({ address }) => (kept.includes(address) ? [] : address))
    if (remove.length > 0) await this.#announce(id, { remove })
  }

  /**
   * Once a tree has inner keys, the library refuses some valid welcomes from a commit with no update path, and it
   * adds a path only to a commit that removes someone. So a throwaway leaf is added first, and removed here.
   */
  async #add(id: string, add: Uint8Array[]): Promise<boolean> {
    if (!this.#epochs.get(id)?.state.ratchetTree.some((node) => node?.nodeType === 'parent')) {
      return this.#announce(id, { add })
    }
    const throwaway = new Identity(newPhrase())
    await this.#announce(id, { add: [(await new Mls(throwaway, this.#channel.device).newJoinKeys()).keyPackage] })
    return this.#announce(id, { add, remove: [throwaway.address] })
  }

  #followers(id: string): Device[] {
    return (this.#epochs.get(id)?.leaves ?? []).slice(1).flatMap((leaf) => leaf ?? [])
  }

  async #announce(id: string, change: Parameters<Mls['commit']>[1]): Promise<boolean> {
    const epoch = this.#epochs.get(id)
    const made = epoch && (await this.mls.commit(epoch.state, change).catch(() => undefined))
    if (!made) return false
    const before = new Set(this.#followers(id).map(fullDeviceId))
    await this.#enter(id, made.state)
    const [commit, welcome] = [base64(made.commit), base64(made.welcome)]
    const members = this.#rosters.find(id)?.members ?? []
    for (const member of this.#followers(id).filter(({ address }) => members.includes(address))) {
      this.#channel.send(
        member,
        'group.keys',
        before.has(fullDeviceId(member)) ? { group: id, commit } : { group: id, welcome },
      )
    }
    return true
  }

  async #epochOf(state: MlsState): Promise<Epoch> {
    const lane = new Lane(await this.mls.export(state, 'logos-agent/1/group', LANE_BYTES))
    return { state, lane, leaves: leavesOf(state) }
  }

  async #enter(id: string, state: MlsState): Promise<void> {
    const epoch = await this.#epochOf(state)
    if (!this.#rosters.find(id)) return
    this.#forget(id)
    this.#listen(id, epoch)
    this.advance(id, state)
  }

  #listen(group: string, epoch: Epoch): void {
    const unsubscribe = this.#channel.listen(epoch.lane.topic, (payload) => this.heard.emit({ group, payload }))
    this.#epochs.set(group, { ...epoch, unsubscribe })
  }

  #forget(id: string): void {
    this.#epochs.get(id)?.unsubscribe()
    this.#epochs.delete(id)
    for (const table of ['states', 'tickets'])
      this.#core.store.run(`DELETE FROM chat_group_${table} WHERE group_id = ?`, id)
  }
}
