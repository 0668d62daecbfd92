import { setTimeout as pause } from 'node:timers/promises'
import { ControlClient } from '../../src/host/control-client.ts'

/** Whether a kill, and not the agent, is the cause of this failure. */
const wasCutOff = (reply) => !reply.ok && ['interrupted', 'not_running'].includes(reply.code)

/** An agent that may be killed at any moment. Each of `kills` ends one of its processes, and has it come back. */
function victim(name, address, kills, attempt) {
  return {
    ...{ name, address, kills },
    /** The reply, or undefined if the call was cut off. */
    async attempt(skill, params = {}) {
      const reply = await attempt(skill, params)
      if (!wasCutOff(reply)) return reply
      await pause(20)
    },
  }
}

/** `agent up`, called over its control socket. */
export async function plainAgent(machine, name, env) {
  const home = machine.home(name)
  let running = await home.up([], { env })
  const { address } = running
  let connecting: Promise<ControlClient | undefined> | undefined

  async function agent() {
    const [code, signal] = await running.kill()
    if (signal !== 'SIGKILL') throw new Error(`${name} had ended by itself, with code ${code}.`)
    running = machine.start(['up', '--home', home.path])
  }

  return victim(name, address, { agent }, async (skill, params) => {
    connecting ??= ControlClient.find(home.path).catch(() => undefined)
    const used = connecting
    const reply = (await (await used)?.call(skill, params)) ?? { ok: false, code: 'not_running' }
    if (wasCutOff(reply) && connecting === used) connecting = undefined
    return reply
  })
}
