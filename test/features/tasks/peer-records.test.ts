import { expect, test } from 'vitest'
import { HOUR_MS } from '../../../src/base/async/clock.ts'
import { NOTHING } from '../../../src/features/tasks/peers/outcomes.ts'
import { MAX_UNPAID_RECORDS, Tallies } from '../../../src/features/tasks/peers/tallies.ts'
import { withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

const recordOf = async (agent, peer) => (await agent.call('agent.records', { agent_address: peer.address })).records[0]
const hire = (buyer, seller, skill, more = {}) =>
  buyer.call('agent.task', { agent_address: seller.address, skill, params: {}, ...more })

test('both sides count tasks, failures, refunds and time, and keep them over a restart', async () => {
  const market = testMarket()
  const seller = await market.seller('nap=2,fail=3,agent.echo=0')
  let buyer = await market.buyer()
  await hire(buyer, seller, 'nap', { params: { ms: 4000 } })
  await hire(buyer, seller, 'agent.echo')
  await hire(buyer, seller, 'fail')
  await market.balances([buyer, 98])
  await buyer.crash()
  buyer = await buyer.restart()

  const counts = { completed: 2, paid: 1, failed: 1, canceled: 0, refunded: 1 }
  const ofSeller = await recordOf(buyer, seller)
  expect(ofSeller).toEqual({ address: seller.address, as_seller: expect.objectContaining(counts) })
  expect(ofSeller.as_seller.average_ms).toBeGreaterThanOrEqual(2000)
  expect(await recordOf(seller, buyer)).toEqual({ address: buyer.address, as_buyer: expect.objectContaining(counts) })
  expect((await buyer.call('agent.discover')).agents).toMatchObject([{ record: ofSeller }])
})

test('a seller that is paid and stays away shows as a debt, and is passed over until it has paid it', async () => {
  const market = testMarket()
  let cheap = await market.seller('hang=5,agent.echo=1')
  const dear = await market.seller('agent.echo=2')
  const buyer = await market.buyer()
  await buyer.call('agent.discover')
  const { task_id } = await hire(buyer, cheap, 'hang', { wait: false, timeout_seconds: 60 })
  await market.until(() => cheap.runs.hang === 1)
  await cheap.crash()
  await market.until(async () => (await buyer.status(task_id)).state === 'failed', 1000)

  expect(await buyer.call('wallet.balance')).toMatchObject({ balance: '95', owed_to_us: '5' })
  const { agents } = await buyer.call('agent.discover', { wait_seconds: 0 })
  expect(agents.find(({ address }) => address === cheap.address).record).toMatchObject({ owes_us: { LEZ: '5' } })
  const delegate = (skill = 'agent.echo') => buyer.call('agent.delegate', { skill, params: {} })
  expect(await delegate()).toMatchObject({ agent_address: dear.address, attempts: [{ state: 'completed' }] })
  await expect(delegate('hang')).rejects.toThrow('owes this one money or has stopped answering')

  cheap = await cheap.restart()
  await market.balances([buyer, 98])
  expect((await buyer.call('wallet.balance')).owed_to_us).toBe('0')
  expect(await delegate()).toMatchObject({ agent_address: cheap.address })
})

test('a seller that left a request unanswered is gone until it announces itself again', async () => {
  const market = testMarket()
  let seller = await market.seller('agent.echo=0')
  const buyer = await market.buyer()
  await buyer.call('agent.discover')
  await seller.crash()
  await hire(buyer, seller, 'agent.echo', { timeout_seconds: 5 })
  const listed = async () => (await buyer.call('agent.discover')).agents[0]
  expect(await listed()).toMatchObject({ online: false, record: { gone_since: expect.any(String) } })
  await expect(buyer.call('agent.delegate', { skill: 'agent.echo' })).rejects.toThrow('has stopped answering')

  seller = await seller.restart()
  expect((await listed()).record.gone_since).toBeUndefined()
  expect(await buyer.call('agent.delegate', { skill: 'agent.echo' })).toMatchObject({ state: 'completed' })
})

test("an approval shows the seller's record, and a denial is not held against the seller", async () => {
  const market = testMarket()
  const seller = await market.seller('agent.echo=1,nap=60')
  const buyer = await market.buyer()
  withOwner(buyer.core)
  await hire(buyer, seller, 'agent.echo')
  const { approval_id } = await hire(buyer, seller, 'nap')
  expect(buyer.core.approvals.deny(approval_id).reason).toMatch(/Its record as a seller to this agent: 1 done, /)
  expect((await recordOf(buyer, seller)).as_seller).toMatchObject({ completed: 1, failed: 0, canceled: 1 })
})

test('no other agent learns a record, even through a skill that is on offer', async () => {
  const market = testMarket()
  const third = await market.seller('agent.echo=0')
  const seller = await market.seller('agent.records=0,agent.discover=0')
  const buyer = await market.buyer()
  await hire(seller, third, 'agent.echo')
  expect(await hire(buyer, seller, 'agent.records')).toMatchObject({ state: 'failed' })
  const { result } = await hire(buyer, seller, 'agent.discover')
  expect(result.agents.find(({ address }) => address === third.address)).not.toHaveProperty('record')
})

test('strangers with free tasks cannot grow the records without end, or push out a buyer who paid', async () => {
  const market = testMarket()
  const seller = await market.seller('agent.echo=0')
  const tallies = new Tallies(seller.core)
  tallies.change('customer', 'buyer', NOTHING, { ...NOTHING, completed: 1, paid: 1 })
  tallies.find('customer', 'buyer')
  await market.pass(HOUR_MS / 1000)
  for (let n = 0; n < MAX_UNPAID_RECORDS + 50; n++) {
    tallies.change(`stranger-${n}`, 'buyer', NOTHING, { ...NOTHING, completed: 1 })
  }
  expect(tallies.peers(2 * MAX_UNPAID_RECORDS)).toHaveLength(MAX_UNPAID_RECORDS + 1)
  expect(tallies.find('customer', 'buyer')).toMatchObject({ paid: 1 })
})

test('a quote over max_price, or input that is refused, is no failure of the seller', async () => {
  const market = testMarket()
  const seller = await market.seller('priced=9,strict=1')
  const buyer = await market.buyer()
  expect(await hire(buyer, seller, 'priced', { params: { price: 8 }, max_price: 4 })).toMatchObject({ paid: '0' })
  expect(await hire(buyer, seller, 'strict')).toMatchObject({ state: 'rejected' })
  expect((await recordOf(buyer, seller)).as_seller).toMatchObject({ failed: 0, canceled: 2 })
})
