import { AgentError } from '../../base/values/errors.ts'
import { isSlipFor } from '../../base/values/nearest.ts'
import type { Registry } from './registry.ts'
import type { Skill } from './skill.ts'

/** They pay only fees, or what the owner has laid down. With any other spend, a buyer could have itself paid. */
const SPENDS_THAT_MAY_BE_OFFERED = ['notary.stamp', 'program.deploy', 'strategy.run', 'evm.run_strategy']

export function paysWhomItIsTold({ name, effect }: Skill): boolean {
  return effect === 'spend' && !SPENDS_THAT_MAY_BE_OFFERED.includes(name)
}

/**
 * Refuses an offer that would open the wallet, or whose name is a slip for that of a skill. Any other unknown name may
 * be a skill that is yet to be added, and `agent doctor` reports it until then.
 */
export function assertSoundOffers(skills: Registry, offered: Iterable<string>): void {
  for (const name of offered) {
    const named = skills.find(name)
    if (named && paysWhomItIsTold(named)) {
      const advice = 'Offer a skill of your own that calls it, with a grant.'
      throw new AgentError('invalid_argument', `${name} cannot be offered: a buyer could have itself paid. ${advice}`)
    }
    if (named) continue
    const meant = skills.all().find((skill) => isSlipFor(name, skill.name))
    if (meant)
      throw new AgentError('invalid_argument', `There is no skill ${name} to offer. Did you mean ${meant.name}?`)
  }
}
