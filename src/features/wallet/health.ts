import { MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import { Throttle } from '../../base/async/throttle.ts'
import { messageOf } from '../../base/values/errors.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import type { Spending } from '../../core/payments/spending.ts'

const STALE_BLOCK_MS = 30 * MINUTE_MS

/** The wallet's part of `meta.status` and `agent doctor`. */
export function addWalletHealth(core: Core, spending: Spending): void {
  const { rail, journal, limits, queue } = spending
  const nudges = new Throttle(core.clock, { burst: 1, intervalMs: SECOND_MS })

  core.status.push(() => {
    // Somebody is looking, so the next answer should be current.
    if (nudges.take()) queue.wake()
    const known = rail.head() !== undefined
    const inFlight = journal.inFlight()
    return {
      wallet: queue.problem ? 'unavailable' : queue.hasCaughtUp ? 'ready' : 'opening',
      balance: known ? String(rail.funds().total) : null,
      available: known ? String(spending.available(inFlight.all)) : null,
      pending_payments: inFlight.count,
      ...limits.describe(inFlight.counted),
    }
  })

  core.checks.push(async (): Promise<Finding[]> => {
    try {
      await spending.catchUp()
    } catch (error) {
      const mend = 'Check that lez_core is loaded and that the sequencer runs. The agent keeps trying.'
      return [{ check: 'wallet', state: 'failed', detail: messageOf(error), mend }]
    }
    const { height = 0, timeMs = 0 } = rail.head() ?? {}
    const [balance, limit] = [rail.funds().total, limits.perTransaction.get()]
    const skewMs = Math.abs(core.clock.now() - timeMs)
    return [
      { check: 'wallet', state: 'ok', detail: `${rail.describe()}, read up to block ${height}` },
      finding('funds', balance > 0n, `The balance is ${balance}.`, 'Run `agent fund N`.'),
      finding(
        'limits',
        limit > 0n,
        limit > 0n ? `Up to ${limit} is spent without asking.` : 'Every spend waits for the owner.',
        'Run `agent up --per-tx-limit N --per-period-limit N`.',
      ),
      ...(core.network === 'logos'
        ? [
            finding(
              'chain time',
              skewMs < STALE_BLOCK_MS,
              `The last block's time is ${Math.round(skewMs / MINUTE_MS)} minutes from this machine's.`,
              "Set this machine's clock. If it is right, the sequencer has stalled.",
            ),
          ]
        : []),
    ]
  })
}

function finding(check: string, isFine: boolean, detail: string, mend: string): Finding {
  return isFine ? { check, state: 'ok', detail } : { check, state: 'warning', detail, mend }
}
