// The types of `agent.call`. They exist only at compile time.
import type { Json, JsonObject } from '../../base/values/json.ts'
import type { PluginDefinition, TypedSchema } from '../../features/plugins/define.ts'
import type { Skills } from './skills.generated.ts'

export interface CallConfig {
  /** A call with a key takes effect once, however often it is repeated. */
  key?: string
  signal?: AbortSignal
  onProgress?: (progress: { stage: string; done?: number; total?: number }) => void
  onChunk?: (chunk: Json) => void
  /** Answers a skill's question. */
  ask?: (question: string) => Promise<Json>
}

/** A skill of the program that embeds the agent, whatever its parameters. */
export type OwnSkill = PluginDefinition | PluginDefinition<never>

type Signature = { params: unknown; result: unknown }

/** What the caller gives may differ from what `run` gets, as when a field has a default. */
type ParamsOf<Skill> = Skill extends { input?: TypedSchema<unknown, infer Given> | JsonObject }
  ? unknown extends Given
    ? JsonObject
    : Given
  : JsonObject

type ResultOf<Skill extends OwnSkill> =
  unknown extends Awaited<ReturnType<Skill['run']>> ? Json : Awaited<ReturnType<Skill['run']>>

/** The built-in skills, and the embedding program's own. One whose name is not known at compile time is left out. */
export type SkillsWith<Own extends readonly OwnSkill[]> = Skills & {
  [Skill in Own[number] as string extends Skill['name'] ? never : Skill['name']]: {
    params: ParamsOf<Skill>
    result: ResultOf<Skill>
  }
}

/** The parameters can be left out only if none is required. */
type Arguments<Skill> = Skill extends Signature
  ? Record<string, never> extends Skill['params']
    ? [params?: Skill['params'], options?: CallConfig]
    : [params: Skill['params'], options?: CallConfig]
  : [params?: Json, options?: CallConfig]

/** A name that is typed as any `string` is checked only when the call runs. */
export type TypedCall<Known> = <Name extends string>(
  skill: string extends Name ? Name : Name extends keyof Known ? Name : keyof Known,
  ...rest: Arguments<Name extends keyof Known ? Known[Name] : undefined>
) => Promise<Name extends keyof Known ? (Known[Name] extends Signature ? Known[Name]['result'] : never) : JsonObject>
