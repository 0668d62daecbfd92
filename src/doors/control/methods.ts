import * as z from 'zod'
import type { Agent } from '../../agent/agent.ts'
import { type Reply, resultOf } from '../../base/values/reply.ts'
import { jsonObjectSchema, jsonSchema, parseWith } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { operatorKey } from '../../core/gate/jobs.ts'
import { outputSchemasOf } from '../../core/gate/output-schemas.ts'
import { foldersLeftOut } from '../../features/backup/left-out.ts'
import { checkEverything, checkVitals } from './checkup.ts'
import type { ControlMethods } from './server.ts'
import { vitalPartsOf } from './stack-checks.ts'
import { UnseenPayments } from './unseen-payments.ts'

const callSchema = z.object({
  door: z.enum(['cli', 'mcp', 'gateway']),
  skill: z.string(),
  params: jsonSchema,
  key: z.string().optional(),
  handedPaths: z.array(z.string()).optional(),
  wants: z.object({ progress: z.boolean(), chunks: z.boolean() }),
})

const setupSchema = z.object({
  settings: jsonObjectSchema.optional(),
  typedSettings: jsonObjectSchema.optional(),
  fund: z.string().optional(),
})

const checksSchema = z.object({ scope: z.enum(['vital', 'all']), waitMs: z.number().positive() })

/** `call`, which runs a skill as an operator. */
export function callMethod(core: Core): ControlMethods {
  const payments = new UnseenPayments(core)
  return {
    async call(request, { signal, emit }) {
      const { door, skill, params, key, handedPaths, wants } = parseWith(callSchema, request, 'call')
      const call = (): Promise<Reply> =>
        core.gate.call({ kind: 'operator', door }, skill, params, {
          key: operatorKey(key),
          handedPaths,
          signal,
          onProgress: wants.progress ? (progress) => emit({ progress }) : undefined,
          onChunk: wants.chunks ? (chunk) => emit({ chunk }) : undefined,
        })
      return resultOf(await payments.guard({ skill, params, key }, signal, call))
    },
  }
}

/** All that an agent's control socket serves. `stop` ends the process. */
export function agentMethods(agent: Agent, stop: () => void): ControlMethods {
  return {
    ...callMethod(agent.core),
    /** The flags of `agent up`, whose user has the home's files and so may set anything. */
    async apply(request) {
      await agent.apply(parseWith(setupSchema, request, 'apply'))
      return null
    },
    /** The findings that are ready within the given time. A check may hang with the part that it tries. */
    checks(request) {
      const { scope, waitMs } = parseWith(checksSchema, request, 'checks')
      return (scope === 'vital' ? checkVitals : checkEverything)(agent.core, vitalPartsOf(agent), waitMs)
    },
    /** What each skill answers, which the MCP server tells its clients. */
    outputSchemas: () => outputSchemasOf(agent.core.skills),
    /** Emits whenever the list of skills changes. */
    watchSkills: (_, { signal, emit }) =>
      new Promise((resolve) => {
        const stopWatching = agent.core.skills.changed.on(() => emit(null))
        signal.addEventListener('abort', () => {
          stopWatching()
          resolve(null)
        })
      }),
    /** A consistent copy of the database, for a backup. It answers with that backup's warnings. */
    snapshot(path) {
      agent.core.store.snapshot(String(path))
      return foldersLeftOut(agent.core.home, agent.core.store)
    },
    stop() {
      setImmediate(stop)
      return null
    },
  }
}
