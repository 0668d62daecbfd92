import { type Agent, type AgentOptions, startAgent } from '../../agent/agent.ts'
import { messageOf } from '../../base/values/errors.ts'
import { agentMethods } from './methods.ts'
import { serveControl } from './server.ts'
import { addStackChecks } from './stack-checks.ts'

export interface RunningAgent {
  agent: Agent
  /** Resolves once the agent has stopped, by `stop` or `agent down`. Rejects if a fault stopped it. */
  ended: Promise<void>
  stop(fault?: unknown): void
}

/** Starts an agent that has this process to itself, and serves its control socket. */
export async function runAgent(options: AgentOptions): Promise<RunningAgent> {
  const agent = await startAgent(options)
  addStackChecks(agent)
  const { log, store } = agent.core
  const { promise: stopAsked, resolve: stop } = Promise.withResolvers<unknown>()
  const control = await serveControl(
    options.home,
    agentMethods(agent, () => stop(undefined)),
  ).catch(async (error) => {
    await agent.stop()
    throw error
  })
  store.failed.on(stop)
  process.on('uncaughtException', stop)
  process.on('unhandledRejection', (error) => log.error({ error: messageOf(error) }, 'unhandled rejection'))

  const ended = stopAsked.then(async (fault) => {
    if (fault) log.error({ error: messageOf(fault) }, 'agent stopped by a fault')
    else log.info({}, 'agent stopping')
    // `agent down` returns when its connection closes, and by then the home must be free.
    control.stopListening()
    await agent.stop()
    await control.close()
    if (fault) throw fault
  })
  return { agent, ended, stop }
}
