import { ControlClient } from '../../host/control-client.ts'
import { resultOf } from '../../values/reply.ts'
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
