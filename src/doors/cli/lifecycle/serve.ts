import type { Configuration } from '../../../agent/flags.ts'
import { type RunningAgent, runAgent } from '../../control/running-agent.ts'

/** Runs an agent in this process until a signal or `agent down`. A fault rejects. */
export async function serve(
  home: string,
  configuration: Configuration,
  onReady: (running: RunningAgent) => Promise<unknown>,
): Promise<void> {
  const running = await runAgent({ home, ...configuration })
  const stop = (): void => running.stop()
  process.on('SIGINT', stop).on('SIGTERM', stop)
  onReady(running).catch(running.stop)
  // A library's leftover timer must not keep a stopped agent's process alive.
  await running.ended.finally(() => setTimeout(() => process.exit(), 50).unref())
}
