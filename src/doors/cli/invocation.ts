import { createReadStream } from 'node:fs'
import { type Role, resolveHome } from '../../base/store/home.ts'
import { decodeText } from '../../base/values/decode.ts'
import { AgentError, hasCode, messageOf } from '../../base/values/errors.ts'
import { type Json, MAX_ARGUMENT_BYTES, parseArguments } from '../../base/values/json.ts'
import { type Reply, resultOf } from '../../base/values/reply.ts'
import { expandTilde } from '../../base/values/typed-path.ts'
import { ControlClient, type RemoteCallOptions } from '../control/client.ts'
import { formatResult } from './format.ts'
import { Output } from './output.ts'

/** What every command has: its home, and where to print. */
export class Invocation {
  readonly home: string
  readonly output: Output

  constructor(command: { optsWithGlobals(): { home?: string; json?: boolean } }, role: Role = 'agent') {
    const { home, json = false } = command.optsWithGlobals()
    this.home = resolveHome(home, role)
    this.output = new Output(json)
  }

  async connected<T>(use: (client: ControlClient) => Promise<T>): Promise<T> {
    const client = await ControlClient.connect(this.home)
    return use(client).finally(() => client.close())
  }

  /** Runs a skill on the running agent, showing its progress. */
  call(skill: string, params: Json = {}, options: RemoteCallOptions = {}): Promise<Reply> {
    const onProgress = this.output.progress.bind(this.output)
    return this.connected((client) => client.call(skill, params, { onProgress, ...options }))
  }

  /** Like `call`, for a result whose shape the command knows. Throws a failure. */
  async result<Result = Json>(skill: string, params: Json = {}, options: RemoteCallOptions = {}): Promise<Result> {
    return resultOf(await this.call(skill, params, options)) as Result
  }
}

export async function runCall(
  invocation: Invocation,
  skill: string,
  params: string | undefined,
  key?: string,
): Promise<void> {
  invocation.output.reply(await invocation.call(skill, await readArguments(params), { key }), (result) =>
    formatResult(skill, result),
  )
}

/** A skill's arguments as typed: JSON, `@FILE`, or `@-` for standard input. */
export async function readArguments(given: string | undefined): Promise<Json> {
  if (given === undefined) return {}
  if (!given.startsWith('@')) return parseArguments(given)
  // One byte past the limit is enough for the refusal, however long the input is.
  const stream = given === '@-' ? process.stdin : createReadStream(expandTilde(given.slice(1)))
  const parts: Buffer[] = []
  let size = 0
  try {
    for await (const part of stream as AsyncIterable<Buffer>) {
      parts.push(part)
      size += part.length
      if (size > MAX_ARGUMENT_BYTES) break
    }
  } catch (error) {
    const cause = hasCode(error, 'ENOENT')
      ? 'there is no such file'
      : hasCode(error, 'EISDIR')
        ? 'it is a folder'
        : messageOf(error)
    throw new AgentError('invalid_argument', `The arguments could not be read from ${given.slice(1)}: ${cause}.`)
  }
  const bytes = Buffer.concat(parts)
  // Input over the limit may be cut inside a character, and is refused for its size.
  const text = size > MAX_ARGUMENT_BYTES ? bytes.toString() : decodeText(bytes, given)
  // A failed export leaves an empty file, and the call would then run with its defaults.
  if (text.trim() === '') throw new AgentError('invalid_argument', `${given} is empty. For no arguments, write {}.`)
  return parseArguments(text)
}

/** For `addHelpText('after', …)`. */
export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`
}
