import type * as z from 'zod'
import { type Cancel, SECOND_MS, withTimeout } from '../../base/async/clock.ts'
import { ConcurrencyLimit } from '../../base/async/concurrency.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import { fileCallSchema, refusingStoredFiles, withFileFields, withoutFileFields } from '../tasks/files/call-fields.ts'
import type { Plugin, PluginEnvironment } from './plugin.ts'

/** How many calls of one skill run at once. More wait their turn. */
const CONCURRENT_CALLS = 16
/** Anyone can ask for a price, so that has turns of its own, and takes none from paid work. */
const CONCURRENT_QUOTES = 4

/** Makes a plugin callable, in the place of what `unloadOld` removes. Returns how to remove it again. */
export async function register(environment: PluginEnvironment, plugin: Plugin, unloadOld?: Cancel): Promise<Cancel> {
  const { name, label, description, input, price } = plugin
  const calls = new ConcurrencyLimit(CONCURRENT_CALLS)
  const quotes = new ConcurrencyLimit(CONCURRENT_QUOTES)
  const inTurn = async <Result>(
    turns: ConcurrencyLimit,
    cancel: AbortSignal,
    work: () => Promise<Result>,
  ): Promise<Result> => {
    if (!plugin.hasOwnProcess && (label ? environment.cutOff.has(label) : environment.offline().includes(name))) {
      throw new AgentError('forbidden', 'It is in offline_skills, but only a script or a command can be cut off.')
    }
    const { seconds } = environment.limits()
    const message = `It was busy with ${turns === calls ? CONCURRENT_CALLS : CONCURRENT_QUOTES} other calls for ${seconds} s.`
    // This limit ends only the wait for a turn. A call that has started has a time limit of its own.
    const wait = { timeoutMs: seconds * SECOND_MS, message, signal: cancel }
    return withTimeout(environment.core.clock, wait, (signal) => turns.run(work, { signal }))
  }
  try {
    const { patternlessValidatorOf } = await import('./input-schema.ts')
    const validator = patternlessValidatorOf(withoutFileFields(input, plugin)) as z.ZodType<JsonObject>
    const { core, files } = environment
    const asCall = (context: SkillContext, run: () => Promise<Json>): Promise<Json> =>
      environment.calls.around(context, run).catch((error: unknown) => {
        throw error instanceof AgentError ? new AgentError(error.code, `${name}: ${error.message}`) : error
      })
    // A skill may use the network, or call one that does.
    const skill = {
      name,
      description,
      effect: 'send',
      inputSchema: withFileFields(input, plugin),
      spends: () => environment.calls.mayPay(plugin),
    } as const
    const addPlain = (): Cancel =>
      core.skills.add({
        ...skill,
        input: refusingStoredFiles(validator, input),
        price: price && ((params, context) => inTurn(quotes, context.signal, () => price(params, context, []))),
        run: (params, context) =>
          asCall(context, () => inTurn(calls, context.signal, () => plugin.run(params, context))),
      })
    // Files are fetched before the call takes its turn, so that a slow sender holds up nobody else.
    const addWithFiles = (): Cancel =>
      core.skills.add({
        ...skill,
        input: fileCallSchema(validator, plugin),
        price:
          price &&
          ((call, context) => inTurn(quotes, context.signal, () => price(call.params, context, files.stated(call)))),
        run: (call, context) =>
          asCall(context, () =>
            files.lend(call, plugin, context, (lent, signal) =>
              inTurn(calls, signal, () => plugin.run(call.params, { ...context, signal }, lent)),
            ),
          ),
      })
    unloadOld?.()
    const remove = plugin.takesFiles || plugin.givesFiles ? addWithFiles() : addPlain()
    environment.privileges.loaded.set(name, plugin.sha256)
    return () => {
      remove()
      environment.privileges.loaded.delete(name)
      plugin.close?.()
    }
  } catch (error) {
    plugin.close?.()
    throw error
  }
}
