import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { inject, onTestFinished } from 'vitest'
import { systemClock } from '../../../src/base/async/clock.ts'
import { findDaemon } from '../../../src/doors/cli/logoscore/logoscore.ts'
import { BridgeBus } from '../../../src/doors/module/bridge-bus.ts'
import { childrenOf } from '../../support/module-host.ts'
import { environmentIn, startService, workFolder } from './programs.ts'

/**
 * A module bus for an adapter in the test's process. Its calls pass through our real plugin to these stock modules,
 * in a real logoscore of their own. `logoscore` runs a client command there, such as `reload-module`.
 */
export async function startHostBus(...modules: string[]) {
  const dir = workFolder('host')
  const { LOGOSCORE_BIN } = inject('parts')
  const { stockModules, relayModules } = inject('folders')
  const env = { ...environmentIn(dir), LOGOSCORE_CONFIG_DIR: join(dir, 'config'), TEST_BUS_SOCKET: join(dir, 'bus') }
  const logoscore = (...args: string[]) => promisify(execFile)(LOGOSCORE_BIN, args, { env })
  const server = createServer().listen(env.TEST_BUS_SOCKET)
  const connecting = once(server, 'connection')
  onTestFinished(() => void server.close())

  const args = ['-D', '-m', stockModules, '-m', relayModules]
  const daemon = await startService({ part: 'LOGOSCORE_BIN', args, dir, env, isReady: () => logoscore('status') })
  // Stopped in order, it takes its modules with it.
  onTestFinished(() => daemon.stop())
  for (const name of [...modules, 'agent']) await logoscore('load-module', name)

  const [relay] = await connecting
  const listeners = new Map()
  const lines = createInterface({ input: relay })
  // The relay ends with its host, and calls that are under way then time out.
  lines.on('error', () => {})
  relay.on('error', () => {})
  lines.on('line', (line) => {
    const [kind, ...frame] = JSON.parse(line)
    listeners.get(kind)?.(...frame)
  })
  const bridge = {
    send: (...frame) => void relay.write(`${JSON.stringify(frame)}\n`),
    on: (kind, listener) => void listeners.set(kind, listener),
  }
  return { bus: new BridgeBus(bridge, systemClock), logoscore, stop: daemon.stop }
}

/** `daemon`, the agent's Node `child`, or the process that hosts the module of this name. */
export type HostProcess = 'daemon' | 'child' | 'agent' | 'lez_core' | 'delivery_module'

/** The id of one of the processes that `agent up` started for this home, if it runs. */
export async function pidOf(home: string, which: HostProcess): Promise<number | undefined> {
  if (which === 'daemon') return findDaemon(home)?.pid
  const parent = await pidOf(home, which === 'child' ? 'agent' : 'daemon')
  const mark = which === 'child' ? 'dist/js/module.js' : `/${which}_plugin.so`
  return parent && childrenOf(parent).find((pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(mark))
}

export async function kill(home: string, which: HostProcess) {
  const pid = await pidOf(home, which)
  if (!pid) throw new Error(`The agent in ${home} has no process "${which}" to kill.`)
  process.kill(pid, 'SIGKILL')
}
