// The process in which one third-party skill runs. Its only argument is the skill's file.
import '../../base/async/polyfills.ts'
import { Socket } from 'node:net'
import { constants } from 'node:os'
import { createInterface } from 'node:readline'
import { pathToFileURL } from 'node:url'
import { inspect } from 'node:util'
import { PendingReplies } from '../../base/async/pending-replies.ts'
import { AgentError, hasCode, messageOf } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { type Reply, resultOf } from '../../base/values/reply.ts'
import type { PluginContext, PluginDefinition } from './define.ts'
import { badInput, inputSchemaOf, validate } from './definition.ts'
import type { FromSkill, ToSkill } from './messages.ts'

const agent = new Socket({ fd: 3 }).on('close', () => process.exit())

// Without a sandbox this runs under Node's permission model. That covers neither signals, which could end the agent,
// nor Unix sockets, behind which systemd, Docker and the wallet's host would act for the script.
if ('permission' in process) {
  for (const method of ['kill', '_kill', '_debugProcess']) Reflect.deleteProperty(process, method)
  const nativeUnixSocket = Object.getPrototypeOf(Reflect.get(agent, '_handle'))
  for (const method of ['connect', 'bind']) nativeUnixSocket[method] = () => -constants.errno.EACCES
}

const send = (message: FromSkill): void => void agent.write(`${JSON.stringify(message)}\n`)
const waiting = new PendingReplies<number, Reply>()
let lastId = 0

function request(message: (id: number) => FromSkill): Promise<Json> {
  const id = ++lastId
  send(message(id))
  return waiting.wait(id, undefined).then(resultOf)
}

async function run(
  skill: PluginDefinition,
  { type, params, caller, files, outputFolder }: Exclude<ToSkill, { type: 'answer' }>,
): Promise<void> {
  let running = true
  // The process may serve another caller next, who must get nothing of this call.
  const whileRunning = (message: FromSkill): FromSkill => {
    if (!running) throw new AgentError('conflict', 'This call has ended.')
    return message
  }
  const context: PluginContext = {
    caller,
    // Only a call of `price` has files without paths, and that is not given this context.
    files: files as PluginContext['files'],
    outputFolder,
    emit: (chunk) => send(whileRunning({ type: 'chunk', chunk })),
    progress: (stage, done, total) => send(whileRunning({ type: 'progress', stage, done, total })),
    charge: (amount) => send(whileRunning({ type: 'charge', amount: String(amount) })),
    ask: (question) => request((id) => whileRunning({ type: 'ask', id, question })),
    call: (name, given = {}) => request((id) => whileRunning({ type: 'call', id, skill: name, params: given })),
    badInput,
  }
  try {
    const valid = await validate(skill, params)
    const result =
      type === 'run' ? await skill.run(valid, context) : String(await skill.price?.(valid, { caller, files, badInput }))
    send({ type: 'done', result: result as Json })
  } catch (error) {
    send({
      type: 'failed',
      message: messageOf(error),
      badInput: hasCode(error, 'invalid_argument'),
      trace: inspect(error),
    })
  } finally {
    running = false
  }
}

export async function main(): Promise<void> {
  try {
    const { default: skill } = (await import(pathToFileURL(String(process.argv[2])).href)) as {
      default?: PluginDefinition
    }
    if (typeof skill?.run !== 'function')
      throw new Error('It needs `export default { name, description, input, run }`.')
    send({
      type: 'loaded',
      skill: {
        name: skill.name,
        description: skill.description,
        input: inputSchemaOf(skill),
        takesFiles: skill.takesFiles,
        givesFiles: skill.givesFiles,
        hasPrice: typeof skill.price === 'function',
      },
    })
    createInterface({ input: agent }).on('line', (line) => {
      // Only the agent writes these lines, and checking them would make every skill's process load zod.
      const message = JSON.parse(line) as ToSkill
      if (message.type !== 'answer') return run(skill, message)
      return waiting.answer(message.id, message.reply)
    })
  } catch (error) {
    const isSyntax = error instanceof SyntaxError
    send({ type: 'failed', message: messageOf(error), badInput: false, trace: isSyntax ? undefined : inspect(error) })
    // Only Node's own report of an uncaught error gives the line of a syntax error.
    if (isSyntax) throw error
    process.exit(1)
  }
}
