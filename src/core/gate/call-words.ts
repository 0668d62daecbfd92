import { formatAmount } from '../../base/values/amount.ts'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import { baseUnitsSchema } from '../../base/values/schemas.ts'
import { oneLine } from '../../base/values/text.ts'
import { maySpend, type Skill } from './skill.ts'

/** The parameters with which a skill names what it may cost. Only the first is exact. */
export const COST_PARAMS = ['amount', 'max_price', 'budget', 'spend']

const SHOWN_CHARACTERS = 200

/** What a call would do and cost, in sentences for the owner. Its values are quoted, and cannot pass for our words. */
export function describeCall(skill: Skill, params: Json, parsed: unknown): string {
  const given = isObject(params) ? params : {}
  const values = Object.entries(given).map(
    ([name, value]) => `${skill.inputSchema ? quote(name) : name} ${quote(value)}`,
  )
  const details = values.length > 0 ? `, with ${new Intl.ListFormat('en').format(values)}` : ''
  // Whoever wrote a third party's skill also wrote its description.
  if (skill.inputSchema) {
    const mayPay = maySpend(skill, params) ? ' Its grant may let it spend.' : ''
    return `It runs the third-party skill ${skill.name}${details}.${mayPay}`
  }

  const [deed = ''] = skill.description.split(/\.(?:\s|$)/)
  const what = `It ${deed.charAt(0).toLowerCase()}${deed.slice(1)}${details}.`
  const cost = skill.cost?.(parsed)
  if (cost) return `${what} ${cost}`
  if (!maySpend(skill, params)) return `${what} It moves no money.`
  const costParam = COST_PARAMS.find((name) => given[name] !== undefined)
  if (costParam === undefined) return `${what} It costs what the seller or the chain asks.`
  return `${what} It costs ${costParam === 'amount' ? '' : 'at most '}${describeCost(skill, given, costParam)}.`
}

/** A bare number is known to be in LEZ only if the skill would take the same sum written in LEZ. */
function describeCost(skill: Skill, given: JsonObject, name: string): string {
  const typed = given[name]
  const amount = baseUnitsSchema.safeParse(typed).data
  if (amount === undefined) return oneLine(String(typed))
  const parsed: unknown = skill.input.safeParse({ ...given, [name]: formatAmount(amount) }).data
  const isLez = given.token === undefined && isObject(parsed) && String(parsed[name]) === String(amount)
  return isLez ? formatAmount(amount) : `${amount} base units`
}

function quote(value: Json | undefined): string {
  const text = oneLine(JSON.stringify(value) ?? '')
  return text.length > SHOWN_CHARACTERS
    ? `${text.slice(0, SHOWN_CHARACTERS)}… (${text.length} characters in all)`
    : text
}
