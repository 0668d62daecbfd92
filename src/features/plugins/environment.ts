import * as z from 'zod'
import type { Caller } from '../../base/values/caller.ts'
import { resultOf } from '../../base/values/reply.ts'
import { jsonText, wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { ModuleBus } from '../../networks/logos/bus.ts'
import type { PluginEnvironment } from './plugin.ts'

const lower = (next: number, current: number): boolean => next < current

/** The limits and grants that the owner gives third-party skills. */
export function createPluginEnvironment(core: Core, bus: ModuleBus): PluginEnvironment {
  const seconds = core.settings.define({
    key: 'skill_seconds',
    description: 'How long one call of a third-party skill may run.',
    schema: wholeNumber(1, 86_400),
    initial: 60,
    tightens: lower,
  })
  const memoryMb = core.settings.define({
    key: 'skill_memory_mb',
    description: "How much memory a third-party skill's process may use, in MiB.",
    schema: wholeNumber(96, 65_536),
    initial: 256,
    tightens: lower,
  })
  const grants = core.settings.define<ReadonlyMap<string, string[]>>({
    key: 'skill_grants',
    description: 'The skills that each third-party skill may call: `{"report":["storage.upload","agent.*"]}`.',
    schema: jsonText(z.record(z.string(), z.array(z.string().trim().toLowerCase()))).transform(
      (record) => new Map(Object.entries(record).map(([name, grant]) => [name.trim().toLowerCase(), grant])),
    ),
    initial: new Map(),
    tightens: (next, current) =>
      [...next].every(
        ([name, grant]) => current.has(name) && grant.every((pattern) => current.get(name)?.includes(pattern)),
      ),
  })
  return {
    core,
    bus,
    limits: () => ({ seconds: seconds.get(), memoryMb: memoryMb.get() }),
    callsFrom:
      (name, { signal }) =>
      async (skill, params) => {
        const caller: Caller = {
          kind: 'delegate',
          role: 'skill',
          name,
          grant: grants.get().get(name) ?? [],
          tainted: false,
        }
        return resultOf(await core.gate.call(caller, skill, params, { signal }))
      },
  }
}
