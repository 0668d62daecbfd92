import { SECOND_MS, sleep, systemClock } from '../../../base/async/clock.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { resultOf } from '../../../base/values/reply.ts'
import type { Finding } from '../../../core/gate/core.ts'
import { adviceFor } from '../../control/advice.ts'
import { describeFindings, failuresIn, HEALTH_WAIT_MS } from '../../control/checkup.ts'
import { formatTable } from '../format.ts'
import type { Invocation } from '../invocation.ts'

const LOOK_AGAIN_MS = SECOND_MS

/** Has the running agent try its vital parts, or run all its checks, for at most `waitMs`. */
export async function askChecks(invocation: Invocation, scope: 'vital' | 'all', waitMs: number): Promise<Finding[]> {
  const reply = await invocation.connected((client) => client.requestWithin(waitMs, 'checks', { scope, waitMs }))
  return withFullAdvice(invocation.home, resultOf(reply) as Finding[])
}

/** For an agent that has just started: a node that is still connecting gets `patienceMs` to come right. */
export async function settledVitals(invocation: Invocation, patienceMs: number): Promise<Finding[]> {
  const deadlineMs = systemClock.elapsedMs() + patienceMs
  for (;;) {
    const findings = await askChecks(invocation, 'vital', HEALTH_WAIT_MS)
    if (failuresIn(findings).length === 0 || systemClock.elapsedMs() >= deadlineMs) return findings
    await sleep(systemClock, LOOK_AGAIN_MS)
  }
}

export async function health(invocation: Invocation): Promise<void> {
  const findings = await askChecks(invocation, 'vital', HEALTH_WAIT_MS)
  const failures = failuresIn(findings)
  if (failures.length > 0) throw new AgentError('unavailable', describeFindings(failures))
  const warnings = findings.filter(({ state }) => state === 'warning')
  if (warnings.length > 0) invocation.output.note(formatFindings(warnings))
  invocation.output.result({ ok: true }, 'ok')
}

export function withFullAdvice(home: string, findings: Finding[]): Finding[] {
  return findings.map((finding) => ({
    ...finding,
    detail: adviceFor(home, finding.detail),
    mend: finding.mend && adviceFor(home, finding.mend),
  }))
}

export function formatFindings(findings: Finding[]): string {
  const rows = findings.flatMap(({ check, state, detail, mend }) => [
    [state, check, detail],
    ...(mend && state !== 'ok' ? [['', '', `-> ${mend}`]] : []),
  ])
  return formatTable([], rows)
}
