import type { JsonObject } from '../../values/json.ts'
import { formatTable } from '../format.ts'
import type { Invocation } from '../invocation.ts'

/** What `agent up` prints once the agent answers. */
export async function greet(invocation: Invocation, state: string): Promise<void> {
  const status = await invocation.result<JsonObject>('meta.status')
  const table = formatTable(
    [],
    [
      ['  address', status.address],
      ['  network', status.network === 'local' ? 'local (play money)' : status.network],
      ['  balance', status.balance],
      ['  owner', status.owner],
      ['  home', invocation.home],
    ],
  )
  invocation.output.result(status, `${status.name} is ${state}.\n\n${table}`)
}
