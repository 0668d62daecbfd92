import { AgentError } from '../../base/values/errors.ts'
import { isSlipFor } from '../../base/values/nearest.ts'
import type { Registry } from './registry.ts'

/**
 * Refuses an offer whose name is a slip for that of a skill. Any other unknown name may be a skill that is yet to be
 * added, and `agent doctor` reports it until then.
 */
export function assertNoMisspeltOffer(skills: Registry, offered: Iterable<string>): void {
  for (const name of offered) {
    if (skills.find(name)) continue
    const meant = skills.all().find((skill) => isSlipFor(name, skill.name))
    if (meant)
      throw new AgentError('invalid_argument', `There is no skill ${name} to offer. Did you mean ${meant.name}?`)
  }
}
