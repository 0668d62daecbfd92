// A call with a new key is a new call. But a person who types a timed-out payment again rarely means to pay twice.
import { isObject, type Json } from '../../base/values/json.ts'
import type { Failure } from '../../base/values/reply.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Job } from '../../core/gate/jobs.ts'
import type { Registry } from '../../core/gate/registry.ts'
import { maySpend } from '../../core/gate/skill.ts'
import { hasIdempotencyKey, NOTHING_PAID } from '../../core/payments/skill-spends.ts'
import { isCommand, parseCommand } from '../mind/commands.ts'
import { describeOutcome } from './frames.ts'

/** Whether running the call twice could pay twice. A message in plain words could, through the model. */
export function couldPayTwice(skills: Registry, name: string, params: Json): boolean {
  const skill = skills.find(name)
  if (!skill || !isObject(params) || hasIdempotencyKey(skills, skill, params)) return false
  if (skill.name !== 'chat.send') {
    // A schedule or a watcher that is added twice pays twice too.
    return maySpend(skill, params) || (skill.effect === 'settings' && skill.name.endsWith('.add'))
  }
  const message = String(params.message ?? params.text).trim()
  if (!isCommand(message)) return true
  try {
    const command = parseCommand(skills, message)
    return command.kind === 'call' && couldPayTwice(skills, command.skill.name, command.params)
  } catch {
    // It fails again when it is run, and the owner is told why.
    return false
  }
}

/** The refusal of a call that looks like the earlier request `key`, unless that is known to have paid nothing. */
export function refusalAfter({ restorations }: Core, key: string, earlier: Job | undefined): Failure | undefined {
  if (!earlier && !restorations.latest()) return undefined
  if (earlier?.status === 'finished' && !earlier.reply.ok && NOTHING_PAID.includes(earlier.reply.code)) return undefined
  const outcome = !earlier
    ? 'may have run before the agent was restored'
    : earlier.status === 'running'
      ? 'is still running'
      : describeOutcome(earlier.reply)
  const error = `This was not run, because it could pay twice: you did not see the answer to the same request before. That one, with the key ${key}, ${outcome}. To get its answer, repeat it with \`--key ${key}\`. To do it again on purpose, give a new key, such as \`--key again-${key.slice(0, 8)}\`.`
  return { ok: false, code: 'conflict', error }
}
