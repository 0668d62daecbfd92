import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import type { PluginDefinition } from './define.ts'
import { inputSchemaOf, shownCaller, validate } from './definition.ts'
import type { Plugin, PluginHost } from './plugin.ts'

/** A skill that a program hands to the library. It is that program's own code, so it runs in its process. */
export function inlinePlugin(host: PluginHost, skill: PluginDefinition): Plugin {
  return {
    name: skill.name,
    description: skill.description,
    input: inputSchemaOf(skill),
    async run(given, context) {
      const params = await validate(skill, given)
      try {
        const result = await skill.run(params, {
          caller: shownCaller(context.caller),
          emit: context.emit,
          ask: context.ask,
          progress: (stage, done, total) => context.progress({ stage, done, total }),
          call: (name, nested = {}) => host.callerFor(skill.name, context)(name, nested),
        })
        return JSON.parse(JSON.stringify(result ?? null)) as Json
      } catch (cause) {
        throw new AgentError('skill_failed', messageOf(cause), { cause })
      }
    },
  }
}
