import { ETH } from '../../base/values/amount.ts'
import { messageOf } from '../../base/values/errors.ts'
import type { Finding } from '../../core/gate/core.ts'
import { shown } from '../../networks/evm/values.ts'
import type { EvmPorts } from './ports.ts'

/** The EVM wallet's part of `meta.status` and `agent doctor`. */
export function addEvmHealth({ core, spending, rail }: EvmPorts): void {
  const { queue } = spending.wallets.of(ETH.symbol)
  const address = shown(rail.address)

  core.status.push(() => ({
    evm: {
      wallet: queue.problem ? 'unavailable' : queue.hasCaughtUp ? 'ready' : 'opening',
      address,
      pending_payments: spending.journal.inFlight(ETH.symbol).count,
    },
  }))

  core.checks.push(async (): Promise<Finding[]> => {
    const check = 'evm'
    try {
      await spending.catchUp(ETH.symbol)
    } catch (error) {
      return [{ check, state: 'failed', detail: messageOf(error), mend: 'Check the EVM node. The agent keeps trying.' }]
    }
    const refusal = rail.refusal()
    if (refusal) {
      const mend = 'The agent keeps sending it. A transaction with the same nonce from another wallet replaces it.'
      return [{ check, state: 'warning', detail: `The node did not take a transaction: ${refusal}`, mend }]
    }
    const detail = `${rail.describe()}, read up to block ${rail.head()?.height}`
    if (rail.funds().total > 0n) return [{ check, state: 'ok', detail }]
    return [
      { check, state: 'warning', detail: `${detail}. There is no ETH for fees.`, mend: `Send some to ${address}.` },
    ]
  })
}
