import { createReadStream, createWriteStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import { jsonSchema, parseWith } from '../../base/values/schemas.ts'
import { MAX_PAYLOAD_BYTES } from '../../core/gate/gate.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { LentFiles } from '../tasks/files/call-files.ts'
import { plainName } from '../tasks/files/names.ts'
import { commandLaunch } from './launch.ts'
import { descriptionSchema } from './messages.ts'
import type { Plugin, PluginEnvironment } from './plugin.ts'
import { meterBy, meterRuleSchema, priceBy, priceRuleSchema, sizeOf } from './rates.ts'
import type { SkillFile } from './skill-files.ts'
import { SupervisedProcess } from './supervised-process.ts'

/** Calling one of these directly would go round the gate and the spending limits. */
const CLOSED_MODULES = ['agent', 'lez_core', 'storage_module', 'delivery_module', 'capability_module']

const manifestSchema = z
  .strictObject({
    ...descriptionSchema.shape,
    command: z.array(z.string(), 'Expected a list such as ["wc", "-w"]: no shell reads it.').min(1).optional(),
    /** The parameter whose text is the command's input, or `files` for theirs. By default it gets all the parameters as JSON. */
    stdin: z.string().optional(),
    module: z
      .string()
      .refine((name) => !CLOSED_MODULES.includes(name), 'Only the agent may call it.')
      .optional(),
    method: z.string().optional(),
    /** The parameters to pass, in order. By default the method gets all of them as one JSON text. */
    arguments: z.array(z.string()).optional(),
    price: priceRuleSchema.optional(),
    meter: meterRuleSchema.optional(),
    output: z.enum(['text', 'json', 'file']).default('text'),
    /** What the file is called, if the output is one. */
    filename: z.string().transform(plainName).default('output'),
  })
  .refine(
    ({ command, module, method }) => (command ? !module : module && method),
    'Give "command", or "module" and "method".',
  )
  .refine(({ command, output }) => command || output !== 'file', 'Only the output of a command can be a file.')
  .refine(
    ({ meter, output }) => output !== 'file' || !meter || !('field' in meter),
    'A file has no fields. Meter it by its size.',
  )

type Manifest = z.output<typeof manifestSchema>

/**
 * A skill that wraps a command or another module's method. It is a JSON file, never code, so that the owner can read
 * what it runs.
 */
export async function loadWrapper(environment: PluginEnvironment, file: SkillFile): Promise<Plugin> {
  const manifest = parseWith(manifestSchema, JSON.parse(file.text.trim()), 'It is no skill')
  const { name, description, input, price: rule, meter } = manifest
  environment.cutOff.noteName(file.label, name)
  const run = async (params: JsonObject, context: SkillContext, lent?: LentFiles): Promise<Json> => {
    const outputPath = lent?.outputFolder && join(lent.outputFolder, manifest.filename)
    const output = await (manifest.command
      ? runCommand(environment, manifest, file, { params, files: lent?.files ?? [], outputPath }, context.signal)
      : callModule(environment, manifest, params))
    const result = outputPath ? null : resultFrom(manifest, output)
    if (meter) context.charge(meterBy(meter, outputPath ? (await stat(outputPath)).size : sizeOf(output), result))
    return result
  }
  const price: Plugin['price'] = rule && (async (params, _, files) => priceBy(rule, params, files))
  const hasOwnProcess = manifest.command !== undefined
  const takesFiles = hasOwnProcess && manifest.stdin === 'files' && !isText(input, 'files')
  const givesFiles = manifest.output === 'file'
  const { label, sha256 } = file
  return { name, description, input, label, sha256, hasOwnProcess, takesFiles, givesFiles, run, price }
}

function isText({ properties }: JsonObject, name: string): boolean {
  const field = isObject(properties) ? properties[name] : undefined
  return isObject(field) && field.type === 'string'
}

function resultFrom(manifest: Manifest, output: Json): Json {
  if (typeof output !== 'string') return output
  try {
    return manifest.output === 'json' ? jsonSchema.parse(JSON.parse(output.trim())) : { output }
  } catch (error) {
    throw new AgentError('skill_failed', `Its output is not JSON: ${messageOf(error)}.`)
  }
}

async function runCommand(
  environment: PluginEnvironment,
  { name, command = [], stdin }: Manifest,
  file: SkillFile,
  { params, files, outputPath }: { params: JsonObject; files: LentFiles['files']; outputPath?: string },
  signal: AbortSignal,
): Promise<string> {
  const launch = await commandLaunch(environment, file, { name, command })
  signal.throwIfAborted()
  const process = new SupervisedProcess(launch, 'pipe', {
    clock: environment.core.clock,
    limits: environment.limits(),
    print: (text) => environment.logs.write(file.label, text),
  })
  const stopCounting = process.countDown()
  const cancel = (): void => process.kill(new AgentError('canceled', 'The call was canceled.'))
  signal.addEventListener('abort', cancel)
  let fileFailure: AgentError | undefined
  const failWith = (action: string) => (error: unknown) => {
    fileFailure = new AgentError('skill_failed', `The agent could not ${action} its file: ${messageOf(error)}.`)
    process.kill(fileFailure)
  }
  const output: Buffer[] = []
  let size = 0
  const gather = (bytes: Buffer): void => {
    size += bytes.length
    if (size <= MAX_PAYLOAD_BYTES) output.push(bytes)
    else process.kill(new AgentError('limit_exceeded', 'Its output is over 64 MiB.'))
  }
  const { stdin: input, stdout } = process.child
  const writing = outputPath && stdout && pipeline(stdout, createWriteStream(outputPath)).catch(failWith('write'))
  if (!outputPath) stdout?.on('data', gather)
  if (files.length === 0) input?.end(stdin === undefined ? JSON.stringify(params) : String(params[stdin] ?? ''))
  // A command may end without reading all of its input, and that is no failure.
  else if (input) pipeline(contentOf(files, failWith('read')), input).catch(() => {})
  await writing
  const failure = (await process.ended) ?? fileFailure
  stopCounting()
  signal.removeEventListener('abort', cancel)
  if (failure) throw failure
  return Buffer.concat(output).toString()
}

async function* contentOf(files: LentFiles['files'], onError: (error: unknown) => void): AsyncGenerator<Buffer> {
  for (const { path } of files) {
    const stream = createReadStream(path)
    yield* stream.on('error', (error) => error.name !== 'AbortError' && onError(error))
  }
}

async function callModule(environment: PluginEnvironment, manifest: Manifest, params: JsonObject): Promise<Json> {
  const { module = '', method = '' } = manifest
  const args = manifest.arguments?.map((name) => params[name] ?? null) ?? [JSON.stringify(params)]
  const answer = await environment.bus.call(module, method, args, {
    timeoutMs: environment.limits().seconds * SECOND_MS,
  })
  if (!isObject(answer) || typeof answer.success !== 'boolean') return (answer ?? null) as Json
  if (!answer.success) throw new AgentError('skill_failed', `${module}.${method} failed: ${answer.error}`)
  return answer.value ?? null
}
