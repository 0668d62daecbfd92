import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import type { Core } from '../../../core/gate/core.ts'
import { toolServerLaunch } from '../../plugins/sandbox/tool-server.ts'
import type { CommandTarget, Target, UrlTarget } from './target.ts'

/** `count` is how many notices of this kind it stands for. */
export type Notification = { agent: string; kind: string; count: number; text: string }

/** Rejects unless the target took it. No error repeats the URL, which is often the only secret that guards it. */
export function deliver(core: Core, target: Target, notification: Notification, signal: AbortSignal): Promise<void> {
  return 'url' in target ? post(target, notification, signal) : run(core, target, notification, signal)
}

async function post(
  { url, format, headers }: UrlTarget,
  notification: Notification,
  signal: AbortSignal,
): Promise<void> {
  const isText = format ? format === 'text' : new URL(url).hostname.startsWith('ntfy.')
  const response = await fetch(url, {
    method: 'POST',
    headers: { 'content-type': isText ? 'text/plain; charset=utf-8' : 'application/json', ...headers },
    body: isText ? notification.text : JSON.stringify(notification),
    // Following a redirect would carry the headers to another URL.
    redirect: 'manual',
    signal,
  }).catch((error: Error) => {
    signal.throwIfAborted()
    throw new AgentError('unavailable', `The URL could not be reached: ${messageOf(error.cause ?? error)}`)
  })
  await response.body?.cancel()
  if (!response.ok) throw new AgentError('unavailable', `The URL answered with the status ${response.status}.`)
}

/** The text goes to standard input, and is never part of the command. */
async function run(core: Core, target: CommandTarget, notification: Notification, signal: AbortSignal): Promise<void> {
  const { command, cwd, env } = await toolServerLaunch(core, target)
  const [program = '', ...args] = command
  const variables = { ...env, NOTIFY_KIND: notification.kind, NOTIFY_TEXT: notification.text }
  const running = promisify(execFile)(program, args, { cwd, env: variables, signal, killSignal: 'SIGKILL' })
  // A command that takes the text from its variable may end without reading it.
  running.child.stdin?.on('error', () => {}).end(`${notification.text}\n`)
  await running.catch((error: { code?: unknown; stderr?: string }) => {
    signal.throwIfAborted()
    const lastLine = error.stderr?.trim().split('\n').at(-1)?.slice(0, 300) ?? ''
    throw new AgentError('unavailable', `The command ended with ${error.code}. ${lastLine}`.trim())
  })
}
