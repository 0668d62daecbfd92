import * as z from 'zod'
import { MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import { Throttle } from '../../base/async/throttle.ts'
import { formatAmount } from '../../base/values/amount.ts'
import { hasCode, messageOf } from '../../base/values/errors.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import type { Spending } from '../../core/payments/spending.ts'
import { ChainReset, type Rail } from '../../networks/rail.ts'

const STALE_BLOCK_MS = 30 * MINUTE_MS
const KEPT =
  'The agent keeps its address, history and vault. Its funds, tabs and debts are on the old chain, and starting over ends them.'

/** The wallet's part of `meta.status` and `agent doctor`. */
export function addWalletHealth(core: Core, spending: Spending): void {
  const { rail, journal, limits, queue } = spending
  const nudges = new Throttle(core.clock, { burst: 1, intervalMs: SECOND_MS })

  tellOfChainChanges(core, spending)

  core.status.push(() => {
    // Somebody is looking, so the next answer should be current.
    if (nudges.take()) queue.wake()
    const known = rail.head() !== undefined
    const inFlight = journal.inFlight()
    return {
      wallet: queue.problem ? 'unavailable' : queue.hasCaughtUp ? 'ready' : 'opening',
      wallet_problem: queue.problem && messageOf(queue.problem.error),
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
      const mend = isChainChange(error)
        ? KEPT
        : 'Check that lez_core is loaded and that the sequencer runs. The agent keeps trying.'
      const chain = rail.isReady() ? [await chainFinding(core, rail)] : []
      return [{ check: 'wallet', state: 'failed', detail: messageOf(error), mend }, ...chain]
    }
    const [balance, limit] = [rail.funds().total, limits.perTransaction.get()]
    return [
      { check: 'wallet', state: 'ok', detail: `${rail.describe()}, read up to block ${rail.head()?.height ?? 0}` },
      await chainFinding(core, rail),
      ...refusalFinding(rail),
      finding('funds', balance > 0n, `The balance is ${formatAmount(balance)}.`, 'Run `agent fund N`.'),
      finding(
        'limits',
        limit > 0n,
        limit > 0n ? `Up to ${formatAmount(limit)} is spent without asking.` : 'Every spend waits for the owner.',
        'Run `agent up --per-tx-limit N --per-period-limit N`.',
      ),
    ]
  })
}

function refusalFinding(rail: Rail): Finding[] {
  try {
    rail.assertAllowed?.()
    return []
  } catch (error) {
    return [finding('payments', false, messageOf(error), 'To allow them, run `agent configure public_payments true`.')]
  }
}

function isChainChange(error: unknown): boolean {
  return error instanceof ChainReset || hasCode(error, 'unsupported')
}

/** The owner is told once, however often the agent is restarted meanwhile. */
function tellOfChainChanges({ store, notices }: Core, { rail, queue }: Spending): void {
  const told = store.cell('wallet.told_of_chain', z.string())
  queue.problemChanged.on(() => {
    if (!queue.problem) return told.set(undefined)
    const text = messageOf(queue.problem.error)
    if (!isChainChange(queue.problem.error) || !rail.head() || told.get() === text) return
    told.set(text)
    notices.emit({ kind: 'wallet', text: `${text} ${KEPT}` })
  })
}

async function chainFinding(core: Core, rail: Rail): Promise<Finding> {
  try {
    const { block, address } = await rail.probe()
    // The local chain makes a block only for a transaction, so its head may be of any age.
    if (core.network === 'local')
      return { check: 'chain', state: 'ok', detail: `The local chain is at block ${block.height}.` }
    const ageMs = core.clock.now() - block.timeMs
    const minutes = Math.round(Math.abs(ageMs) / MINUTE_MS)
    const head = `${address} is at block ${block.height}`
    if (ageMs >= STALE_BLOCK_MS) {
      const mend = "Check this machine's clock. If it is right, the sequencer has stalled, and no payment can land."
      return {
        check: 'chain',
        state: 'warning',
        detail: `${head}, which is stale: it is ${minutes} minutes old.`,
        mend,
      }
    }
    const isAhead = -ageMs >= STALE_BLOCK_MS
    const detail = isAhead ? `${head}, whose time is ${minutes} minutes ahead of this machine's.` : `${head}.`
    return finding('chain', !isAhead, detail, "Set this machine's clock.")
  } catch (error) {
    const mend = 'Check that the sequencer runs, and that this machine can reach it.'
    return { check: 'chain', state: 'failed', detail: messageOf(error), mend }
  }
}

function finding(check: string, isFine: boolean, detail: string, mend: string): Finding {
  return isFine ? { check, state: 'ok', detail } : { check, state: 'warning', detail, mend }
}
