import { SECOND_MS, within } from '../../base/async/clock.ts'
import { messageOf } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import type { Core, Finding } from '../../core/gate/core.ts'

type Check = Core['checks'][number]

/** The parts that an agent cannot work without, by the names of their findings. */
export const VITAL_PARTS = ['messaging', 'storage', 'wallet'] as const
export type VitalPart = (typeof VITAL_PARTS)[number]

/** Findings that come with a part's own, and say as much about whether it works. */
const RELATED: Record<VitalPart, string[]> = {
  messaging: ['rate-limit membership'],
  storage: ['storage reach'],
  wallet: ['wallet module', 'chain', 'memory'],
}

export const HEALTH_WAIT_MS = 10 * SECOND_MS

const THROWN = 'check'

/** How long a slow check keeps the next from starting. */
const HEAD_START_MS = SECOND_MS / 2

/** Callers share a check that is under way, so that those of a part that hangs do not pile up. */
const underWay = new WeakMap<Check, Promise<Finding[]>>()
/** Checks that have turned out to be about something else than a vital part. */
const notVital = new WeakSet<Check>()

/** Every finding that is ready within `waitMs`, and a line for what is not. */
export async function checkEverything(core: Core, parts: readonly VitalPart[], waitMs: number): Promise<Finding[]> {
  const results: (Finding[] | undefined)[] = core.checks.map(() => undefined)
  const all = core.checks.map(async (check, index) => {
    results[index] = await run(check)
  })
  await waitAtMost(core, waitMs, Promise.all(all))
  const findings = results.flatMap((found) => found ?? [])
  const silent = silentParts(core, parts, findings, waitMs)
  const otherCount = results.filter((found) => found === undefined).length - silent.length
  if (otherCount <= 0) return [...findings, ...silent]
  const detail = `Other checks that gave no answer within ${waitMs / SECOND_MS} s: ${otherCount}.`
  return [...findings, ...silent, { check: 'checks', state: 'warning', detail, mend: 'See `agent logs`.' }]
}

/**
 * What the checks of these parts see now. A check says what it is about only by its findings. So they are started in
 * order until the parts have answered, which spares those that are wired later, such as the request to the model's server.
 */
export async function checkVitals(core: Core, parts: readonly VitalPart[], waitMs: number): Promise<Finding[]> {
  const deadlineMs = core.clock.elapsedMs() + waitMs
  const leftMs = (): number => deadlineMs - core.clock.elapsedMs()
  const findings: Finding[] = []
  const started: Promise<unknown>[] = []
  for (const check of core.checks.filter((candidate) => !notVital.has(candidate))) {
    if (parts.every((part) => findings.some((finding) => finding.check === part))) break
    const done = run(check).then((found) => {
      findings.push(...found)
      if (found.length > 0 && !found.some(mayBeVital)) notVital.add(check)
    })
    started.push(done)
    await waitAtMost(core, Math.min(HEAD_START_MS, leftMs()), done)
  }
  await waitAtMost(core, leftMs(), Promise.all(started))
  const names = parts.flatMap((part) => [part, ...RELATED[part]])
  return [...findings.filter(({ check }) => names.includes(check)), ...silentParts(core, parts, findings, waitMs)]
}

export function failuresIn(findings: readonly Finding[]): Finding[] {
  return findings.filter(({ state }) => state === 'failed')
}

/** For an error message. */
export function describeFindings(findings: readonly Finding[]): string {
  return findings.map(({ check, detail, mend }) => [`${check}: ${detail}`, mend].join(' ').trim()).join('\n')
}

/** A check that threw has not said what it is about. */
function mayBeVital({ check }: Finding): boolean {
  return check === THROWN || VITAL_PARTS.some((part) => check === part || RELATED[part].includes(check))
}

function run(check: Check): Promise<Finding[]> {
  const running =
    underWay.get(check) ??
    Promise.resolve()
      .then(check)
      .catch((error: unknown): Finding[] => [{ check: THROWN, state: 'failed', detail: messageOf(error) }])
      .finally(() => underWay.delete(check))
  underWay.set(check, running)
  return running
}

async function waitAtMost(core: Core, waitMs: number, work: Promise<unknown>): Promise<void> {
  await within(core.clock, waitMs, work, 'The checks are slow.').catch(() => {})
}

function silentParts(core: Core, parts: readonly VitalPart[], findings: Finding[], waitMs: number): Finding[] {
  return parts
    .filter((part) => !findings.some(({ check }) => check === part))
    .map((part): Finding => {
      const detail = `It gave no answer within ${waitMs / SECOND_MS} s.`
      if (part !== 'wallet' || !isWalletBusy(core)) {
        return { check: part, state: 'failed', detail, mend: 'See `agent logs`.' }
      }
      // A supervisor that restarted the agent now would only make that work begin again.
      const busy = `${detail} It is busy with a payment, or with its first reading of the chain.`
      return { check: part, state: 'warning', detail: busy, mend: 'Wait. A proof can take many minutes.' }
    })
}

/** A proof, or reading a long chain, holds the wallet for many minutes. */
function isWalletBusy(core: Core): boolean {
  const status: JsonObject = Object.assign({}, ...core.status.map((fields) => fields()))
  return status.wallet === 'opening' || (status.wallet === 'ready' && Number(status.pending_payments) > 0)
}
