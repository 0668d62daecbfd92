import { wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { Routines } from '../automation/routines.ts'
import { addSchedules } from '../automation/schedules.ts'
import { addWatchers } from '../automation/watchers.ts'
import { addChat } from './chat.ts'
import { addConstitution } from './constitution.ts'
import { addStandingGrants, grantSchema, narrow } from './grants.ts'
import { addMcpTools } from './mcp-tools.ts'
import { Memory } from './memory.ts'
import { Model } from './model.ts'
import { addPaidChat } from './paid-chat.ts'
import { Tiers } from './tiers.ts'
import { Tools } from './tools.ts'
import { addTurnSkills } from './turn-skills.ts'
import { Turns } from './turns.ts'
import { addWeb } from './web.ts'

/** Lets the agent think and act on its own. Wire it last: at start it resumes turns, which may call any skill. */
export function addMind(core: Core): void {
  const modelSkills = core.settings.define({
    key: 'model_skills',
    description: 'The skills that the model may call: names, `family.*` or `*`.',
    schema: grantSchema,
    initial: ['*'],
    tightens: (next, current) => next.every((entry) => narrow(next, current).includes(entry)),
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
  const routines = new Routines(core, { model, turns, tiers })

  addStandingGrants(core)
  addTurnSkills(core, turns)
  addChat(core, model, turns)
  addPaidChat(core, model)
  addSchedules(core, routines)
  addWatchers(core, routines)
  addWeb(core)
  addMcpTools(core, tools)

  core.status.push(() => ({
    model: model.name ?? null,
    model_tokens_left: model.name && model.budget.left(),
    tier: tiers.current,
    open_turns: turns.open().length,
  }))
}
