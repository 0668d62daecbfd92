import { formatAmountOf } from '../../../base/values/amount.ts'
import type { PeerRecord } from './peer-records.ts'

/** A seller's record as a short phrase, such as "12 done, 1 failed, 2.5 s on average, owes us 5". */
export function describeSeller({ as_seller: tasks, owes_us, gone_since }: PeerRecord): string {
  return [...describeTasks(tasks), owes_us && `owes us ${describeSums(owes_us)}`, gone_since && 'stopped answering']
    .filter(Boolean)
    .join(', ')
}

export function describeBuyer({ as_buyer: tasks, we_owe }: PeerRecord): string {
  return [...describeTasks(tasks), we_owe && `we owe it ${describeSums(we_owe)}`].filter(Boolean).join(', ')
}

function describeTasks(tasks: PeerRecord['as_seller']): (string | false)[] {
  if (!tasks) return []
  const { completed, failed, refunded, average_ms } = tasks
  return [
    `${completed} done`,
    failed > 0 && `${failed} failed`,
    refunded > 0 && `${refunded} refunded`,
    average_ms !== undefined && `${Number((average_ms / 1000).toPrecision(2))} s on average`,
  ]
}

function describeSums(sums: Record<string, string>): string {
  return Object.entries(sums)
    .map(([asset, amount]) => formatAmountOf(amount, asset))
    .join(' and ')
}
