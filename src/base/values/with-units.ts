// Results keep amounts in base units. Before a person reads one, its amounts get their unit here.
import { formatAmountOf } from './amount.ts'
import { isObject, type Json, type JsonObject } from './json.ts'

/** The families of built-in skills whose results hold amounts. Another skill's `amount` may be anything. */
const MONEY_SKILLS = /^(agent|evm|meta|tab|wallet)\.|^program\.(call|deploy)$/
const TAB_AMOUNT_FIELD = /^(deposited|depositing|owed|reserved|returned)$/
const AMOUNT_FIELD =
  /^(allowance_left|available|limit|owed_to_us|paid|pending|received|set_aside|spent(_in_period)?|per_(tx|period)_limit)$|(^|_)(amount|balance|fees?|price)$|^(tab_)?budget$/
/** What these hold was written by a skill, a program or a peer, in units of its own. */
const FOREIGN_FIELDS = new Set(['card', 'chunk', 'data', 'input_schema', 'params', 'receipt', 'result', 'results'])

/** A skill's result for a person to read. */
export function resultWithUnits(skill: string, result: Json): Json {
  return MONEY_SKILLS.test(skill.trim().toLowerCase()) ? withUnits(result) : result
}

/** One of our own records with each amount in words. A field `asset` or `token` names the asset, else it is LEZ. */
export function withUnits(record: JsonObject): JsonObject
export function withUnits(value: Json): Json
export function withUnits(value: Json): Json {
  return convert(value, { symbol: 'LEZ' }, false)
}

function convert(value: Json, around: { symbol: string; decimals?: number }, isAmount: boolean): Json {
  if (typeof value === 'string') {
    return isAmount && /^\d+$/.test(value) ? formatAmountOf(value, around.symbol, around.decimals) : value
  }
  if (Array.isArray(value)) return value.map((item) => convert(item, around, isAmount))
  if (!isObject(value)) return value
  const symbol = value.asset ?? value.token
  const decimals = typeof value.decimals === 'number' ? value.decimals : undefined
  const asset = typeof symbol === 'string' ? { symbol, decimals } : around
  const fields = Object.entries(value).map(([name, field]) => {
    if (field === undefined || FOREIGN_FIELDS.has(name)) return [name, field]
    // A setting is listed as its `key` and its `value`.
    const holdsAmount = TAB_AMOUNT_FIELD.test(name) || AMOUNT_FIELD.test(name === 'value' ? String(value.key) : name)
    if (name === 'offers' || (name === 'value' && value.key === 'offers')) return [name, pricesIn(field)]
    // A token's fee is paid in its rail's own asset, which is named unless it is LEZ.
    const isFee = /(^|_)fee$/.test(name)
    return [name, convert(field, isFee ? { symbol: String(value.fee_asset ?? 'LEZ') } : asset, holdsAmount)]
  })
  return Object.fromEntries(fields)
}

function pricesIn(offers: Json): Json {
  if (!isObject(offers)) return offers
  const price = (given: Json | undefined): Json => convert(given ?? null, { symbol: 'LEZ' }, true)
  return Object.fromEntries(Object.entries(offers).map(([skill, given]) => [skill, price(given)]))
}
