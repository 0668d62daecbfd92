import type { Json, JsonObject } from '../../base/values/json.ts'

/** Whole base units, or text such as `"0.5 LEZ"`. */
export type StatedAmount = number | bigint | string

/** A file of the call. `name` is the sender's, made safe to use as the name of a file. */
export interface PluginFile {
  readonly name: string
  readonly size: number
  readonly path: string
}

/** What `price` knows. No file has been fetched yet, and one that turns out to have another size is refused. */
export interface PriceContext extends Pick<PluginContext, 'caller' | 'badInput'> {
  readonly files: readonly Omit<PluginFile, 'path'>[]
}

/** What a third-party skill can do besides compute. It holds no key. */
export interface PluginContext {
  /** Who asked. A peer's `address` is authenticated unless it starts with `anonymous:`. */
  readonly caller: { kind: 'owner' | 'operator' | 'delegate' | 'peer'; address?: string }
  /** With `takesFiles`: the files to read, in the order in which they were sent. */
  readonly files: readonly PluginFile[]
  /** With `givesFiles`: an empty folder. Each file that the call leaves there is a part of its result. */
  readonly outputFolder?: string
  /** Sends one part of a streamed result. */
  emit(chunk: Json): void
  progress(stage: string, done?: number, total?: number): void
  /** Says what the call has really cost in all. A buyer pays that, or the price if it is less. */
  charge(amount: StatedAmount): void
  /** Puts a question to the caller, and waits for the answer. */
  ask(question: string): Promise<Json>
  /** Runs another skill that the owner has granted to this one, within the agent's limits. */
  call(skill: string, params?: Json): Promise<Json>
  /** An error to throw when the input is at fault. A buyer is shown its message, and that of no other error. */
  badInput(message: string): Error
}

/** A schema of zod 4, or of any library that follows Standard Schema and Standard JSON Schema. */
export interface TypedSchema<Output, Input = unknown> {
  readonly '~standard': {
    readonly types?: { readonly input: Input; readonly output: Output } | undefined
    validate(value: unknown): Validation<Output> | Promise<Validation<Output>>
    readonly jsonSchema: { input(options: { target: 'draft-2020-12' }): Record<string, unknown> }
  }
}

type Validation<Output> = { value: Output; issues?: undefined } | { issues: readonly { message: string }[] }

export interface PluginDefinition<
  Params = JsonObject,
  Given = unknown,
  Result = unknown,
  Name extends string = string,
> {
  name: Name
  description: string
  /** Without it, any object is accepted. */
  input?: TypedSchema<Params, Given> | JsonObject
  /** It needs at least one file, and gets them as `context.files`. */
  takesFiles?: boolean
  /** It may write files in `context.outputFolder`. */
  givesFiles?: boolean
  /** What this request costs a buyer, up to the price of the offer. It runs before anything is paid. */
  price?(params: Params, context: PriceContext): StatedAmount | Promise<StatedAmount>
  run(params: Params, context: PluginContext): Result
}

/** Gives `run` the type of its parameters, and `agent.call` the types of the whole skill. It changes nothing, so a skill works without it. */
export function defineSkill<Params = JsonObject, Given = JsonObject, Result = unknown, Name extends string = string>(
  skill: PluginDefinition<Params, Given, Result, Name>,
): PluginDefinition<Params, Given, Result, Name> {
  return skill
}
