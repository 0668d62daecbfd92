import { spawn } from 'node:child_process'
import type { Configuration } from '../../agent/flags.ts'
import { ControlClient } from '../../host/control-client.ts'
import { readHomeRecord } from '../../store/home.ts'
import { AgentError } from '../../values/errors.ts'
import { entryPath } from '../../values/package.ts'
import { type Reply, resultOf } from '../../values/reply.ts'
import type { Invocation } from '../invocation.ts'
import { greet } from './greeting.ts'

export async function bringUp(invocation: Invocation, given: Configuration, how: { detach?: boolean }): Promise<void> {
  const { home } = invocation
  const running = await ControlClient.find(home)
  if (running) {
    await reconfigure(running, home, given, how.detach).finally(() => running.close())
    return greet(invocation, 'running already; the flags were applied')
  }
  if (how.detach) {
    await startDetached(home, given)
    return greet(invocation, 'running in the background; stop it with `agent down`')
  }
  const { serve } = await import('./serve.ts')
  await serve(home, given, () => greet(invocation, 'running; stop it with Ctrl-C'))
}

async function reconfigure(client: ControlClient, home: string, given: Configuration, detach = false): Promise<void> {
  const record = await readHomeRecord(home)
  const moved = Object.entries({ network: given.network, ...given.connection }).some(([name, value]) => {
    const current: Record<string, unknown> = { network: record?.network, ...record?.connection }
    return value !== undefined && String(value) !== String(current[name] ?? '')
  })
  if (!detach || moved) {
    const advice = moved ? 'To change how it connects, run `agent down` first.' : 'Add --detach to apply flags to it.'
    throw new AgentError('conflict', `An agent is running in ${home} already. ${advice}`)
  }
  resultOf(await client.request('apply', { settings: given.settings, fund: given.fund }))
}

/** The configuration goes to the child over a pipe, so no secret shows in the list of processes. */
async function startDetached(home: string, configuration: Configuration): Promise<void> {
  const child = spawn(process.execPath, [entryPath('daemon'), home], {
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    cwd: '/',
  })
  child.send(configuration)
  const reply = await new Promise<Reply>((resolve, reject) => {
    child.once('message', (message) => resolve(message as Reply)).once('error', reject)
    child.once('disconnect', () =>
      reject(new AgentError('internal', 'The agent ended as it started. See `agent logs`.')),
    )
  })
  if (child.connected) child.disconnect()
  child.unref()
  resultOf(reply)
}
