import * as z from 'zod'
import { LmaoKeys } from '../../src/lmao/keys.ts'
import type { Core } from '../../src/skills/core.ts'
import { AgentError } from '../../src/values/errors.ts'

/** The fixtures were captured with this identity, so that what LMAO encrypted to it can be read again. */
export const FIXTURE_PHRASE = `${'abandon '.repeat(23)}art`

export const EXPOSING = { lmao: true, lmao_skills: 'shout', offers: 'shout=0' }

export const idOf = (core: Core) => new LmaoKeys(core.identity).agentId

/** Adds the skills that the tests expose. Returns the texts that `shout` has been run with. */
export function addTestSkills(core: Core) {
  const shouted: string[] = []
  core.skills.add({
    name: 'shout',
    description: 'Says it louder.',
    effect: 'read',
    input: z.strictObject({ text: z.string() }),
    run({ text }, { signal }) {
      shouted.push(text)
      if (text === 'refuse') throw new AgentError('invalid_argument', 'Not that.')
      if (text === 'break') throw new Error('ENOENT: /home/someone/secret')
      if (text === 'hang') return new Promise((_, reject) => signal.addEventListener('abort', reject))
      return text.toUpperCase()
    },
  })
  core.skills.add({
    name: 'count',
    description: 'Counts aloud.',
    effect: 'read',
    input: z.strictObject({ to: z.coerce.number() }),
    run({ to }, { emit }) {
      for (let number = 1; number <= to; number++) emit(`${number} `)
      return null
    },
  })
  return shouted
}
