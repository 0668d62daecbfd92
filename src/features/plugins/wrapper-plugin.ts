import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import { jsonSchema, parseWith } from '../../base/values/schemas.ts'
import { MAX_PAYLOAD_BYTES } from '../../core/gate/gate.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import { commandLaunch } from './launch.ts'
import { descriptionSchema } from './messages.ts'
import type { Plugin, PluginEnvironment } from './plugin.ts'
import { meterBy, meterRuleSchema, priceBy, priceRuleSchema } from './rates.ts'
import type { SkillFile } from './skill-files.ts'
import { SupervisedProcess } from './supervised-process.ts'

/** Calling one of these directly would go round the gate and the spending limits. */
const CLOSED_MODULES = ['agent', 'lez_core', 'storage_module', 'delivery_module', 'capability_module']

const manifestSchema = z
  .strictObject({
    ...descriptionSchema.shape,
    command: z.array(z.string(), 'Expected a list such as ["wc", "-w"]: no shell reads it.').min(1).optional(),
    /** The parameter whose text is the command's input. By default it gets all the parameters as JSON. */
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
    output: z.enum(['text', 'json']).default('text'),
  })
  .refine(
    ({ command, module, method }) => (command ? !module : module && method),
    'Give "command", or "module" and "method".',
  )

type Manifest = z.output<typeof manifestSchema>

/**
 * A skill that wraps a command or another module's method. It is a JSON file, never code, so that the owner can read
 * what it runs.
 */
export async function loadWrapper(environment: PluginEnvironment, file: SkillFile): Promise<Plugin> {
  const manifest = parseWith(manifestSchema, JSON.parse(file.text.trim()), 'It is no skill')
  const { name, description, input, price: rule, meter } = manifest
  const run = async (params: JsonObject, context: SkillContext): Promise<Json> => {
    const output = await (manifest.command
      ? runCommand(environment, manifest, file, params, context.signal)
      : callModule(environment, manifest, params))
    const result = resultFrom(manifest, output)
    if (meter) context.charge(meterBy(meter, output, result))
    return result
  }
  const price: Plugin['price'] = rule && (async (params) => priceBy(rule, params))
  return { name, description, input, sha256: file.sha256, hasOwnProcess: manifest.command !== undefined, run, price }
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
  params: JsonObject,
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
  const output: Buffer[] = []
  let size = 0
  process.child.stdout?.on('data', (bytes: Buffer) => {
    size += bytes.length
    if (size <= MAX_PAYLOAD_BYTES) output.push(bytes)
    else process.kill(new AgentError('limit_exceeded', 'Its output is over 64 MiB.'))
  })
  process.child.stdin?.end(stdin === undefined ? JSON.stringify(params) : String(params[stdin] ?? ''))
  const failure = await process.ended
  stopCounting()
  signal.removeEventListener('abort', cancel)
  if (failure) throw failure
  return Buffer.concat(output).toString()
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
