import { type Clock, within } from '../../base/async/clock.ts'
import { VERSION } from '../../base/package.ts'
import { AgentError } from '../../base/values/errors.ts'
import { type Json, type JsonObject, parseArguments } from '../../base/values/json.ts'
import { failureOf, resultOf } from '../../base/values/reply.ts'
import { checkVitals, describeFindings, failuresIn, HEALTH_WAIT_MS, VITAL_PARTS } from '../control/checkup.ts'
import { nameArguments, POSITIONAL } from './positional.ts'
import type { Roles } from './roles.ts'
import { ANSWER_WITHIN_MS, CALLER, SkillCalls } from './skill-calls.ts'

type Method = (args: Json[], callId: number) => JsonObject | Promise<JsonObject>

const OK = { ok: true }

/** The methods of the module and of the C library. The function that this returns never rejects. */
export function moduleMethods(
  roles: Pick<Roles, 'core' | 'owner' | 'wantsAgent'>,
  clock: Clock,
): (callId: number, method: string, argsJson: string) => Promise<JsonObject> {
  const skills = new SkillCalls(clock, () => roles.core())
  const inTime = <T>(work: T | Promise<T>): Promise<T> =>
    within(clock, ANSWER_WITHIN_MS, Promise.resolve(work), 'The module is still busy with this. Try again.')
  const catalogue = async (): Promise<JsonObject> => ({
    ...OK,
    skills: (await inTime(roles.core())).skills.catalogue(),
  })

  const methods = new Map<string, Method>(
    Object.entries({
      agentVersionJson: () => ({ ...OK, version: VERSION }),
      async health() {
        if (!(await roles.wantsAgent())) return OK
        const checking = Promise.resolve(roles.core()).then((core) => checkVitals(core, VITAL_PARTS, HEALTH_WAIT_MS))
        const failures = failuresIn(await inTime(checking))
        if (failures.length > 0) throw new AgentError('unavailable', describeFindings(failures))
        return OK
      },
      skillsJson: catalogue,
      async startSessionJson() {
        await inTime(roles.core())
        return OK
      },
      invokeSkillJson: ([name, params], callId) => skills.run(callId, textOf(name), parseArguments(textOf(params))),
      ownerJson: ([method, params]) =>
        inTime(roles.owner().then((owner) => owner.request(textOf(method), textOf(params)))),
      async collectOpenMetricsText() {
        if (!(await roles.wantsAgent())) throw new AgentError('not_running', 'This module runs no agent.')
        const { gate } = await inTime(roles.core())
        return { ...OK, result: resultOf(await gate.call(CALLER, 'meta.metrics', {})) }
      },
      makeReplyPublic: ([callId]) => ({ ok: skills.makePublic(Number(callId)) }),
    } satisfies Record<string, Method>),
  )
  for (const [skill, names] of Object.entries(POSITIONAL)) {
    methods.set(skill.replace('.', '_'), (args, callId) => skills.run(callId, skill, nameArguments(names, args)))
  }

  return async (callId, name, argsJson) => {
    try {
      const method = methods.get(name)
      if (!method)
        throw new AgentError('unsupported', `There is no method "${name.slice(0, 80)}". Try invokeSkillJson.`)
      return await method(argumentsOf(argsJson), callId)
    } catch (error) {
      return failureOf(error)
    }
  }
}

function argumentsOf(argsJson: string): Json[] {
  try {
    const args: unknown = JSON.parse(argsJson)
    if (Array.isArray(args)) return args
  } catch {
    // Reported below, without the parser's quotation of what may be private.
  }
  throw new AgentError('invalid_argument', "A method's arguments must be a JSON array.")
}

function textOf(value: Json = ''): string {
  if (typeof value === 'string') return value
  throw new AgentError('invalid_argument', 'The name and the JSON arguments are each passed as one string.')
}
