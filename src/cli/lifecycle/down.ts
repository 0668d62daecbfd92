import { ControlClient } from '../../host/control-client.ts'
import { resultOf } from '../../values/reply.ts'

/** Resolves once the home is free, with whether an agent was running. */
export async function stopAgent(home: string): Promise<boolean> {
  const client = await ControlClient.find(home)
  if (!client) return false
  resultOf(await client.request('stop'))
  await client.closed
  return true
}
