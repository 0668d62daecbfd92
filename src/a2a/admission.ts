import { DAY_MS } from '../values/clock.ts'
import type { Provider } from './provider.ts'
import { rpcError } from './rpc-error.ts'
import { awaitsPayment, type Served } from './served.ts'
import { BUSY_CODE } from './wire.ts'

export const MAX_OPEN_TASKS = 4096
export const MAX_OPEN_TASKS_A_PEER = 1024
export const MAX_OPEN_BYTES = 256 * 1024 * 1024
/** In a day. Each leaves a record, so that a late payment can go back. */
export const MAX_UNPAID_QUOTES = { aCaller: 500, all: 10_000 }

/** Throws unless there is room for one more task. Addresses cost nothing, so who pays nothing gives way to who may. */
export function admit(provider: Provider, peer: string, kind: 'free' | 'priced', nowMs: number): void {
  const { tasks } = provider
  if (tasks.openCount(peer) >= MAX_OPEN_TASKS_A_PEER) {
    throw busy(`it holds at most ${MAX_OPEN_TASKS_A_PEER} open tasks for one caller`)
  }
  if (kind === 'priced') {
    const { own, all } = tasks.unpaidSince(nowMs - DAY_MS, peer)
    if (own >= MAX_UNPAID_QUOTES.aCaller || (all >= MAX_UNPAID_QUOTES.all && !tasks.hasPaid(peer))) {
      throw busy('too many quotes went unpaid today')
    }
  }
  const givesWay = (task: Served): boolean => awaitsPayment(task) || (!task.sale && task.state !== 'working')
  while (tasks.openCount() >= MAX_OPEN_TASKS || tasks.openBytes >= MAX_OPEN_BYTES) {
    const oldest = kind === 'priced' ? tasks.open().find(givesWay) : undefined
    if (!oldest) throw busy(`it holds at most ${MAX_OPEN_TASKS} open tasks, of 256 MiB in all`)
    provider.end(oldest, 'failed', 'The agent is busy, and gave this place to a newer request. Try again later.')
  }
}

function busy(why: string): Error {
  return rpcError(BUSY_CODE, `The agent is busy: ${why}. Try again later.`)
}
