// Whether a paid task costs more once buyer and seller have many behind them.
import { formatBytes } from '../../src/base/values/size.ts'
import { bytesWritten, echo, Lab } from './lab.ts'
import { inTurns, perSecond, type Row, ratioRow, timeMs } from './measure.ts'

const TARGET = { atMost: 1.25 }
/** Enough for each sample to hold its share of the database's checkpoints. */
const TASKS_A_SAMPLE = 40
const FUNDS = '1000000'

/** `inFlight` is how many of the earlier tasks ran at once. Payments that wait together share one transfer. */
type History = { how: string; tasks: number; inFlight: number; hasTab?: boolean }

export const afterTabTasks = (lab: Lab): Promise<Row[]> =>
  compare(lab, { how: 'on a tab', tasks: 20_000, inFlight: 256, hasTab: true })

export const afterSharedTransfers = (lab: Lab): Promise<Row[]> =>
  compare(lab, { how: 'paid in shared transfers', tasks: 20_000, inFlight: 256 })

/** A tenth as many, because each transfer makes the wallet's file, and so the next transfer, larger. */
export const afterSingleTransfers = (lab: Lab): Promise<Row[]> =>
  compare(lab, { how: 'with a transfer each', tasks: 2000, inFlight: 1 })

async function compare(lab: Lab, history: History): Promise<Row[]> {
  const fewer = history.tasks / 10
  // Each pair has a chain of its own.
  const otherLab = new Lab()
  lab.atEnd(() => otherLab.close())
  const young = await pairAfter(lab, { ...history, tasks: fewer })
  const old = await pairAfter(otherLab, history)
  const times = await inTurns({ rounds: 5, warmUp: 1 }, { young: young.sample, old: old.sample })
  const work = `A paid task after ${history.tasks.toLocaleString('en')} ${history.how}`
  const shared = { against: `after ${fewer.toLocaleString('en')}`, target: TARGET }
  const [ours, baseline] = [old.bytes.slice(1), young.bytes.slice(1)]
  return [
    ratioRow({ work: `${work}: time`, ours: times.old, baseline: times.young, ...shared }),
    ratioRow({ work: `${work}: bytes written`, ours, baseline, show: formatBytes, ...shared }),
  ]
}

/** `sample` gives the time of one more task, and adds what both agents wrote for it to `bytes`. */
async function pairAfter(lab: Lab, { tasks, inFlight, hasTab }: History) {
  const seller = await lab.up('seller', ['--offer', 'agent.echo=1'])
  const buyer = await lab.up('buyer', ['--fund', FUNDS, '--per-tx-limit', FUNDS, '--per-period-limit', FUNDS])
  if (hasTab) await buyer.call('tab.open', { agent_address: seller.address, amount: 2 * tasks })
  const hire = (): Promise<void> => echo(buyer.call, seller.address)
  await perSecond(tasks, inFlight, hire)
  const bytes: number[] = []
  const written = (): number => bytesWritten(buyer.pid) + bytesWritten(seller.pid)
  const sample = async (): Promise<number> => {
    const before = written()
    const elapsedMs = await timeMs(() => perSecond(TASKS_A_SAMPLE, 1, hire))
    bytes.push(Math.round((written() - before) / TASKS_A_SAMPLE))
    return elapsedMs / TASKS_A_SAMPLE
  }
  return { sample, bytes }
}
