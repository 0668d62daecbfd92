import { text } from 'node:stream/consumers'
import { describe, expect, it } from 'vitest'
import * as z from 'zod'
import { AgentError } from '../../../src/base/values/errors.ts'
import { evmAgents } from '../../support/evm/agents.ts'
import { sharedAnvil } from '../../support/evm/anvil.ts'
import { officialServer, SELLER } from '../../support/evm/official-x402.ts'
import { standInChain } from '../../support/evm/rails.ts'

const anvil = sharedAnvil()

describe('a task over Logos Messaging', () => {
  async function setUp(chain) {
    const agents = evmAgents(chain)
    const run = ({ fail }) => (fail ? Promise.reject(new AgentError('unavailable', 'It broke.')) : 'done')
    const input = z.strictObject({ fail: z.boolean() })
    const extend = (core) => core.skills.add({ name: 'work', description: 'Works.', effect: 'write', input, run })
    const seller = await agents.agent({ extend, settings: { offers: 'work=5', usdc_prices: { work: '0.25 USDC' } } })
    const order = (max_price, fail = false) => ({ agent_address: seller.address, params: { fail }, max_price })
    return { agents, seller, order }
  }

  it('is paid in USDC if max_price is, with a receipt that says so, and is refunded in USDC', async () => {
    const chain = await anvil()
    const { agents, seller, order } = await setUp(chain)
    const buyer = await agents.agent()
    expect((await buyer.reply('agent.task', order('0.2 USDC'))).error).toContain('costs 0.25 USDC')
    const done = await buyer.call('agent.task', order('1 USDC'))
    expect(done).toMatchObject({ result: 'done', asset: 'USDC', receipt: { amount: '250000', asset: 'USDC' } })
    const { task_id } = await buyer.call('agent.task', order('1 USDC', true))
    const refund = async () => (await buyer.call('agent.task_status', { task_id })).refund
    await expect.poll(refund).toEqual({ state: 'received', amount: '250000' })
    expect(await chain.tokens(seller.evmAddress)).toBe(100_250_000n)
    for (const agent of [buyer, seller]) await agent.expectTrueBooks()
  })

  it("is refunded only within the day's allowance, since the seller pays the gas", async () => {
    const chain = await anvil()
    const { agents, seller, order } = await setUp(chain)
    seller.core.settings.apply({ refunds_per_day: 1 })
    const buyer = await agents.agent()
    const fail = async () => (await buyer.call('agent.task', order('1 USDC', true))).task_id
    const refundOf = async (task_id) => (await buyer.call('agent.task_status', { task_id })).refund
    const [first, second] = [await fail(), await fail()]
    await expect.poll(() => refundOf(first)).toEqual({ state: 'received', amount: '250000' })
    const { transactions } = await seller.call('wallet.history')
    expect(transactions.filter(({ direction }) => direction === 'out')).toHaveLength(1)
    seller.core.settings.apply({ refunds_per_day: 2 })
    await expect.poll(() => refundOf(second)).toEqual({ state: 'received', amount: '250000' })
    for (const agent of [buyer, seller]) await agent.expectTrueBooks()
  })

  it('is refused, with nothing paid, when the two agents are on different chains', async () => {
    const { agents, order } = await setUp(standInChain())
    const chain = standInChain()
    const rpc = (method, params) => (method === 'eth_chainId' ? Promise.resolve('0x1') : chain.rpc(method, params))
    const buyer = await agents.agent({ evm: { rpc, pollMs: 10 }, isFunded: false })
    const task = await buyer.call('agent.task', order('1 USDC'))
    expect(task).toMatchObject({ state: 'rejected', paid: '0', error: expect.stringContaining('different chains') })
  })
})

it('a task for an HTTP agent pays its 402 once the owner approves, and only with a max_price', async () => {
  const chain = await anvil()
  const server = await officialServer(chain, ['POST /rpc'], async (request, { url }) => {
    const supportedInterfaces = [{ url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }]
    if (request.method === 'GET') return { status: 200, body: { name: 'shop', supportedInterfaces, capabilities: {} } }
    const { id } = JSON.parse(await text(request))
    const message = { messageId: 'm', role: 'ROLE_AGENT', parts: [{ text: 'the news' }] }
    return { status: 200, body: { jsonrpc: '2.0', id, result: { message } } }
  })
  const buyer = await evmAgents(chain).agent({ settings: { a2a_urls: [server.url], asset_limits: {} } })
  const order = { agent_address: server.url, params: 'news?' }
  expect(await buyer.call('agent.task', order)).toMatchObject({
    state: 'failed',
    error: expect.stringContaining('max_price'),
  })
  const { task_id, approval_id } = await buyer.call('agent.task', { ...order, max_price: '0.25 USDC' })
  expect(server.payments).toEqual([])
  buyer.owner.approve(approval_id)
  const status = () => buyer.call('agent.task_status', { task_id })
  await expect.poll(status).toMatchObject({ state: 'completed', result: 'the news', paid: '250000', asset: 'USDC' })
  expect(await chain.tokens(SELLER)).toBe(250_000n)
  await buyer.expectTrueBooks()
})
