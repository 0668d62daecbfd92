import { type Clock, MINUTE_MS } from '../../../base/async/clock.ts'
import { Throttle } from '../../../base/async/throttle.ts'
import { rpcError } from '../protocol/rpc-error.ts'
import { BUSY_CODE } from '../protocol/wire.ts'
import type { Provider } from './provider.ts'
import type { Sale } from './sale.ts'

export const MAX_OPEN_TASKS = 4096
export const MAX_OPEN_TASKS_A_PEER = 1024
export const MAX_OPEN_BYTES = 256 * 1024 * 1024
export const MAX_READ_BYTES_A_MINUTE = 256 * 1024 * 1024

/** Throws unless there is room for one more task. Anyone can make addresses, so unpaid tasks give way to priced ones. */
export function admit(provider: Provider, peer: string, kind: 'free' | 'priced'): void {
  const { tasks } = provider
  if (tasks.openCount(peer) >= MAX_OPEN_TASKS_A_PEER) {
    throw busy(`it holds at most ${MAX_OPEN_TASKS_A_PEER} open tasks for one caller`)
  }
  const givesWay = ({ stage, payment }: Sale): boolean =>
    payment.state === 'unpaid' || (payment.state === 'free' && stage.name !== 'working')
  while (tasks.openCount() >= MAX_OPEN_TASKS || tasks.openBytes >= MAX_OPEN_BYTES) {
    const unpaid = kind === 'priced' ? tasks.open().filter((task) => givesWay(task) && !task.unsure) : []
    const [oldest] = unpaid
    if (!oldest) throw busy(`it holds at most ${MAX_OPEN_TASKS} open tasks, of 256 MiB in all`)
    // The caller that holds the most places gives one up, so a flood displaces its own requests.
    const placesOf = ({ peer }: Sale): number => tasks.openCount(peer)
    provider.displace(unpaid.reduce((chosen, task) => (placesOf(task) > placesOf(chosen) ? task : chosen), oldest))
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
