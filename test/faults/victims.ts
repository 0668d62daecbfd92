import { setTimeout as pause } from 'node:timers/promises'
import { expect } from 'vitest'
import { ControlClient } from '../../src/doors/control/client.ts'
import { childrenOf, startModuleHost } from '../support/module-host.ts'
import { insist } from './workload.ts'

/** An agent that may be killed at any moment. Each of `kills` ends one of its processes, and has it come back. */
async function victim(name, home, env, kills) {
  let connecting: Promise<ControlClient | undefined> | undefined

  /** The reply, or undefined if a kill cut the call off. */
  async function attempt(skill, params = {}) {
    // A connection that is made as the agent dies may be reset.
    connecting ??= ControlClient.find(home).catch(() => undefined)
    const used = connecting
    const reply = await (await used)?.call(skill, params)
    if (reply && !['interrupted', 'not_running'].includes(reply.code)) return reply
    if (connecting === used) connecting = undefined
    await pause(50)
  }

  const { address } = await insist({ attempt }, 'meta.status')
  return { name, home, hasPassphrase: 'AGENT_PASSPHRASE' in env, address, kills, attempt }
}

export async function plainAgent(machine, env) {
  const home = machine.home('plain')
  let running = await home.up([], { env })
  return victim('plain', home.path, env, {
    async agent() {
      expect(await running.kill(), 'The agent had ended by itself.').toEqual([null, 'SIGKILL'])
      running = machine.start(['up', '--home', home.path], { env: { AGENT_PASSPHRASE: env.AGENT_PASSPHRASE ?? '' } })
    },
  })
}

export async function moduleAgent(machine, env) {
  const { path } = machine.home('module')
  const host = await startModuleHost({ env: { ...machine.env, ...env, AGENT_NETWORK: 'local', AGENT_HOME: path } })
  await host.load('agent')
  let killedChild: number
  return victim('module', path, env, {
    async child() {
      const living = () => childrenOf(host.pid('agent')).find((pid) => pid !== killedChild)
      await expect.poll(living).toBeDefined()
      killedChild = living()
      process.kill(killedChild, 'SIGKILL')
    },
    async host() {
      await host.unload('agent', 'SIGKILL')
      await host.load('agent')
    },
  })
}
