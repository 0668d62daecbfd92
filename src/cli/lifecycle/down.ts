import { ControlClient } from '../../host/control-client.ts'
import { resultOf } from '../../values/reply.ts'
import type { Invocation } from '../invocation.ts'

export async function bringDown({ home, output }: Invocation): Promise<void> {
  const client = await ControlClient.find(home)
  if (!client) return output.result({ stopped: false }, `No agent is running in ${home}.`)
  resultOf(await client.request('stop'))
  await client.closed
  output.result({ stopped: true }, 'The agent has stopped.')
}
