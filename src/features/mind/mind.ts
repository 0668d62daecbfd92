import { wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { grantSchema, narrowGrant } from '../../core/gate/grants.ts'
import { addStandingGrants } from '../../core/gate/standing-grants.ts'
import { addConstitution } from './constitution.ts'
import { addMcpTools } from './mcp-tools.ts'
import { Memory } from './memory.ts'
import { Model } from './model.ts'
import { addModelCheck } from './model-check.ts'
import { addOwnerChat } from './owner-chat.ts'
import { addPaidChat } from './paid-chat.ts'
import { Tiers } from './tiers.ts'
import { Tools } from './tools.ts'
import { addTurnSkills } from './turn-skills.ts'
import { Turns } from './turns.ts'
import { addWeb } from './web.ts'

/** What schedules and watchers need of the mind. */
export type Mind = { model: Model; tools: Tools; turns: Turns; tiers: Tiers }

/** Lets the agent think and act on its own. At start it resumes turns, so wire it after the skills that they may call. */
export function addMind(core: Core): Mind {
  const modelSkills = core.settings.define({
    key: 'model_skills',
    description: 'The skills that the model may call: names, `family.*` or `*`.',
    schema: grantSchema,
    initial: ['*'],
    tightens: (next, current) => next.every((pattern) => narrowGrant(next, current).includes(pattern)),
  })
  const maxRounds = core.settings.define({
    key: 'turn_rounds',
    description: 'The most times that one turn asks the model.',
    schema: wholeNumber(1, 100),
    initial: 12,
    tightens: (next, current) => next < current,
  })
  const model = new Model(core)
  const tools = new Tools(core)
  const tiers = new Tiers(core, model.budget)
  const systemPrompt = addConstitution(core, new Memory(core), tiers)
  const turns = new Turns({ core, model, tools, tiers, modelSkills, maxRounds, systemPrompt })

  addModelCheck(core, model)
  addStandingGrants(core)
  addTurnSkills(core, turns)
  addOwnerChat(core, model, turns)
  addPaidChat(core, model)
  addWeb(core)
  addMcpTools(core, tools)

  core.status.push(() => ({
    model: model.name ?? null,
    model_tokens_left: model.name && model.budget.left(),
    tier: tiers.current,
    open_turns: turns.open().length,
  }))
  return { model, tools, turns, tiers }
}
