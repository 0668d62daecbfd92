import * as z from 'zod'
import { decimalOf, formatAmount, greatest, LEZ, sumOf, unitIn } from '../../../../base/values/amount.ts'
import { formatSeconds } from '../../../../base/values/length-of-time.ts'
import { parseWith } from '../../../../base/values/schemas.ts'
import { problemsIn } from '../../device/fleet.ts'
import { agentNoticeSchema } from '../../device/notice-log.ts'
import { balanceSchema, historySchema, type Payment, paymentRow } from './money.ts'
import type { Screen } from './remote.ts'
import type { View } from './shapes.ts'
import { capitalised, counted, money } from './words.ts'

const CHART_DAYS = 14
const CHART_PAYMENTS = 100

export const statusSchema = z.object({
  network: z.string(),
  paused: z.boolean(),
  balance: z.string().nullable(),
  per_tx_limit: z.string(),
  per_period_limit: z.string(),
  period_seconds: z.number(),
  allowance_left: z.string(),
  storage: z.object({ single_copy: z.number().optional() }).optional(),
})

export function singleCopyWarnings(status: unknown): string[] {
  const count = statusSchema.safeParse(status).data?.storage?.single_copy
  if (!count) return []
  return [`${counted(count, 'file')} in the vault ${count === 1 ? 'is' : 'are'} on no other machine.`]
}

export const overview: Screen = async (remote, _, given) => {
  const status = parseWith(statusSchema, given, "The agent's status")
  // A wallet that does not open must not take the rest of the screen with it.
  const hasWallet = given.wallet === 'ready'
  const [history, balance, notices] = await Promise.all([
    hasWallet ? remote.read(historySchema, 'wallet.history', { limit: CHART_PAYMENTS }) : undefined,
    hasWallet ? remote.read(balanceSchema, 'wallet.balance') : undefined,
    remote.device('notices', { limit: 200 }).then((all) => z.array(agentNoticeSchema).parse(all)),
  ])
  const underWay = history?.transactions.filter(({ state }) => state === 'queued' || state === 'sending') ?? []
  const contacts = underWay.length > 0 ? await remote.contacts() : undefined
  const owed = balance && balance.owed_to_us !== '0' && `${money(balance.owed_to_us)} more is owed to it`
  const problems = problemsIn({ ...given, paused: false }).map((problem) => `${capitalised(problem)}.`)
  const latest = notices.filter(({ agent }) => agent === remote.agent).slice(-8)
  return {
    warnings: [...problems, ...(balance?.warning ? [balance.warning] : []), ...singleCopyWarnings(given)],
    figures: [
      {
        label: 'Balance',
        value: status.balance === null ? 'Not known yet' : money(status.balance),
        note: owed || (status.network === 'local' ? 'play money' : 'shielded'),
      },
      {
        label: 'Allowance left',
        value: money(status.allowance_left),
        note: `of ${money(status.per_period_limit)} in ${formatSeconds(status.period_seconds)}`,
      },
      { label: 'Limit for one spend', value: money(status.per_tx_limit), note: 'above it, you approve' },
    ],
    chart: history && chartOf(history.transactions, history.next === null, remote.nowMs),
    sections: [
      ...(contacts ? [{ title: 'Payments under way', rows: underWay.map((line) => paymentRow(line, contacts)) }] : []),
      {
        title: 'Recent activity',
        empty: 'Spends, income and messages will show here.',
        rows: latest.reverse().map(({ text, at }) => ({ title: text, at })),
      },
    ],
  }
}

function chartOf(payments: Payment[], isComplete: boolean, nowMs: number): View['chart'] {
  const spends = payments.filter(({ direction, state, asset }) => direction === 'out' && state === 'executed' && !asset)
  const days = Array.from({ length: CHART_DAYS }, (_, place) => {
    const date = new Date(nowMs)
    date.setDate(date.getDate() - (CHART_DAYS - 1 - place))
    const onDay = spends.filter(({ time }) => new Date(time).toDateString() === date.toDateString())
    return { day: date.toISOString(), total: sumOf(onDay.map(({ amount }) => BigInt(amount))) }
  })
  const highest = greatest(0n, ...days.map(({ total }) => total))
  if (highest === 0n) return undefined
  const unit = LEZ.smallUnits?.find(({ symbol }) => symbol === unitIn(formatAmount(highest))) ?? LEZ
  const rounded = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })
  return {
    title: `${unit.symbol} spent each day${isComplete ? '' : `, in the latest ${CHART_PAYMENTS} payments`}`,
    bars: days.map(({ day, total }) => ({
      day,
      share: Number(total) / Number(highest),
      text: total === 0n ? '' : rounded.format(Number(decimalOf(total, unit))),
    })),
  }
}
