// The agent's own skills: to run one, and to offer it to others.
import * as z from 'zod'
import { AgentError } from '../../../../base/values/errors.ts'
import { jsonObjectSchema, jsonSchema } from '../../../../base/values/schemas.ts'
import { resultWithUnits } from '../../../../base/values/with-units.ts'
import { field, fieldsOf } from './forms.ts'
import type { Action, Screen } from './remote.ts'
import { changeSetting, settingsOf } from './settings.ts'
import type { Button, Field, Row } from './shapes.ts'
import { joined, money, resultLines } from './words.ts'

const skillsSchema = z.array(
  z.object({ name: z.string(), description: z.string(), effect: z.string(), input_schema: jsonSchema }),
)

function offerButton(label: string, skill: string, price = ''): Button {
  const form = {
    title: `Offer ${skill}`,
    note: 'Any agent may then hire yours for this skill.',
    fields: [field('price', 'amount', 'Price', { value: price, help: '0 makes it free.' })],
    submit: { label: 'Offer it', action: 'change_offer', given: { skill } },
  }
  return { label, form }
}

export const skills: Screen = async (remote, { search = '' }, status) => {
  const all = await remote.read(skillsSchema, 'meta.skills')
  const offers = z.record(z.string(), z.string()).parse(status.offers)
  const offered = Object.entries(offers).map(([skill, price]): Row => {
    const withdrawal = { label: 'Withdraw', step: { action: 'change_offer', given: { skill } } }
    const buttons = [withdrawal, offerButton('Change the price', skill, money(price))]
    return { title: skill, value: price === '0' ? 'Free' : money(price), buttons }
  })
  const rows = all
    .filter(({ effect }) => effect !== 'owner')
    .filter(({ name, description }) => joined(name, description).toLowerCase().includes(search.toLowerCase()))
    .map(({ name, description }): Row => {
      const run = { label: 'Run', step: { action: 'skill_form', given: { skill: name } } }
      return { title: name, detail: description, buttons: [run, offerButton('Offer', name)] }
    })
  return {
    search: 'Search its skills',
    sections: [
      { title: 'Offered to other agents', empty: 'Nothing is on offer.', rows: offered },
      { title: 'What your agent can do', empty: 'Nothing matches.', rows },
    ],
  }
}

/** With no price, the offer is withdrawn. */
export const changeOffer: Action = async (remote, { skill }, { price }) => {
  const offers = jsonObjectSchema.parse((await settingsOf(remote)).offers)
  return changeSetting(remote, 'offers', { ...offers, [String(skill)]: price })
}

export const skillForm: Action = async (remote, { skill }) => {
  const found = (await remote.read(skillsSchema, 'meta.skills')).find(({ name }) => name === skill)
  if (!found) throw new AgentError('not_found', `The agent no longer has the skill ${skill}.`)
  const isAmount = ({ path }: Field): boolean => {
    const sample = { [path.at(-1) ?? '']: '1' }
    return found.effect === 'spend' && JSON.stringify(resultWithUnits(found.name, sample)) !== JSON.stringify(sample)
  }
  const fields = fieldsOf(found.input_schema, 'params', 'Input')
  return {
    form: {
      title: found.name,
      note:
        found.description + (found.effect === 'spend' ? ' You run it as the owner, so the limits do not hold it.' : ''),
      fields: fields.map((one) => (isAmount(one) ? { ...one, kind: 'amount' } : one)),
      submit: { label: 'Run it', action: 'run_skill', given: { skill } },
    },
  }
}

export const runSkill: Action = async (remote, given, { params }) => {
  const skill = String(given.skill)
  return { form: { title: skill, lines: resultLines(resultWithUnits(skill, await remote.call(skill, params))) } }
}
