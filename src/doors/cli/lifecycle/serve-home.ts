import type { Configuration } from '../../../agent/flags.ts'
import { needsHost, readHomeRecord } from '../../../base/store/home.ts'

export async function runsInHost(home: string, { network, connection }: Configuration): Promise<boolean> {
  const record = await readHomeRecord(home)
  return needsHost(network ?? record?.network, { ...record?.connection, ...connection })
}

/** Runs the home's agent, in this process or in Logos Core, until a signal or `agent down`. */
export async function serveHome(home: string, given: Configuration, onReady: () => Promise<unknown>): Promise<void> {
  if (await runsInHost(home, given))
    return (await import('../logoscore/supervisor.ts')).superviseHost(home, given, onReady)
  return (await import('./serve.ts')).serve(home, given, onReady)
}
