import { basename, dirname, extname } from 'node:path'
import type { Cancel } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import { jsonObjectSchema } from '../../base/values/schemas.ts'
import { isPerson } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { SKILL_NAME } from './skill-files.ts'

/** The name that a file which does not load seems to declare, or else the name of the file or of its folder. */
export function likelyName(label: string, text: string): string {
  const declaration = text.slice(Math.max(0, text.indexOf('export default')))
  const declared = /\bname["']?\s*:\s*["'`]([\w.-]{1,64})["'`]/.exec(declaration)?.[1]
  return declared ?? (label === basename(label) ? basename(label, extname(label)) : dirname(label)).toLowerCase()
}

/** Puts a notice in the place of a skill that did not load, so that a person who calls it learns why. */
export function addNotLoaded(core: Core, failure: { name: string; label: string; error: string }): Cancel {
  const { name, label, error } = failure
  if (core.skills.find(name) || !SKILL_NAME.test(name)) return () => {}
  return core.skills.add({
    name,
    description: 'This third-party skill did not load. `agent doctor` says why.',
    // No skill with this effect is on the agent's card or open to a peer, so nobody pays for it.
    effect: 'settings',
    tightens: () => true,
    input: jsonObjectSchema,
    run(_, { caller }) {
      const why = isPerson(caller) ? ` ${label}: ${error}` : ''
      throw new AgentError('unknown_skill', `${name} did not load.${why}`)
    },
  })
}
