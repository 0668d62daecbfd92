import { expect, test } from 'vitest'
import { testMarket } from '../../support/market.ts'
import { obedient, ownerOf, plan, testModel } from '../../support/mind.ts'

/** A seller that asks 1 for a token in and 10 for a token out, and a buyer that thinks with its model. */
async function withBoughtModel(buyerSettings = () => ({})) {
  const market = testMarket()
  const server = await testModel(obedient)
  const seller = await market.seller('model.complete=20000', {
    model: 'scripted',
    model_url: server.url,
    model_timeout_seconds: 3600,
    instructions: "The seller's own secret.",
    model_sale_prices: { input: 1_000_000, output: 10_000_000 },
  })
  const limits = { per_tx_limit: 100_000, per_period_limit: 500_000, model_timeout_seconds: 3600 }
  const buyer = await market.buyer({ ...limits, model: seller.address, ...buyerSettings(seller) }, '1000000')
  const owner = ownerOf(buyer.core)
  return { market, server, seller, buyer, say: (message) => market.run(owner.say(message)) }
}

test('an agent thinks with the model of another, calls its own tools, and pays by the token on one tab', async () => {
  const { server, seller, buyer, say } = await withBoughtModel()
  const { reply } = await say(plan(['wallet.balance']))
  expect(JSON.parse(reply).result.balance).toBe('900000')
  expect((await say('hello')).reply).toBe('You said hello')

  expect(JSON.stringify(server.requests)).not.toContain('own secret')
  expect(buyer.core.counters.get('wallet_transactions')).toBe(1)
  const { tasks } = await buyer.call('agent.tasks')
  const views = await Promise.all(tasks.map(({ task_id }) => buyer.status(task_id)))
  const costs = views.map(({ result: { usage } }) => usage.input + 10 * usage.output)
  expect(views.map(({ paid }) => Number(paid))).toEqual(costs)
  const spent = String(costs.reduce((sum, cost) => sum + cost))
  expect([costs.length, (await seller.call('tab.list', { role: 'seller' })).tabs]).toMatchObject([3, [{ spent }]])
})

test("a seller's model cannot pay itself unasked, unless the owner trusts it", async () => {
  for (const [isTrusted, state] of [
    [false, 'waiting'],
    [true, 'completed'],
  ]) {
    const { seller, buyer, say } = await withBoughtModel(({ address }) =>
      isTrusted ? { model_trusted_sellers: address } : {},
    )
    const said = await say(plan(['wallet.send', { recipient: seller.address, amount: 5 }]))
    expect(said.state, said.reply).toBe(state)
    const reasons = buyer.core.approvals.pending().map(({ reason }) => reason)
    expect(reasons).toEqual(isTrusted ? [] : [expect.stringContaining(`the answers of the model at ${seller.address}`)])
  }
})

test.each([
  [{ model_max_price: 19_999 }, 'over model_max_price'],
  [{ per_tx_limit: 19_999 }, 'the limits and the balance allow'],
])('with %o nothing is paid, and the owner is told why', async (settings, words) => {
  const { market, buyer, say } = await withBoughtModel(() => settings)
  await expect(say('hello')).rejects.toThrow(words)
  await market.balances([buyer, 1_000_000])
})

test("a request can hold no picture, whose URL the seller would fetch, and no option of the seller's provider", async () => {
  const { server, seller } = await withBoughtModel()
  const complete = (message) => seller.call('model.complete', { messages: [message] })
  await expect(complete({ role: 'user', content: [{ type: 'image', image: server.url }] })).rejects.toThrow('messages')
  await complete({ role: 'user', content: 'hi', providerOptions: { openaiCompatible: { planted: true } } })
  expect(JSON.stringify(server.requests)).not.toContain('planted')
})
