import { isAbsolute } from 'node:path'
import * as z from 'zod'
import type { Address } from '../../base/values/address.ts'
import { parseAmount } from '../../base/values/amount.ts'
import { secondsSchema } from '../../base/values/duration.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json, parseArguments } from '../../base/values/json.ts'
import { addressSchema, flagSchema, jsonSchema, parsedBy } from '../../base/values/schemas.ts'
import type { Setting, Settings } from './settings.ts'

/** The settings that the gate itself reads, or that several capabilities share. */
export interface CoreSettings {
  name: Setting<string>
  owner: Setting<Address | null>
  /** Skill name to price. */
  offers: Setting<ReadonlyMap<string, bigint>>
  paused: Setting<boolean>
  approvalSeconds: Setting<number>
  /** `null` stands for `files` in the home. */
  filesDir: Setting<string | null>
}

export const folderSchema = z.string().trim().refine(isAbsolute, 'Expected an absolute path.').nullable()

export function defineCoreSettings(settings: Settings, self: Address): CoreSettings {
  return {
    name: settings.define({
      key: 'name',
      description: 'What the agent calls itself on its card.',
      schema: z.string().trim().min(1).max(80),
      initial: `agent-${self.slice(-6)}`,
    }),
    owner: settings.define<Address | null>({
      key: 'owner',
      aliases: ['owner_address'],
      description: 'The address of the person who approves spends and changes limits.',
      schema: addressSchema.refine((address) => address !== self, 'An agent cannot be its own owner.'),
      initial: null,
    }),
    offers: settings.define<ReadonlyMap<string, bigint>>({
      key: 'offers',
      description: 'The skills that other agents may hire, with prices: `{"echo":"5"}` or `echo=5,ping=0`.',
      schema: jsonSchema.transform(parsedBy(parseOffers)),
      initial: new Map(),
      tightens: (next, current) => [...next].every(([skill, price]) => price === current.get(skill)),
    }),
    paused: settings.define({
      key: 'paused',
      description: 'While true, the agent starts no turn and no spend.',
      schema: flagSchema,
      initial: false,
      tightens: (next) => next,
    }),
    approvalSeconds: settings.define({
      key: 'approval_seconds',
      description: 'How long a held request waits for the owner before it expires.',
      schema: secondsSchema(1, 30 * 86_400),
      initial: 86_400,
      tightens: (next, current) => next < current,
    }),
    filesDir: settings.define({
      key: 'files_dir',
      description: 'The folder that paths in skills stay inside. By default, `files` in the home.',
      schema: folderSchema,
      initial: null,
    }),
  }
}

function parseOffers(given: Json): Map<string, bigint> {
  const value = typeof given === 'string' && /^\s*[[{]/.test(given) ? parseArguments(given) : given
  const pairs = isObject(value)
    ? Object.entries(value)
    : String(value)
        .split(',')
        .filter((offer) => offer.trim() !== '')
        .map((offer) => offer.split('='))
  const offers = new Map<string, bigint>()
  for (const [skill, price, ...rest] of pairs) {
    if (!skill?.trim() || price === undefined || rest.length > 0) {
      throw new AgentError('invalid_argument', `Write each offer as SKILL=PRICE, such as ${skill?.trim() || 'echo'}=5.`)
    }
    const [name, amount] = [skill.trim().toLowerCase(), parseAmount(price)]
    if ((offers.get(name) ?? amount) !== amount)
      throw new AgentError('invalid_argument', `${name} has two prices. Give one.`)
    offers.set(name, amount)
  }
  return offers
}
