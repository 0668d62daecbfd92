import { wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { grantSchema, narrowGrant } from '../../core/gate/grants.ts'
import type { Setting } from '../../core/gate/settings.ts'
import type { WebPayer } from '../../core/payments/web-payer.ts'
import { addConstitution } from './constitution.ts'
import { Guides } from './guides.ts'
import { timeZoneSchema } from './input-schemas.ts'
import { addMcpTools } from './mcp-tools.ts'
import { Memory } from './memory.ts'
import { Model } from './model.ts'
import { addModelCheck } from './model-check.ts'
import { addOwnerChat } from './owner-chat.ts'
import { addPaidChat } from './paid-chat.ts'
import { addSignatures } from './signatures.ts'
import { Tiers } from './tiers.ts'
import { Tools } from './tools.ts'
import { addTurnSkills } from './turn-skills.ts'
import { Turns } from './turns.ts'
import { addWeb } from './web.ts'

/** What schedules and watchers need of the mind. */
export type Mind = { model: Model; tools: Tools; turns: Turns; tiers: Tiers; timeZone: Setting<string> }

/** Lets the agent think and act on its own. At start it resumes turns, so wire it after the skills that they may call. */
export function addMind(core: Core, webPayer?: WebPayer): Mind {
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
  const timeZone = core.settings.define({
    key: 'time_zone',
    description: "The owner's time zone, such as Europe/Berlin: for the model, and for new schedules that name none.",
    schema: timeZoneSchema,
    initial: 'UTC',
  })
  const model = new Model(core)
  const tools = new Tools(core)
  const tiers = new Tiers(core, model.budget)
  const guides = new Guides(core)
  const brief = addConstitution(core, { memory: new Memory(core), tiers, tools, guides, timeZone })
  const turns = new Turns({ core, model, tools, tiers, guides, modelSkills, maxRounds, brief })

  addModelCheck(core, model)
  addTurnSkills(core, turns)
  addOwnerChat(core, model, turns)
  addPaidChat(core, model, turns)
  addSignatures(core)
  addWeb(core, webPayer)
  addMcpTools(core, tools)

  core.status.push(() => ({
    model: model.name ?? null,
    model_tokens_left: model.name && model.budget.left(),
    tier: tiers.current,
    open_turns: turns.open().length,
  }))
  return { model, tools, turns, tiers, timeZone }
}
