import { resultOf } from '../../../base/values/reply.ts'
import { ControlClient } from '../../control/client.ts'
import { downLogoscore } from '../logoscore/daemon.ts'

/** Resolves once the home is free, with whether anything was running. */
export async function stopAgent(home: string): Promise<boolean> {
  const client = await ControlClient.find(home)
  if (client) {
    resultOf(await client.request('stop'))
    await client.closed
  }
  return (await downLogoscore(home)) || client !== undefined
}
