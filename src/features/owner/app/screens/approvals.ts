import * as z from 'zod'
import { isObject, type Json, type JsonObject } from '../../../../base/values/json.ts'
import { resultWithUnits, withUnits } from '../../../../base/values/with-units.ts'
import { type Approval, approvalSchema } from '../../../../core/gate/approval-terms.ts'
import type { Remote } from './remote.ts'
import type { Line } from './shapes.ts'
import { linesOf, money } from './words.ts'

/** In a call of one of these, a bare amount is in base units of LEZ, or of the asset that the call names. */
const BASE_UNIT_SKILLS = ['meta.configure', 'wallet.send', 'agent.task', 'tab.open']

/** The held requests, each with all its terms in words. With `id` it is only that one, and no message is sent. */
export async function requests(remote: Remote, id?: string): Promise<(Approval & { lines: Line[] })[]> {
  const held = id === undefined ? await remote.device('pending') : [await remote.device('terms', { id })]
  return z
    .array(approvalSchema)
    .parse(held)
    .map((approval) => ({ ...approval, lines: linesOf(termsInWords(approval)) }))
}

function termsInWords({ kind, terms }: Approval): JsonObject {
  if (kind === 'call') return { ...terms, params: paramsInWords(String(terms.skill), terms.params ?? null) }
  const { amount, recipient, limit, ...others } = withUnits(terms)
  const isSum = typeof terms.limit === 'string' && /^\d+$/.test(terms.limit)
  // The limit that was passed may be that of the fee's asset.
  const passed = isSum ? money(String(terms.limit), terms.limit_asset?.toString()) : limit
  return { amount, recipient, ...others, limit: passed }
}

function paramsInWords(skill: string, params: Json): Json {
  if (!isObject(params) || !BASE_UNIT_SKILLS.includes(skill)) return params
  const asText = Object.entries(params).map(([key, value]) => [key, typeof value === 'number' ? String(value) : value])
  return resultWithUnits(skill, Object.fromEntries(asText))
}
