import { AgentError, messageOf } from '../../base/values/errors.ts'
import { jsonSchema } from '../../base/values/schemas.ts'
import type { PluginDefinition } from './define.ts'
import { inputSchemaOf, shownCaller, validate } from './definition.ts'
import type { Plugin, PluginEnvironment } from './plugin.ts'

/** A skill that a program hands to the library. It is that program's own code, so it runs in its process. */
export function inlinePlugin(environment: PluginEnvironment, skill: PluginDefinition): Plugin {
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
          call: (name, nested = {}) => environment.callsFrom(skill.name, context)(name, nested),
        })
        return jsonSchema.parse(JSON.parse(JSON.stringify(result ?? null)))
      } catch (cause) {
        throw new AgentError('skill_failed', messageOf(cause), { cause })
      }
    },
  }
}
