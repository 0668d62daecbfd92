import type { Configuration } from '../../../agent/flags.ts'
import { type HostedAgent, hostAgent } from '../../control/hosted-agent.ts'

/** Runs an agent in this process until a signal or `agent down`. A fault rejects. */
export async function serve(
  home: string,
  configuration: Configuration,
  onReady: (hosted: HostedAgent) => Promise<unknown>,
): Promise<void> {
  const hosted = await hostAgent({ home, ...configuration })
  const stop = (): void => hosted.stop()
  process.on('SIGINT', stop).on('SIGTERM', stop)
  onReady(hosted).catch(hosted.stop)
  // A library's leftover timer must not keep a stopped agent's process alive.
  await hosted.ended.finally(() => setTimeout(() => process.exit(), 50).unref())
}
