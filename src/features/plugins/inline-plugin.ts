import { inspect } from 'node:util'
import { AgentError, hasCode, messageOf } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { jsonSchema } from '../../base/values/schemas.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { PluginDefinition, PriceContext } from './define.ts'
import { badInput, inputSchemaOf, shownCaller, validate } from './definition.ts'
import type { Plugin, PluginEnvironment } from './plugin.ts'
import { statedAmount } from './rates.ts'
import { sha256Of } from './skill-digest.ts'

/** A skill that a program hands to the library. It is that program's own code, so it runs in its process. */
export function inlinePlugin(environment: PluginEnvironment, skill: PluginDefinition): Plugin {
  const sha256 = sha256Of(String(skill.run))
  return {
    name: skill.name,
    description: skill.description,
    input: inputSchemaOf(skill),
    sha256,
    hasOwnProcess: false,
    takesFiles: skill.takesFiles,
    givesFiles: skill.givesFiles,
    async run(given, context, lent) {
      const params = await validate(skill, given)
      return logged(async () => {
        const result = await skill.run(params, {
          caller: shownCaller(context.caller),
          files: lent?.files ?? [],
          outputFolder: lent?.outputFolder,
          emit: context.emit,
          charge: (amount) => context.charge(statedAmount(amount, 'Its charge')),
          ask: context.ask,
          progress: (stage, done, total) => context.progress({ stage, done, total }),
          call: (name, nested = {}) => environment.calls.from({ name: skill.name, sha256 }, context)(name, nested),
          badInput,
        })
        return jsonSchema.parse(JSON.parse(JSON.stringify(result ?? null)))
      })
    },
    price: skill.price && price,
  }

  async function price(
    given: JsonObject,
    { caller }: Pick<SkillContext, 'caller'>,
    files: PriceContext['files'],
  ): Promise<bigint> {
    const params = await validate(skill, given)
    return logged(async () =>
      statedAmount(await skill.price?.(params, { caller: shownCaller(caller), files, badInput }), 'Its price'),
    )
  }

  async function logged<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      return await work()
    } catch (cause) {
      environment.logs.write(skill.name, inspect(cause))
      const code = hasCode(cause, 'invalid_argument') ? 'invalid_argument' : 'skill_failed'
      throw new AgentError(code, messageOf(cause), { cause })
    }
  }
}
