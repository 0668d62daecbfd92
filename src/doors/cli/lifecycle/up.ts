import { spawn } from 'node:child_process'
import { type Configuration, setupOf } from '../../../agent/flags.ts'
import { entryPath } from '../../../base/package.ts'
import { nodeProgram } from '../../../base/programs.ts'
import { readableForm } from '../../../base/store/connection.ts'
import { type HomeRecord, readHomeRecord } from '../../../base/store/home.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { type Reply, resultOf } from '../../../base/values/reply.ts'
import { adviceFor } from '../../control/advice.ts'
import { ControlClient } from '../../control/client.ts'
import type { Invocation } from '../invocation.ts'
import { hasPassphrase, passphraseToStart } from '../passphrases.ts'
import { stopAgent } from './down.ts'
import { greet } from './greeting.ts'
import { rememberHome } from './known-homes.ts'
import { runsInHost, serveHome } from './serve-home.ts'

export type Manner = 'foreground' | 'detached' | 'service'

export async function bringUp(invocation: Invocation, flags: Configuration, manner: Manner): Promise<void> {
  const { home, output } = invocation
  const record = await readHomeRecord(home)
  const running = await ControlClient.find(home)
  const isOnLogos = (flags.network ?? record?.network) === 'logos'
  const needsPassphrase = !running || (manner === 'service' && (await hasPassphrase(home)))
  const passphrase = needsPassphrase ? await passphraseToStart(home, flags.passphrase, { isOnLogos }) : flags.passphrase
  const given = { ...flags, passphrase }
  const detach = manner !== 'foreground'
  const onReady = async (): Promise<void> => {
    // A user whose own folder cannot be written, as in a container, can still run an agent.
    await rememberHome(home).catch((error: unknown) =>
      output.note(`\`agent list\` will not show it: ${messageOf(error)}`),
    )
    if (manner === 'service') return
    if (running) return greet(invocation, 'running already, and has the new flags', '')
    if (detach) return greet(invocation, 'running in the background', adviceFor(home, 'Stop it with `agent down`.'))
    return greet(invocation, 'running', 'Stop it with Ctrl-C.')
  }

  if (running) {
    await reconfigure(running, home, record, given, detach).finally(() => running.close())
    await onReady()
  } else {
    if (await runsInHost(home, given)) {
      await (await import('../logoscore/prepare.ts')).prepareHost(home, given, (text) => output.note(text))
    }
    if (detach) await startDetached(home, given).then(onReady)
    else await serveHome(home, given, onReady)
  }
  if (manner === 'service') await handToSystemd(invocation, passphrase)
}

async function reconfigure(
  client: ControlClient,
  home: string,
  record: HomeRecord | undefined,
  given: Configuration,
  detach: boolean,
): Promise<void> {
  const current: Record<string, unknown> = { network: record?.network, ...record?.connection }
  const moved = Object.entries({ network: given.network, ...given.connection }).some(
    ([name, value]) =>
      value !== undefined && ![value, readableForm(value)].map(String).includes(String(current[name] ?? '')),
  )
  if (!detach || moved) {
    const advice = moved ? 'To change how it connects, run `agent down` first.' : 'Add --detach to apply flags to it.'
    throw new AgentError('conflict', `An agent is running in ${home} already. ${adviceFor(home, advice)}`)
  }
  if (given.passphrase && !(await hasPassphrase(home))) {
    throw new AgentError('conflict', `A running agent's home cannot be encrypted. Run \`agent down\` first.`)
  }
  resultOf(await client.request('apply', setupOf(given)))
}

/** The configuration goes to the child over a pipe, so no secret shows in the list of processes. */
async function startDetached(home: string, configuration: Configuration): Promise<void> {
  const child = spawn(nodeProgram(), [entryPath('daemon'), home], {
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    cwd: '/',
  })
  child.send(configuration)
  const reply = await new Promise<Reply>((resolve, reject) => {
    child.once('message', (message) => resolve(message as Reply)).once('error', reject)
    child.once('disconnect', () =>
      reject(new AgentError('internal', adviceFor(home, 'The agent ended as it started. See `agent logs`.'))),
    )
  })
  if (child.connected) child.disconnect()
  child.unref()
  resultOf(reply)
}

/** The agent has run once by now, so its home holds the flags and is known to start. */
async function handToSystemd(invocation: Invocation, passphrase: string | undefined): Promise<void> {
  const { home, output } = invocation
  const { startService, writeService } = await import('./service.ts')
  const service = await writeService(home, passphrase)
  await stopAgent(home)
  if (!(await startService(service, home))) {
    const advice = `systemd did not start it. Run: systemctl --user daemon-reload && systemctl --user enable --now ${service.name}`
    return output.result({ unit: service.path, started: false }, `Wrote ${service.path}, but ${advice}`)
  }
  output.note(`Wrote ${service.path}. To run it while you are logged out: loginctl enable-linger`)
  await greet(invocation, `running as ${service.name}`, '', { unit: service.path, started: true })
}
