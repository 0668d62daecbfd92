import { onTestFinished } from 'vitest'
import { startAnvil } from '../support/evm/anvil.ts'
import { FAUCET, USDC } from '../support/evm/chain-tools.ts'
import { bothChains, evmRails, INCLUSION_WAIT_MS, standInChain } from '../support/evm/rails.ts'
import { type RailWorld, railContract } from './rail.ts'

/** The suite names no asset, so here the token stands in for the rail's own. */
function inToken(rail) {
  const [funds, payment, direct] = [rail.funds.bind(rail), rail.payment.bind(rail), rail.direct]
  direct.payment = async ({ address }, { reference }) => rail.transfer('USDC', address.toLowerCase(), reference)
  rail.invoice = (label) => rail.invoiceOf(rail.address, label, 'USDC')
  return Object.assign(rail, { funds: () => funds('USDC'), payment: (invoice) => payment(invoice, 'USDC') })
}

/** The suite's sums are too small to pay for gas, so gas is free. test/networks/evm has the fees. */
async function world(chain, asset: string, nextChain): Promise<RailWorld> {
  const { clock, node, start } = evmRails(chain, { tokens: asset === 'ETH' ? [] : [USDC] })
  const seen = asset === 'ETH' ? (rail) => rail : inToken
  node.answer = (method) => (method === 'eth_maxPriorityFeePerGas' ? '0x0' : undefined)
  await chain.setBaseFee(0n)
  if (asset !== 'ETH') await chain.mint(FAUCET.address, 1000n)
  return {
    async rail() {
      const { rail, restart, restore } = start()
      return { rail: seen(rail), restart: async () => seen(restart()), restore: async () => seen(restore()) }
    },
    pay: (invoice, amount) => chain.payInvoice(invoice, amount, asset),
    wait: () => clock.advance(INCLUSION_WAIT_MS),
    disturb(fate) {
      Object.assign(node, { fate, submitted: [] })
      return () => node.submitted.length
    },
    async reset() {
      node.chain = await nextChain()
    },
    maxTurns: 6,
  }
}

async function anotherAnvil() {
  const anvil = await startAnvil('--timestamp', '1')
  onTestFinished(anvil.stop)
  return anvil
}

const { anvil, 'the stand-in': standIn } = bothChains()
railContract('ETH on anvil', async () => world(await anvil(), 'ETH', anotherAnvil))
railContract('a token on anvil', async () => world(await anvil(), 'USDC', anotherAnvil))
railContract('a token on the stand-in', async () => world(await standIn(), 'USDC', () => standInChain('another')))
