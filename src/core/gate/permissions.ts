import { type Caller, describeCaller, grantCovers } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { isAnonymous, isOutsider, setsAgentUp } from './authority.ts'
import { describeCall } from './call-words.ts'
import type { CoreSettings } from './core-settings.ts'
import { paysWhomItIsTold } from './offers.ts'
import type { Skill } from './skill.ts'

/** Whether the owner has allowed, ahead of time, exactly this action by a caller that has read outside text. */
export type StandingGrant = (caller: Caller, skill: Skill, params: Json) => boolean

/** Why a call may have been made already, without this home knowing of it, if it may. */
export type Doubt = (caller: Caller, skill: Skill, params: Json) => string | undefined

/** Who may do what. */
export class Permissions {
  readonly standingGrants: StandingGrant[] = []
  readonly doubts: Doubt[] = []
  /** Each says why a call must wait for approval even though the owner makes it, if it must. */
  readonly bindsOwnerToo: ((skill: Skill, params: Json) => string | undefined)[] = []
  readonly #settings: CoreSettings

  constructor(settings: CoreSettings) {
    this.#settings = settings
  }

  mayCall(caller: Caller, skill: Skill): boolean {
    switch (caller.kind) {
      case 'owner':
        return caller.address === this.#settings.owner.get()
      case 'operator':
        return skill.effect !== 'owner'
      case 'delegate':
        if (skill.effect === 'settings' && isOutsider(caller)) return false
        return skill.effect !== 'owner' && grantCovers(caller.grant, skill.name)
      case 'peer': {
        const price = this.#settings.offers.get().get(skill.name)
        const payable = price === 0n || (price !== undefined && !isAnonymous(caller.address))
        return payable && skill.effect !== 'owner' && skill.effect !== 'settings' && !paysWhomItIsTold(skill)
      }
    }
  }

  assertMayCall(caller: Caller, skill: Skill): void {
    if (this.mayCall(caller, skill)) return
    if (caller.kind === 'peer') throw notOnOffer(skill.name)
    const why =
      caller.kind === 'delegate' && skill.effect !== 'owner' ? 'its grant does not list it' : 'only the owner may'
    throw new AgentError('forbidden', `${skill.name} is closed to ${describeCaller(caller)}: ${why}.`)
  }

  /** Why the call must wait for the owner, if it must. Throws where it needs an owner and there is none. */
  reasonToHold(caller: Caller, skill: Skill, params: Json, parsed: unknown): string | undefined {
    const forAll = this.bindsOwnerToo.map((rule) => rule(skill, params)).find((found) => found !== undefined)
    if (forAll !== undefined || caller.kind === 'owner') return forAll
    const doubt = this.#doubtReason(caller, skill, params, parsed)
    const reason = doubt ?? settingsReason(caller, skill, parsed) ?? this.#taintReason(caller, skill, params, parsed)
    if (reason === undefined || this.#settings.owner.get() !== null) return reason
    if (setsAgentUp(caller) && doubt === undefined) return undefined
    throw new AgentError(
      'forbidden',
      `${reason} That needs an owner, and none is set: run \`agent up --owner ADDRESS\`.`,
    )
  }

  #doubtReason(caller: Caller, skill: Skill, params: Json, parsed: unknown): string | undefined {
    if (isHarmless(skill, parsed)) return undefined
    const reason = this.doubts.map((doubt) => doubt(caller, skill, params)).find((found) => found !== undefined)
    return reason && `${describeCall(skill, params, parsed)} ${reason}`
  }

  #taintReason(caller: Caller, skill: Skill, params: Json, parsed: unknown): string | undefined {
    if (caller.kind !== 'delegate' || !caller.tainted) return undefined
    if (isHarmless(skill, parsed)) return undefined
    if (this.standingGrants.some((covers) => covers(caller, skill, params))) return undefined
    const source = caller.taintSource ?? 'text from a peer, a file or the web'
    const mayBeGranted = caller.role !== 'skill' && skill.effect !== 'settings'
    const offer = mayBeGranted ? ' To always allow this, send /always and the id of this request.' : ''
    return `${describeCall(skill, params, parsed)} It was asked for after reading ${source}.${offer}`
  }
}

function isHarmless(skill: Skill, parsed: unknown): boolean {
  return (skill.effect === 'read' && !skill.sends?.(parsed)) || skill.effect === 'note'
}

/** It fails closed: a `settings` skill that declares nothing is held. */
function settingsReason(caller: Caller, skill: Skill, parsed: unknown): string | undefined {
  const loosening = skill.loosens?.(parsed)
  if (loosening !== undefined || skill.effect !== 'settings') return loosening
  if (skill.tightens?.(parsed) || skill.touchesOnlyOwn?.(parsed, caller)) return undefined
  return `It changes how the agent behaves, in something that ${describeCaller(caller)} did not set up.`
}

/** A peer gets the same answer for a private skill as for one that does not exist. */
export function notOnOffer(name: string): AgentError {
  return new AgentError('forbidden', `"${name.slice(0, 80)}" is not on offer. The agent's card lists what is.`)
}
