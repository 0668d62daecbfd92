import { execFile } from 'node:child_process'
import { stat, statfs } from 'node:fs/promises'
import { promisify } from 'node:util'
import { SECOND_MS, systemClock, within } from '../../../base/async/clock.ts'
import { type HomeRecord, homeFiles, needsHost, readHomeRecord } from '../../../base/store/home.ts'
import { hasCode, messageOf } from '../../../base/values/errors.ts'
import { resultOf } from '../../../base/values/reply.ts'
import { formatBytes } from '../../../base/values/size.ts'
import type { Finding } from '../../../core/gate/core.ts'
import type { Invocation } from '../invocation.ts'
import { logoscoreFindings } from '../logoscore/findings.ts'
import { moneyFacts } from './going-live.ts'
import { askChecks, formatFindings, withFullAdvice } from './vitals.ts'

const MIB = 1024 * 1024
/** A messaging store refuses messages stamped further than this from its own clock. */
const CLOCK_TOLERANCE_MS = 20_000
const CHECKS_WAIT_MS = 45 * SECOND_MS
const ACCOUNT_WAIT_MS = 5 * SECOND_MS

export async function doctor(invocation: Invocation): Promise<void> {
  const { home, output } = invocation
  const record = await readHomeRecord(home)
  const found: Finding[] = record
    ? (
        await Promise.all([
          checkHome(home),
          checkDisk(home),
          checkClock(home, record),
          checkHost(home, record),
          checkAgent(invocation),
          stateFacts(invocation, record),
        ])
      ).flat()
    : [{ check: 'home', state: 'failed', detail: `${home} holds no agent.`, mend: 'Run `agent up`, or pass --home.' }]
  const findings = withFullAdvice(home, found)
  const ok = findings.every((finding) => finding.state !== 'failed')
  if (!ok) process.exitCode = 1
  output.result({ ok, findings }, formatFindings(findings))
}

async function checkHome(home: string): Promise<Finding> {
  if (((await stat(home)).mode & 0o077) === 0) return { check: 'home', state: 'ok', detail: `${home} is private.` }
  return { check: 'home', state: 'failed', detail: `Other users can enter ${home}.`, mend: 'Run `chmod 700` on it.' }
}

async function checkDisk(home: string): Promise<Finding> {
  const { bavail, bsize } = await statfs(home)
  const free = bavail * bsize
  const finding = { check: 'disk', detail: `${formatBytes(free)} free.` }
  if (free > 1024 * MIB) return { ...finding, state: 'ok' }
  return {
    ...finding,
    state: free > 50 * MIB ? 'warning' : 'failed',
    mend: 'Free some space. The agent stops when it cannot write.',
  }
}

async function checkClock(home: string, { network }: HomeRecord): Promise<Finding> {
  const mend =
    'Turn on time synchronisation, as with `timedatectl set-ntp true`. Messaging needs the clock within 20 s.'
  const written = await stat(homeFiles(home).database).catch(() => undefined)
  if (written && written.mtimeMs > Date.now() + CLOCK_TOLERANCE_MS) {
    return { check: 'clock', state: 'failed', detail: "The clock is behind the home's last write.", mend }
  }
  if (network === 'local') return { check: 'clock', state: 'ok', detail: 'It has not gone back.' }
  const asked = promisify(execFile)('timedatectl', ['show', '--property=NTPSynchronized', '--value'], { timeout: 5000 })
  const synchronised = await asked.then(({ stdout }) => stdout.trim() === 'yes').catch(() => false)
  if (synchronised) return { check: 'clock', state: 'ok', detail: 'It is synchronised.' }
  return { check: 'clock', state: 'warning', detail: 'The system does not report a synchronised clock.', mend }
}

async function checkHost(home: string, { network, connection }: HomeRecord): Promise<Finding[]> {
  return needsHost(network, connection) ? logoscoreFindings(home, connection) : []
}

async function checkAgent(invocation: Invocation): Promise<Finding[]> {
  try {
    const findings = await askChecks(invocation, 'all', CHECKS_WAIT_MS)
    return [{ check: 'agent', state: 'ok', detail: 'It answers.' }, ...findings]
  } catch (error) {
    // The error of an agent that is there, but silent, has its own advice.
    const mend = hasCode(error, 'not_running', 'interrupted') ? '`agent logs` says why it last stopped.' : undefined
    return [{ check: 'agent', state: 'failed', detail: messageOf(error), mend }]
  }
}

async function stateFacts(invocation: Invocation, { network, connection }: HomeRecord): Promise<Finding[]> {
  if (!needsHost(network, connection)) return []
  const account = await invocation
    .connected((client) => within(systemClock, ACCOUNT_WAIT_MS, client.call('wallet.address'), 'The wallet is busy.'))
    .then((reply) => (resultOf(reply) as { public_account: string }).public_account)
    .catch(() => undefined)
  return moneyFacts(account)
}
