import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { Throttle } from '../../base/async/throttle.ts'
import type { Timer } from '../../base/async/timer.ts'
import type { Address } from '../../base/values/address.ts'
import type { Channel, Device } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import { groupIdSchema, rosterOf, rosterSchema } from './roster.ts'
import type { Group, Rosters } from './rosters.ts'

/** One member's word is not enough: it may be the very member who was removed. */
const WITNESSES = 2
/** Anyone can send invitations. To forget a group here costs only a question. */
const MAX_CURRENT = 10_000
/** By then the channel has given the questions up. */
const ASK_AGAIN_MS = 7 * DAY_MS
/** For each member and version of a roster. A burst of posts under an old roster needs only one reply. */
const CORRECTION_RATE = { burst: 1, intervalMs: DAY_MS }

/** `question` comes back in the answer, so that an answer from before an absence does not count after it. */
const askSchema = z.object({ group: groupIdSchema, version: z.int(), question: z.int().optional() })
/** `roster` is there if it is newer than the asker's. */
const answerSchema = z.object({ group: groupIdSchema, roster: rosterSchema.optional(), question: z.int().optional() })

/** The creator is asked first, then the members. Until the last stage, a member with a newer roster has time to say so. */
type Check = { question: number; stage: 'creator' | 'members' | 'waited'; witnesses: Set<Address>; timer: Timer }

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
    rosters.began.on((id) => {
      const [oldest = id] = this.#current.add(id)
      if (this.#current.size > MAX_CURRENT) this.#current.delete(oldest)
    })
    channel.returned.on(() => {
      this.#current.clear()
      for (const id of [...this.#checks.keys()]) this.#begin(id)
    })
    channel.handle('group.ask', askSchema, ({ from, body }) => {
      const group = rosters.find(body.group)
      if (group) this.#answer(group, from, body.version, body.question)
    })
    channel.handle('group.answer', answerSchema, ({ from, body }) => this.#takeAnswer(from.address, body))
  }

  /** Whether this home may post now. If not, it asks, and `confirmed` follows. */
  confirm(group: Group): boolean {
    // A creator that signs no roster answers no question either.
    if (this.#current.has(group.id) || this.#rosters.isCreator(group) || !group.signature) return true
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

  #answer(group: Group, to: Device, version: number, question?: number): void {
    if (group.members.includes(to.address)) {
      const roster = version < group.version ? rosterOf(group) : undefined
      this.#channel.send(to, 'group.answer', { group: group.id, roster, question })
    } else if (this.#rosters.isCreator(group)) this.#rosters.tell(group, to.address)
  }

  #takeAnswer(from: Address, { group: id, roster, question }: z.infer<typeof answerSchema>): void {
    const known = this.#rosters.find(id)
    if (known && roster) this.#rosters.acceptPassedOn(known, roster)
    const check = this.#checks.get(id)
    if (!check || check.question !== question || !known?.members.includes(from)) return
    check.witnesses.add(from)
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
    for (const member of asked) this.#channel.send(member, 'group.ask', { group: id, version: group.version, question })
    timer.set(this.#channel.pace().groupRosterWaitMs)
  }

  #advance(id: string, check: Check): void {
    if (check.stage === 'creator') {
      check.stage = 'members'
      this.#ask(id, check)
    } else if (check.stage === 'members') {
      check.stage = 'waited'
      check.timer.set(ASK_AGAIN_MS)
      this.#conclude(id, check)
    } else this.#begin(id)
  }

  #conclude(id: string, { stage, witnesses }: Check): void {
    const { creator, members } = this.#rosters.joined(id)
    const isWitnessed = stage === 'waited' && members.filter((member) => witnesses.has(member)).length >= WITNESSES
    if (!witnesses.has(creator) && !isWitnessed) return
    this.forget(id)
    this.#current.add(id)
    this.confirmed.emit(id)
  }
}
