import { formatAmount } from '../../../base/values/amount.ts'
import { oneLine } from '../../../base/values/text.ts'
import type { Fleet } from '../../../features/owner/device/fleet.ts'
import { formatTable } from '../format.ts'
import { formatAgents, formatPending } from './format.ts'

export function formatFleet(fleet: Fleet): string {
  if (fleet.length === 0) return formatAgents([])
  const rows = fleet.map((agent) => {
    const { current, name, address } = agent
    if ('error' in agent) return [current ? '*' : '', name, 'no answer', '-', '-', address]
    const { balance } = agent.status
    const shown = typeof balance === 'string' && /^\d+$/.test(balance) ? formatAmount(balance) : '-'
    return [current ? '*' : '', name, agent.problems.join(', ') || 'ok', shown, agent.pending.length, address]
  })
  return [formatTable(['', 'name', 'health', 'balance', 'waiting', 'address'], rows), ...failuresIn(fleet)].join('\n\n')
}

export function formatFleetPending(fleet: Fleet): string {
  const lists = fleet.flatMap((agent) =>
    'pending' in agent && agent.pending.length > 0 ? `${titleOf(agent)}\n${formatPending(agent.pending)}` : [],
  )
  const failures = failuresIn(fleet)
  const none = failures.length > 0 ? 'Nothing waits for you at the agents that answered.' : formatPending([])
  return [...(lists.length > 0 ? lists : [none]), ...failures].join('\n\n')
}

type Named = { name: string; address: string; error?: string }

export function formatEach(agents: Named[], done: string): string {
  return agents.map((agent) => `${titleOf(agent)}: ${oneLine(agent.error ?? done)}`).join('\n')
}

function failuresIn(fleet: Named[]): string[] {
  return fleet.flatMap((agent) => (agent.error ? formatEach([agent], '') : []))
}

function titleOf({ name, address }: Named): string {
  return oneLine(name ? `${name} (${address})` : address)
}
