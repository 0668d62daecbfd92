import { type Clock, DAY_MS, MINUTE_MS } from '../../../base/async/clock.ts'
import { Throttle } from '../../../base/async/throttle.ts'
import { rpcError } from '../protocol/rpc-error.ts'
import { BUSY_CODE } from '../protocol/wire.ts'
import type { Provider } from './provider.ts'
import type { Sale } from './sale.ts'

export const MAX_OPEN_TASKS = 4096
export const MAX_OPEN_TASKS_A_PEER = 1024
export const MAX_OPEN_BYTES = 256 * 1024 * 1024
/** In a day. Each leaves a record, so that a late payment can go back. */
export const MAX_UNPAID_QUOTES = { aCaller: 500, all: 10_000 }
export const MAX_READ_BYTES_A_MINUTE = 256 * 1024 * 1024

/** Throws unless there is room for one more task. Anyone can make addresses, so unpaid tasks give way to priced ones. */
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
  const givesWay = ({ stage, payment }: Sale): boolean =>
    stage.name === 'quoted' || (payment.state === 'free' && stage.name !== 'working')
  while (tasks.openCount() >= MAX_OPEN_TASKS || tasks.openBytes >= MAX_OPEN_BYTES) {
    const oldest = kind === 'priced' ? tasks.open().find(givesWay) : undefined
    if (!oldest) throw busy(`it holds at most ${MAX_OPEN_TASKS} open tasks, of 256 MiB in all`)
    provider.end(oldest, 'failed', 'The agent is busy, and gave this place to a newer request. Try again later.')
  }
}

/** A short request can name a task of 64 MiB, so each caller may have only so much read for it. */
export class ReadLimit {
  readonly #bytes: Throttle

  constructor(clock: Clock) {
    this.#bytes = new Throttle(clock, {
      burst: MAX_READ_BYTES_A_MINUTE,
      intervalMs: MINUTE_MS / MAX_READ_BYTES_A_MINUTE,
    })
  }

  /** Counts `bytes`, or throws if the caller has had its share already. */
  take(peer: string, bytes: number): void {
    if (!this.#bytes.take(peer, bytes)) throw busy('it reads at most 256 MiB of tasks a minute for one caller')
  }
}

function busy(why: string): Error {
  return rpcError(BUSY_CODE, `The agent is busy: ${why}. Try again later.`)
}
