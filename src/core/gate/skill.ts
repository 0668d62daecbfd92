import type * as z from 'zod'
import type { Caller } from '../../base/values/caller.ts'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'

/**
 * The most that a skill can do. The gate decides from this alone, so a new skill cannot miss a rule.
 *
 * - `read`: changes nothing and sends nothing that the caller chose.
 * - `note`: keeps text for the agent's own use, together with where it came from.
 * - `write`: changes what the agent stores.
 * - `send`: lets something that the caller chose leave the agent (messages, shares, web requests).
 * - `spend`: can move money.
 * - `settings`: changes how the agent behaves later. Unless the skill declares otherwise, it waits for the owner.
 * - `owner`: only the owner may call it.
 */
export const EFFECTS = ['read', 'note', 'write', 'send', 'spend', 'settings', 'owner'] as const
export type Effect = (typeof EFFECTS)[number]

export type Progress = { stage: string; done?: number; total?: number }

/** What a door may add to a call. */
export interface CallOptions {
  /**
   * Makes the call a durable job under this id: it takes effect once, however often it is repeated, and it is taken
   * up again after a restart. A call with the same key and another skill or other parameters is a `conflict`.
   */
  key?: string
  signal?: AbortSignal
  onProgress?: (progress: Progress) => void
  /** Takes the parts of a streamed result. */
  onChunk?: (chunk: Json) => void
  /** Takes what a metered skill says that the call has cost. */
  onCharge?: (amount: bigint) => void
  /** Puts a question to the caller. */
  ask?: (question: string) => Promise<Json>
  /** Absolute paths outside the files folder that the CLI's user, or our own code, hands to this call. */
  handedPaths?: readonly string[]
}

export interface SkillContext {
  readonly caller: Caller
  /** Unique to this call, and the same when a job is resumed. */
  readonly key: string
  /** The owner approved exactly these parameters. */
  readonly approved: boolean
  /** Aborts when the caller cancels or the agent stops. */
  readonly signal: AbortSignal
  readonly handedPaths: readonly string[]
  progress(progress: Progress): void
  emit(chunk: Json): void
  /** For a skill that is sold: what the call has really cost in all. The buyer pays that, or the price if it is less. */
  charge(amount: bigint): void
  /** Rejects with `unsupported` when the caller cannot answer. */
  ask(question: string): Promise<Json>
}

export interface Skill<Params = unknown, Result extends Json = Json> {
  /** Lower case, such as `wallet.send`. */
  readonly name: string
  readonly description: string
  readonly effect: Effect
  /** A `z.strictObject` with each field described. Fields stand in the order that positional module methods use. */
  readonly input: z.ZodType<Params>
  /**
   * The shape of its result, from which the library's types are generated. Every built-in skill has one. It is a
   * function so that starting the agent builds none of them.
   */
  output?(): z.ZodType<Result>
  /** The JSON Schema to publish, where `input` was made from one. */
  readonly inputSchema?: JsonObject
  /** Other spellings of parameters, such as `{ to: 'recipient' }`. */
  readonly aliases?: Readonly<Record<string, string>>
  /** Its results and errors never hold text from a peer, a file or the web. */
  readonly trustedResult?: boolean
  /** Running it again with the same `context.key` repeats no effect. Others fail as `interrupted` after a crash. */
  readonly resumable?: boolean
  /** What it has begun goes on when its caller stops waiting, so `canceled` is not its outcome. */
  readonly outlivesCall?: boolean
  /** Its parameters carry a key of their own, such as a buyer's payment, so the same request never pays twice. */
  readonly repeatsSafely?: boolean
  /** For a `read` that can ask the network: whether these parameters would leave the agent, as a `send`'s do. */
  sends?(params: Params): boolean
  /** For a skill that is no `spend`: whether a call with these unchecked parameters may pay, and must be guarded as one. */
  spends?(given: JsonObject): boolean
  /** A sentence for the owner on what the call costs, where its effect and its plain parameters would mislead. */
  cost?(params: Params): string | undefined
  /** Why these parameters would widen what the agent may do, if they would. Such a call needs the owner. */
  loosens?(params: Params): string | undefined
  /**
   * Whether these parameters leave the agent able to do no more than before. A `settings` call needs the owner
   * unless this or `touchesOnlyOwn` says yes.
   */
  tightens?(params: Params): boolean
  /** Whether the call makes something new for its caller, or changes only what that caller made. */
  touchesOnlyOwn?(params: Params, caller: Caller): boolean
  /** What this request costs a buyer, or with `charge` the most. The offer's price is then only the ceiling. */
  price?(params: Params, context: Pick<SkillContext, 'caller' | 'signal'>): bigint | Promise<bigint>
  /** Throws an `AgentError` for every failure that a user can cause. */
  run(params: Params, context: SkillContext): NoInfer<Result> | Promise<NoInfer<Result>>
}

/** Whether this call can move money, so that making it twice could pay twice. */
export function maySpend(skill: Skill | undefined, params: Json | undefined): boolean {
  return skill?.effect === 'spend' || skill?.spends?.(isObject(params) ? params : {}) === true
}

/** A skill's name as a model's tool. Model providers refuse dots in tool names. */
export function toolName(skill: string): string {
  return skill.replaceAll('.', '_')
}

/** Models write `null` for a parameter that they do not use. It is kept only where the schema requires or names it. */
export function withoutUnsetParams(schema: Json | undefined, params: Json): Json {
  if (!isObject(schema) || !isObject(schema.properties) || !isObject(params)) return params
  const { properties, required } = schema
  const takesNull = (name: string): boolean => {
    const field = properties[name]
    const ways = isObject(field) && Array.isArray(field.anyOf) ? field.anyOf : [field]
    const isRequired = Array.isArray(required) && required.includes(name)
    return isRequired || ways.some((way) => isObject(way) && [way.type].flat().includes('null'))
  }
  const given = Object.entries(params).filter(([name, value]) => value !== null || takesNull(name))
  return Object.fromEntries(given.map(([name, value]) => [name, withoutUnsetParams(properties[name], value ?? null)]))
}
