// What a caller's identity entitles it to inside a skill that it may run. Skills ask these questions, and do not look
// at the kind of caller themselves. Whether it may run the skill at all is decided in permissions.ts.
import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { SkillContext } from './skill.ts'

export function isOwner(caller: Caller): boolean {
  return caller.kind === 'owner'
}

/** The owner, or someone on the agent's machine: never the model, a schedule, a skill or another agent. */
export function isPerson(caller: Caller): boolean {
  return caller.kind === 'owner' || caller.kind === 'operator'
}

/** Whoever may decide in the owner's place while the agent has none. */
export function setsAgentUp(caller: Caller): boolean {
  return caller.kind === 'operator' && ['cli', 'module', 'library'].includes(caller.door)
}

/** The address of the other agent that makes the call, or on whose behalf a delegate makes it. */
export function peerBehind(caller: Caller): string | undefined {
  if (caller.kind === 'peer') return caller.address
  return caller.kind === 'delegate' ? caller.actsFor : undefined
}

/**
 * Another agent, or a delegate that works for one. It is told nothing about this agent's own affairs, such as totals
 * or the cause of a failure.
 */
export function isOutsider(caller: Caller): boolean {
  return peerBehind(caller) !== undefined
}

/** Whether the caller's words are the owner's own, or follow from nothing else. */
export function speaksForOwner(caller: Caller): boolean {
  if (isOutsider(caller)) return false
  return caller.kind === 'owner' || (caller.kind === 'delegate' && caller.role !== 'skill' && !caller.tainted)
}

/** The model, while it works for the owner and not for a peer. */
export function isOwnersModel(caller: Caller): boolean {
  return caller.kind === 'delegate' && caller.role === 'model' && !isOutsider(caller)
}

/** Whether the owner asked for exactly this call, or approved it. */
export function hasOwnersWord({ caller, approved }: Pick<SkillContext, 'caller' | 'approved'>): boolean {
  return approved || isOwner(caller)
}

/** Whether an answer reaches the caller alone. Other doors would show it to a model, or broadcast it on the host. */
export function mayBeShownSecrets(caller: Caller): boolean {
  return caller.kind === 'operator' && (caller.door === 'cli' || caller.door === 'library')
}

/** The skills that a delegate is confined to, which also bind whatever it sets up. Other callers have no grant. */
export function grantOf(caller: Caller): string[] | undefined {
  return caller.kind === 'delegate' ? caller.grant : undefined
}

/** The name by which a standing grant picks out one delegate. */
export function delegateNameOf(caller: Caller): string | undefined {
  return caller.kind === 'delegate' ? caller.name : undefined
}

/** The name of the delegate that makes the call, and of each that set it to work. */
export function delegatesBehind(caller: Caller): string[] {
  return caller.kind === 'delegate' ? [caller.name, ...(caller.drivenBy ?? [])] : []
}

/** The peer whose own files are all that the call may see. Every other caller sees the agent's. */
export function tenantOf(caller: Caller): string | undefined {
  const peer = peerBehind(caller)
  if (peer === undefined || !isAnonymous(peer)) return peer
  throw new AgentError('forbidden', 'The vault is closed to senders who cannot prove who they are.')
}

/**
 * Whether the caller may learn the outcome of a job, which can hold a private file. An outsider may only if the job is
 * a request that was held for that same peer, whose `requester` is known.
 */
export function maySeeJob(caller: Caller, id: string, requester: Caller | undefined): boolean {
  const peer = peerBehind(caller)
  if (peer !== undefined) return requester !== undefined && peerBehind(requester) === peer
  return isOwner(caller) || !id.startsWith('owner:')
}

/** The same for two callers only if they are one, whatever each has read or is granted. It may be stored. */
export function identityOf(caller: Caller): string {
  if (caller.kind === 'delegate') return JSON.stringify([caller.kind, caller.role, caller.name, caller.actsFor])
  return JSON.stringify([caller.kind, caller.kind === 'operator' ? caller.door : caller.address])
}

/** Each peer and each delegate has idempotency keys of its own. The owner and operators share theirs. */
export function keyScopeOf(caller: Caller): string[] {
  const peer = peerBehind(caller)
  if (peer !== undefined) return [peer]
  return caller.kind === 'delegate' ? [caller.role, caller.name] : []
}

/**
 * A third-party skill as the caller of other skills. It works for whoever drives it, and its input is outside text if
 * a peer or a tainted delegate chose it, unless the owner has approved that input.
 */
export function skillDrivenBy(
  { caller: driver, approved }: Pick<SkillContext, 'caller' | 'approved'>,
  name: string,
  grant: string[],
): Caller {
  const drivenBy = driver.kind === 'delegate' ? delegatesBehind(driver) : undefined
  const skill = {
    kind: 'delegate',
    role: 'skill',
    name,
    grant,
    actsFor: peerBehind(driver),
    taskId: taskBehind(driver),
    drivenBy,
  } as const
  if (driver.kind === 'peer') return { ...skill, tainted: true, taintSource: `a task from ${driver.address}` }
  if (driver.kind !== 'delegate' || !driver.tainted || approved) return { ...skill, tainted: false }
  return { ...skill, tainted: true, taintSource: driver.taintSource }
}

/** The served task for which the call is made. Whatever the call hires is a part of that task. */
export function taskBehind(caller: Caller): string | undefined {
  return 'taskId' in caller ? caller.taskId : undefined
}

/** Whether a third-party skill makes the call for another agent. */
export function isSkillForPeer(caller: Caller): boolean {
  return caller.kind === 'delegate' && caller.role === 'skill' && isOutsider(caller)
}

/** Whether nothing proves that a peer is who it says. */
export function isAnonymous(peer: string): boolean {
  return peer.startsWith('anonymous:')
}
