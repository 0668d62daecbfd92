import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { Throttle } from '../../base/async/throttle.ts'
import type { Timer } from '../../base/async/timer.ts'
import type { Address } from '../../base/values/address.ts'
import { addBounded } from '../../base/values/bounded-set.ts'
import type { Channel, Device } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import { groupIdOf, groupIdSchema, rosterOf, rosterSchema } from './roster.ts'
import type { Group, Rosters } from './rosters.ts'

/** One member's word is not enough: it may be the very member who was removed. */
const WITNESSES = 2
/** Anyone can send invitations. To forget a group here costs only a question. */
const MAX_CURRENT = 10_000
/** By then the channel has given the questions up. */
const ASK_AGAIN_MS = 7 * DAY_MS
/** A creator that has left a question unanswered for this long is taken to be gone. */
export const CREATOR_GONE_MS = 7 * DAY_MS
/** For each member and version of a roster. A burst of posts under an old roster needs only one reply. */
const CORRECTION_RATE = { burst: 1, intervalMs: DAY_MS }

const MIGRATIONS = [
  'CREATE TABLE chat_group_unanswered (group_id TEXT PRIMARY KEY, since INTEGER NOT NULL) STRICT, WITHOUT ROWID',
]

/** `question` comes back in the answer, so that an answer from before an absence does not count after it. */
const askSchema = z.object({
  group: groupIdSchema,
  version: z.int(),
  question: z.int().optional(),
  salt: rosterSchema.shape.salt.optional(),
})
/** `roster` is there if it is newer than the asker's. `lost` means that a restore has taken the group from its creator. */
const answerSchema = z.object({
  group: groupIdSchema,
  roster: rosterSchema.optional(),
  question: z.int().optional(),
  lost: z.boolean().optional(),
})

/** The creator is asked first, then the members. Until the last stage, a member with a newer roster has time to say so. */
type Check = {
  question: number
  stage: 'creator' | 'members' | 'waited'
  witnesses: Set<Address>
  timer: Timer
  isLost?: boolean
}

/**
 * Keeps members' rosters up to date without the creator. A home that has been away may have missed a removal, so it
 * asks before it posts. Any member passes on a newer roster to one who shows an older.
 */
export class RosterChecks {
  /** Posts to the group may leave now. */
  readonly confirmed = new Emitter<string>()
  readonly #core: Core
  readonly #channel: Channel
  readonly #rosters: Rosters
  /** The groups whose roster this home has learnt since it was last away. */
  readonly #current = new Set<string>()
  readonly #checks = new Map<string, Check>()
  readonly #corrections: Throttle

  constructor(core: Core, channel: Channel, rosters: Rosters) {
    this.#core = core
    this.#channel = channel
    this.#rosters = rosters
    this.#corrections = new Throttle(core.clock, CORRECTION_RATE)
    core.store.migrate('chat group checks', MIGRATIONS)
    rosters.changed.on(({ id }) => this.#heardFromCreator(id))
    rosters.ended.on((id) => this.#heardFromCreator(id))
    rosters.began.on((id) => addBounded(this.#current, id, MAX_CURRENT))
    channel.returned.on(() => {
      this.#current.clear()
      for (const id of [...this.#checks.keys()]) this.#begin(id)
    })
    channel.handle('group.ask', askSchema, ({ from, body }) => {
      const group = rosters.find(body.group)
      if (group) this.#answer(group, from, body.version, body.question)
      else if (this.#hasLost(body))
        channel.send(from, 'group.answer', { group: body.group, question: body.question, lost: true })
    })
    channel.handle('group.answer', answerSchema, ({ from, body }) => this.#takeAnswer(from.address, body))
  }

  /** Whether this home may post now. If not, it asks, and `confirmed` follows. */
  confirm(group: Group): boolean {
    // A creator that signs no roster answers no question either.
    if (this.#current.has(group.id) || this.#rosters.isCreator(group) || !group.signature) return true
    // Nobody can remove the creator.
    if (this.#witnessesIn(group).length === 0) return true
    if (!this.#checks.has(group.id)) this.#begin(group.id)
    return false
  }

  /** Returns whether posts were waiting for an answer. */
  forget(id: string): boolean {
    this.#current.delete(id)
    this.#checks.get(id)?.timer.clear()
    return this.#checks.delete(id)
  }

  /** A member has posted under the roster of `version`. Whoever has the older of the two gets the newer. */
  compare(group: Group, from: Device, version: number): void {
    if (version === group.version || !group.signature || !group.members.includes(from.address)) return
    if (from.address === group.creator || this.#rosters.isCreator(group)) return
    if (!this.#corrections.take(`${group.id}/${group.version}/${from.address}`)) return
    if (version < group.version) this.#answer(group, from, version)
    else this.#channel.send(from, 'group.ask', { group: group.id, version: group.version })
  }

  #hasLost({ group, salt }: z.infer<typeof askSchema>): boolean {
    const { identity, restorations } = this.#core
    const isOwn = salt !== undefined && groupIdOf(identity.address, salt) === group
    return isOwn && this.#channel.hasOneHome && restorations.latest() !== undefined
  }

  #witnessesIn(group: Group): Address[] {
    return this.#rosters.others(group).filter((member) => member !== group.creator)
  }

  #heardFromCreator(id: string): void {
    this.#core.store.run('DELETE FROM chat_group_unanswered WHERE group_id = ?', id)
  }

  /** The time is stored, so that a home which is often restarted gets there too. */
  #msUntilCreatorIsGone(id: string): number {
    const { store, clock } = this.#core
    store.insert('chat_group_unanswered', { group_id: id, since: Math.floor(clock.now()) }, 'ignore')
    return store.count('SELECT since FROM chat_group_unanswered WHERE group_id = ?', id) + CREATOR_GONE_MS - clock.now()
  }

  #answer(group: Group, to: Device, version: number, question?: number): void {
    if (group.members.includes(to.address)) {
      const roster = version < group.version ? rosterOf(group) : undefined
      this.#channel.send(to, 'group.answer', { group: group.id, roster, question })
    } else if (this.#rosters.isCreator(group)) this.#rosters.tell(group, to.address)
  }

  #takeAnswer(from: Address, { group: id, roster, question, lost }: z.infer<typeof answerSchema>): void {
    const known = this.#rosters.find(id)
    if (known && roster) this.#rosters.acceptPassedOn(known, roster)
    const check = this.#checks.get(id)
    if (!check || check.question !== question || !known?.members.includes(from)) return
    if (from === known.creator && !lost) this.#heardFromCreator(id)
    if (!lost) check.witnesses.add(from)
    else if (from === known.creator) check.isLost = true
    this.#conclude(id, check)
  }

  #begin(id: string): void {
    this.forget(id)
    const timer = this.#core.background.timer('roster check', () => this.#advance(id, check))
    const check: Check = { question: this.#channel.nextNumber(), stage: 'creator', witnesses: new Set(), timer }
    this.#checks.set(id, check)
    this.#ask(id, check)
  }

  #ask(id: string, { question, stage, timer }: Check): void {
    const group = this.#rosters.joined(id)
    const asked = this.#rosters.others(group).filter((member) => (member === group.creator) === (stage === 'creator'))
    const { version, salt } = group
    for (const member of asked) this.#channel.send(member, 'group.ask', { group: id, version, question, salt })
    timer.set(this.#channel.pace().groupRosterWaitMs)
  }

  #advance(id: string, check: Check): void {
    if (check.stage === 'creator') {
      check.stage = 'members'
      this.#ask(id, check)
    } else if (check.stage === 'members') {
      check.stage = 'waited'
      const leftMs = this.#msUntilCreatorIsGone(id)
      check.timer.set(leftMs > 0 ? Math.min(leftMs, ASK_AGAIN_MS) : ASK_AGAIN_MS)
      this.#conclude(id, check)
    } else this.#begin(id)
  }

  #conclude(id: string, check: Check): void {
    const group = this.#rosters.joined(id)
    if (!check.witnesses.has(group.creator) && !this.#isWitnessed(group, check)) return
    this.forget(id)
    this.#current.add(id)
    this.confirmed.emit(id)
  }

  /** Once no word can come from the creator, the members who are left are all that anyone can ask. */
  #isWitnessed(group: Group, { stage, witnesses, isLost }: Check): boolean {
    if (stage !== 'waited') return false
    const members = this.#witnessesIn(group)
    const answers = members.filter((member) => witnesses.has(member)).length
    if (answers >= WITNESSES || (answers === members.length && (isLost || members.length === 0))) return true
    return answers > 0 && this.#msUntilCreatorIsGone(group.id) <= 0
  }
}
