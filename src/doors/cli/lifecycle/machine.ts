// `agent list` and `agent down --all`.
import { formatAmount } from '../../../base/values/amount.ts'
import { messageOf } from '../../../base/values/errors.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import { resultOf } from '../../../base/values/reply.ts'
import { ControlClient } from '../../control/client.ts'
import { formatTable } from '../format.ts'
import type { Output } from '../output.ts'
import { stopAgent } from './down.ts'
import { knownHomes } from './known-homes.ts'

const NONE = 'This user has no agents on this machine. Start one with `agent up`.'

export async function listAgents(output: Output): Promise<void> {
  const agents = await Promise.all(
    (await knownHomes()).map(async ({ home, address, network }) => ({
      home,
      address,
      network,
      ...(await stateOf(home)),
    })),
  )
  const rows = agents.map(({ home, address, network, state, status }) => [
    status?.name ?? '-',
    state,
    network,
    typeof status?.balance === 'string' ? formatAmount(status.balance) : '-',
    home,
    address,
  ])
  output.result(
    agents,
    rows.length > 0 ? formatTable(['name', 'state', 'network', 'balance', 'home', 'address'], rows) : NONE,
  )
}

export async function stopAllAgents(output: Output): Promise<void> {
  const agents = await Promise.all(
    (await knownHomes()).map(({ home }) =>
      stopAgent(home).then(
        (stopped) => ({ home, stopped, error: undefined }),
        (error: unknown) => ({ home, stopped: false, error: messageOf(error) }),
      ),
    ),
  )
  const rows = agents.map(({ home, stopped, error }) => [home, error ?? (stopped ? 'stopped' : 'was not running')])
  output.result(agents, rows.length > 0 ? formatTable([], rows) : NONE)
  if (agents.some(({ error }) => error)) process.exitCode = 1
}

async function stateOf(home: string): Promise<{ state: string; status?: JsonObject; error?: string }> {
  try {
    const client = await ControlClient.find(home)
    if (!client) return { state: 'stopped' }
    const status = resultOf(await client.call('meta.status', {}).finally(() => client.close())) as JsonObject
    return { state: status.paused ? 'paused' : 'running', status }
  } catch (error) {
    return { state: 'not answering', error: messageOf(error) }
  }
}
