import { expect } from 'vitest'
import { resultOf } from '../../../src/base/values/reply.ts'
import { testNetwork } from '../agents.ts'
import { withOwner } from '../core.ts'
import { ETHER, TOKEN } from './chain-tools.ts'
import { nodeOf } from './rails.ts'

export const ROOMY_LIMITS = { USDC: { per_tx: '5 USDC', per_period: '20 USDC' }, ETH: { per_tx: '0.1 ETH' } }

/** Whole agents on a chain, on the real clock. Each begins with 1 ETH and 100 USDC, and believes a block at once. */
export function evmAgents(chain) {
  const network = testNetwork()

  function equip(started, node, owner) {
    const balances = async () => {
      const listed = (await started.call('evm.balance')).balances
      return Object.fromEntries(listed.map((one) => [one.asset, one]))
    }
    const history = async () =>
      (await started.call('wallet.history', { limit: 1000 })).transactions.filter(({ asset }) => asset)
    const notices = []
    started.core.notices.on((notice) => notices.push(notice))
    return {
      ...started,
      node,
      owner: withOwner(started.core, owner?.identity),
      notices,
      balances,
      history,
      /** The result of a job, once it has one. */
      job: (id) =>
        expect
          .poll(() => started.core.jobs.find(id)?.status)
          .toBe('finished')
          .then(() => resultOf(started.core.jobs.find(id).reply)),
      /** Waits until nothing is on its way, and the balances and the history both agree with the chain. */
      async expectTrueBooks() {
        const { address } = await started.call('evm.address')
        const differences = async () => {
          const [{ ETH, USDC }, lines] = [await balances(), await history()]
          const sums = { ETH: 0n, USDC: 0n }
          for (const { state, direction, asset, amount, fee } of lines) {
            if (state === 'executed') sums[asset] += direction === 'in' ? BigInt(amount) : -BigInt(amount)
            if (state === 'executed' || state === 'failed') sums.ETH -= BigInt(fee)
          }
          const [ether, tokens] = [await chain.ether(address), await chain.tokens(address)]
          return [sums.ETH - ether, sums.USDC - tokens, BigInt(ETH.available) - ether, BigInt(USDC.available) - tokens]
        }
        await expect.poll(differences).toEqual([0n, 0n, 0n, 0n])
      },
    }
  }

  async function agent({ settings = {}, isFunded = true, node = nodeOf(chain), ...options } = {}) {
    const started = await network.agent({
      connection: { evmRpc: chain.url ?? 'http://127.0.0.1:1' },
      evm: { rpc: node.rpc, pollMs: 10 },
      settings: { evm_tokens: `USDC=${TOKEN}`, evm_confirmations: 1, asset_limits: ROOMY_LIMITS, ...settings },
      ...options,
    })
    const { address } = await started.call('evm.address')
    if (isFunded) {
      await chain.transact({ to: address, value: ETHER })
      await chain.mint(address, 100_000_000n)
      await chain.mine(Number(settings.evm_confirmations ?? 1) - 1)
    }
    const first = equip(started, node, undefined)
    const asOf = (running) => ({
      ...running,
      evmAddress: address,
      /** Ends it as a kill would, and starts it again. */
      async killAndRestart() {
        await running.crash()
        return asOf(equip(await running.restart(), node, first.owner))
      },
      /** Loses its home, and starts one from its phrase. */
      async fromPhrase(more = {}) {
        await running.crash()
        return agent({ settings, ...options, phrase: started.core.identity.phrase(), isFunded: false, ...more })
      },
    })
    const tokens = settings.evm_tokens === '' ? undefined : String(await chain.tokens(address))
    await expect.poll(async () => (await first.balances()).USDC?.balance).toBe(tokens)
    return asOf(first)
  }

  return { network, agent }
}
