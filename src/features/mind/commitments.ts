// Authority comes from the owner's words. Before a turn reads outside text it may commit to what it will do
// afterwards, and each commitment then lets one matching call run unasked.
import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import { jsonObjectSchema, jsonText, parseWith } from '../../base/values/schemas.ts'
import type { Registry } from '../../core/gate/registry.ts'
import type { Skill } from '../../core/gate/skill.ts'
import { matches, patternsSchema } from '../../core/gate/standing-grants.ts'
import { PLAN_CALLS, type Tools } from './tools.ts'
import type { Commitment, PlannedCall, Turn } from './turn.ts'

const MAX_COMMITMENTS = 16

/** What outside text may fill in freely. It never chooses who gets something, how much, or which file leaves. */
const OPEN_PARAMS: Record<string, string[]> = {
  'agent.delegate': ['params'],
  'agent.task': ['params'],
  'lmao.task': ['message'],
  'messaging.send': ['message'],
  'model.ask': ['prompt'],
  'storage.download': ['address'],
  'storage.upload': ['data'],
}
const OPEN_IN_THIRD_PARTY_SKILLS = ['body', 'content', 'message', 'query', 'text']

const planSchema = z.object({
  calls: jsonText(z.array(z.object({ tool: z.string(), params: jsonText(jsonObjectSchema).default({}) }))),
})

/** Reads the arguments of `plan_calls`. Throws, in words that let the model mend its plan, if it is too loose. */
export function readPlan(skills: Registry, tools: Tools, turn: Turn, given: Json): Commitment[] {
  const { calls } = parseWith(planSchema, given, PLAN_CALLS)
  if (calls.length + (turn.commitments?.length ?? 0) > MAX_COMMITMENTS) {
    throw new AgentError('limit_exceeded', `A turn can plan ${MAX_COMMITMENTS} calls.`)
  }
  return calls.map(({ tool, params }) => {
    const call = tools.callOf(tool, params)
    const skill = skills.find(call.skill)
    if (!skill) throw new AgentError('unknown_skill', `There is no tool "${tool.slice(0, 80)}".`)
    const patterns = parseWith(patternsSchema, call.params, tool)
    const loose = openParamsOf(patterns).find((name) => !mayBeOpen(skill, name, patterns))
    if (loose === undefined) return { skill: skill.name, params: patterns }
    const advice =
      'Give the value or the bounds that the owner named. If there are none, leave the call out of the plan.'
    throw new AgentError('invalid_argument', `${tool}: ${loose} cannot be {"$any":true}. ${advice}`)
  })
}

/** Uses up the commitment that covers the call, if there is one. */
export function takeCommitment(turn: Turn, call: PlannedCall, skill: Skill): boolean {
  // Outside text could have had the turn read something private, in order to have it put into the open text.
  const mayLeak = turn.hasReadOnOutsideWord === true && skill.effect !== 'write'
  const covers = (commitment: Commitment): boolean =>
    commitment.skill === skill.name &&
    !commitment.isUsed &&
    !(mayLeak && openParamsOf(commitment.params).length > 0) &&
    matches(commitment.params, call.params)
  const commitment = turn.commitments?.find(covers)
  if (commitment) commitment.isUsed = true
  return commitment !== undefined
}

function mayBeOpen(skill: Skill, name: string, patterns: JsonObject): boolean {
  // Without a path, a download hands its content to the model.
  if (skill.name === 'storage.download' && !(typeof patterns.path === 'string' && patterns.path)) return false
  return (skill.inputSchema ? OPEN_IN_THIRD_PARTY_SKILLS : (OPEN_PARAMS[skill.name] ?? [])).includes(name)
}

function openParamsOf(patterns: JsonObject): string[] {
  const isOpen = (pattern: Json | undefined): boolean =>
    typeof pattern === 'object' &&
    pattern !== null &&
    ((isObject(pattern) && '$any' in pattern) || Object.values(pattern).some(isOpen))
  return Object.keys(patterns).filter((name) => isOpen(patterns[name]))
}
