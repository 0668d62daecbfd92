import { SECOND_MS } from '../../../base/async/clock.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import { formatSeconds } from '../../../base/values/length-of-time.ts'
import { withUnits } from '../../../base/values/with-units.ts'
import { describePairing, type Pairing } from '../../../features/owner/pairing-text.ts'
import { failuresIn } from '../../control/checkup.ts'
import { formatTable } from '../format.ts'
import type { Invocation } from '../invocation.ts'
import { findDaemon } from '../logoscore/logoscore.ts'
import { formatFindings, settledVitals } from '../operations/vitals.ts'

/** How long the nodes inside Logos Core get to find their peers, before `agent up` calls them faulty. */
const CONNECTING_MS = 15 * SECOND_MS

/** What `agent up` prints once the agent answers, with what it has just seen of messaging, storage and the wallet. */
export async function greet(invocation: Invocation, state: string, hint: string, more: JsonObject = {}): Promise<void> {
  const { output, home } = invocation
  const findings = await settledVitals(invocation, findDaemon(home) ? CONNECTING_MS : 0)
  const failed = failuresIn(findings).map(({ check }) => check)
  const status = await invocation.result<JsonObject>('meta.status')
  const pairing = status.owner === null ? await invocation.result<Pairing>('owner.pairing_code') : undefined
  if (output.json) return output.result({ ...status, ...more, healthy: failed.length === 0, findings, pairing })
  const trouble = failed.length > 0 ? `, but not all of it works: ${failed.join(', ')}` : ''
  const parts = [
    `${status.name} is ${state}${trouble}. ${hint}`.trim(),
    summarise(status, home),
    formatFindings(findings.filter((finding) => status.network === 'logos' || finding.state !== 'ok')),
    pairing && (await describePairing(pairing)),
  ]
  output.result(null, parts.filter(Boolean).join('\n\n'))
}

export function summarise(status: JsonObject, home: string): string {
  const { per_tx_limit, per_period_limit, balance } = withUnits(status)
  const limits =
    status.per_tx_limit === '0' || status.per_period_limit === '0'
      ? 'every spend waits for the owner'
      : `${per_tx_limit} a spend, ${per_period_limit} in ${formatSeconds(Number(status.period_seconds))}`
  return formatTable(
    [],
    [
      ['  address', status.address],
      ['  network', status.network === 'local' ? 'local (play money)' : status.network],
      ['  balance', balance ?? 'not known yet'],
      ['  limits', limits],
      ['  owner', status.owner ?? 'none yet'],
      ['  home', home],
    ],
  )
}
