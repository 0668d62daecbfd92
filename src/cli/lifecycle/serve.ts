import { type Agent, startAgent } from '../../agent/agent.ts'
import type { Configuration } from '../../agent/flags.ts'
import { agentMethods } from '../../host/control-methods.ts'
import { type ControlServer, serveControl } from '../../host/control-server.ts'
import { messageOf } from '../../values/errors.ts'

/** Runs an agent in this process until a signal or `agent down`, then ends the process. A fatal fault rejects. */
export async function serve(
  home: string,
  configuration: Configuration,
  onReady: (agent: Agent, stop: () => void) => Promise<unknown>,
): Promise<never> {
  const agent = await startAgent({ home, ...configuration })
  const { log, store } = agent.core
  const ended = Promise.withResolvers<void>()
  const stop = (): void => ended.resolve()
  store.failed.on(ended.reject)
  process.on('SIGINT', stop).on('SIGTERM', stop).on('uncaughtException', ended.reject)
  process.on('unhandledRejection', (error) => log.error({ error: messageOf(error) }, 'unhandled rejection'))

  let control: ControlServer | undefined
  try {
    control = await serveControl(home, agentMethods(agent, stop))
    await Promise.all([onReady(agent, stop), ended.promise])
    log.info({}, 'agent stopping')
  } catch (error) {
    log.error({ error: messageOf(error) }, 'agent stopped by a fault')
    throw error
  } finally {
    // `agent down` returns when its connection closes, and by then the home must be free.
    control?.stopListening()
    await agent.stop()
    await control?.close()
  }
  process.exit()
}
