import type { JsonObject } from '../../../base/values/json.ts'
import { describePairing, type Pairing } from '../../../features/owner/pairing-text.ts'
import { formatTable } from '../format.ts'
import type { Invocation } from '../invocation.ts'

/** What `agent up` prints once the agent answers. */
export async function greet(invocation: Invocation, state: string, more: JsonObject = {}): Promise<void> {
  const { output, home } = invocation
  const status = await invocation.result<JsonObject>('meta.status')
  const pairing = status.owner === null ? await invocation.result<Pairing>('owner.pairing_code') : undefined
  if (output.json) return output.result({ ...status, ...more, pairing })
  const parts = [`${status.name} is ${state}.`, summarise(status, home), pairing && (await describePairing(pairing))]
  output.result(null, parts.filter(Boolean).join('\n\n'))
}

export function summarise(status: JsonObject, home: string): string {
  const { per_tx_limit, per_period_limit, period_seconds } = status
  const limits =
    per_tx_limit === '0' || per_period_limit === '0'
      ? 'every spend waits for the owner'
      : `${per_tx_limit} a spend, ${per_period_limit} in ${period_seconds} s`
  return formatTable(
    [],
    [
      ['  address', status.address],
      ['  network', status.network === 'local' ? 'local (play money)' : status.network],
      ['  balance', status.balance ?? 'not known yet'],
      ['  limits', limits],
      ['  owner', status.owner ?? 'none yet'],
      ['  home', home],
    ],
  )
}
