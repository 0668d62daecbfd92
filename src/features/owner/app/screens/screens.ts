// The three skills through which the app gets what it draws, and hands back what the person did.
import * as z from 'zod'
import { isObject, type Json } from '../../../../base/values/json.ts'
import { resultOf } from '../../../../base/values/reply.ts'
import { jsonObjectSchema } from '../../../../base/values/schemas.ts'
import { oneLine, printable } from '../../../../base/values/text.ts'
import type { Core } from '../../../../core/gate/core.ts'
import type { SkillContext } from '../../../../core/gate/skill.ts'
import { requests } from './approvals.ts'
import { contacts } from './contacts.ts'
import { fleet, pause } from './fleet.ts'
import { filledSchema, valuesOf } from './forms.ts'
import { accounts, payments, reviewPayment, tabs } from './money.ts'
import { overview } from './overview.ts'
import { changeBudgets, spending } from './policy.ts'
import { type Action, Remote } from './remote.ts'
import { allSettings, outcomeOf, reachingYou, settingForm } from './settings.ts'
import { changeOffer, runSkill, skillForm, skills } from './skills.ts'
import { answerTask, hire, market, offerForm, showTask, tasks } from './tasks.ts'
import { vault } from './vault.ts'

const SCREENS = {
  overview,
  payments,
  accounts,
  tabs,
  tasks,
  market,
  skills,
  vault,
  contacts,
  spending,
  reaching_you: reachingYou,
  all_settings: allSettings,
  fleet,
}

const call: Action = async (remote, { skill, params, said }, values) =>
  outcomeOf(await remote.call(String(skill), { ...jsonObjectSchema.parse(params), ...values }), String(said))

const ACTIONS = {
  call,
  pause,
  hire,
  review_payment: reviewPayment,
  offer_form: offerForm,
  show_task: showTask,
  answer_task: answerTask,
  skill_form: skillForm,
  run_skill: runSkill,
  change_offer: changeOffer,
  change_budgets: changeBudgets,
  setting_form: settingForm,
}

/** What comes back to us as it is. All else is only drawn. */
const RETURNED = new Set(['given', 'show', 'path', 'save'])

export function addScreens(core: Core): void {
  const common = { agent: z.string(), timeout_ms: z.number().optional() }
  const effect = 'send'
  const keyOf = <Table extends object>(table: Table) => z.enum(Object.keys(table) as (keyof Table & string)[])

  function remote({ agent, timeout_ms }: { agent: string; timeout_ms?: number }, { signal }: SkillContext): Remote {
    return new Remote(agent, core.clock.now(), signal, async (skill, params) => {
      const caller = { kind: 'operator', door: 'library' } as const
      return resultOf(await core.gate.invoke(caller, `device.${skill}`, { agent, timeout_ms, ...params }, { signal }))
    })
  }

  core.skills.add({
    name: 'device.screen',
    description: 'Gives what one screen of the app shows, in words.',
    effect,
    input: z.strictObject({
      ...common,
      screen: keyOf(SCREENS),
      chosen: z.record(z.string(), z.string().trim()).default({}),
      status: jsonObjectSchema.default({}),
    }),
    output: () => jsonObjectSchema,
    run: async ({ screen, chosen, status, ...target }, context) =>
      jsonObjectSchema.parse(drawable(await SCREENS[screen](remote(target, context), chosen, status))),
  })
  core.skills.add({
    name: 'device.act',
    description: 'Does what a button or a form of the app stands for.',
    effect,
    input: z.strictObject({
      ...common,
      action: keyOf(ACTIONS),
      given: jsonObjectSchema,
      fields: z.array(filledSchema).default([]),
    }),
    output: () => jsonObjectSchema,
    run: async ({ action, given, fields, ...target }, context) =>
      jsonObjectSchema.parse(drawable(await ACTIONS[action](remote(target, context), given, valuesOf(fields)))),
  })
  core.skills.add({
    name: 'device.requests',
    description: 'Lists the held requests, or one of them, with their terms in words.',
    effect,
    input: z.strictObject({ ...common, id: z.string().optional() }),
    output: () => z.array(jsonObjectSchema),
    run: async ({ id, ...target }, context) =>
      z.array(jsonObjectSchema).parse(drawable(await requests(remote(target, context), id))),
  })
}

/** Much of the text is other people's. Its hidden characters are shown, and only a value may have several lines. */
function drawable(value: Json, name = ''): Json {
  if (typeof value === 'string') return name === 'value' ? printable(value) : oneLine(value)
  if (Array.isArray(value)) return value.map((item) => drawable(item, name))
  if (!isObject(value)) return value
  // A field's value is typed text, and comes back too.
  const isReturned = (key: string): boolean => RETURNED.has(key) || (key === 'value' && /^(fields|options)$/.test(name))
  const entries = Object.entries(value).flatMap(([key, item]) =>
    item === undefined ? [] : [[key, isReturned(key) ? JSON.parse(JSON.stringify(item)) : drawable(item, key)]],
  )
  return Object.fromEntries(entries)
}
