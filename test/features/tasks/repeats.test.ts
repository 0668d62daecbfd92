import { expect, test } from 'vitest'
import { testMarket } from '../../support/market.ts'

async function twoSellers() {
  const market = testMarket()
  const [first, second] = [await market.seller('agent.echo=5,greet=0'), await market.seller('agent.echo=5')]
  const buyer = await market.buyer()
  await buyer.call('agent.discover')
  return { market, first, second, buyer }
}

test("a task's key belongs to its caller and its terms, and nothing else makes a repeat", async () => {
  const { market, first, second, buyer } = await twoSellers()
  const plain = { agent_address: first.address, skill: 'agent.echo', params: { text: 'hi' } }
  const order = { ...plain, idempotency_key: 'k' }
  const { task_id } = await buyer.call('agent.task', order)
  expect((await buyer.call('agent.task', { ...order, wait_seconds: 5 })).task_id).toBe(task_id)
  for (const other of [{ agent_address: second.address }, { max_price: 9 }, { params: { text: 'ho' } }]) {
    expect(await buyer.reply('agent.task', { ...order, ...other })).toMatchObject({ code: 'conflict' })
  }
  const delegation = { skill: 'agent.echo', params: { text: 'hi' }, idempotency_key: 'k' }
  expect(await buyer.reply('agent.delegate', delegation)).toMatchObject({ code: 'conflict' })
  await market.balances([buyer, 95])

  const model = { kind: 'delegate', role: 'model', name: 'chat', grant: ['*'], tainted: false }
  const { result } = await market.run(buyer.core.gate.call(model, 'agent.task', order))
  expect(result.task_id).not.toBe(task_id)
  await buyer.call('agent.task', plain)
  await buyer.call('agent.task', plain)
  await market.balances([buyer, 80])
})

test('an answer that is repeated after a later one is not taken for the next answer', async () => {
  const { first, buyer } = await twoSellers()
  const { task_id } = await buyer.call('agent.task', { agent_address: first.address, skill: 'greet' })
  const answer = (text, key) => buyer.reply('agent.reply', { task_id, answer: text, idempotency_key: key })
  await answer('Ada', 'one')
  expect(await answer('Grace', 'one')).toMatchObject({ code: 'conflict' })
  await answer('Byron', 'two')
  expect((await answer('Ada', 'one')).result).toMatchObject({ state: 'completed', result: 'Hello, Ada Byron' })
})

test('a delegation with one key hires once, also after a restore that lost its plan', async () => {
  const { market, buyer } = await twoSellers()
  const restore = buyer.backUp()
  const order = { skill: 'agent.echo', params: { text: 'hi' }, strategy: 'round_robin' }
  await buyer.call('agent.delegate', order)
  const keyed = { ...order, idempotency_key: 'k' }
  const { task_id } = await buyer.call('agent.delegate', keyed)
  expect((await buyer.call('agent.delegate', keyed)).task_id).toBe(task_id)
  expect(await buyer.reply('agent.delegate', { ...keyed, budget: 9 })).toMatchObject({ code: 'conflict' })
  const restored = await restore()
  await restored.call('agent.discover')
  expect((await restored.call('agent.delegate', keyed)).task_id).toBe(task_id)
  await market.balances([restored, 90])
})
