import { expect, onTestFinished, test, vi } from 'vitest'
import { parseId } from '../../../src/networks/logos/wallet/ids.ts'
import { PublicAccounts } from '../../../src/networks/logos/wallet/public/accounts.ts'
import { PublicLezRail } from '../../../src/networks/logos/wallet/public/public-rail.ts'
import { accountOf } from '../../../src/networks/logos/wallet/public/transaction.ts'
import { testCore } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

test('a task and its refund are paid in private, even if their invoices name a public account', async () => {
  const { invoice } = PublicLezRail.prototype
  const spy = vi.spyOn(PublicLezRail.prototype, 'invoice').mockImplementation(function (...args) {
    return { ...invoice.apply(this, args), account: accountOf(Buffer.alloc(32, 7)), marker: '08'.repeat(32) }
  })
  onTestFinished(() => spy.mockRestore())
  const market = testMarket()
  const seller = await market.seller('fail=5', { public_payments: true })
  const buyer = await market.buyer({ public_payments: true })
  for (const agent of [seller, buyer]) {
    market.local.chain.mint(parseId((await agent.call('wallet.address')).public_purse), 50n)
  }
  await market.balances([buyer, 150], [seller, 50])
  const sent = []
  market.local.chain.fate = ({ kind, to }) => {
    if (kind === 'transfer') sent.push(to.note ? 'private' : 'public')
    return {}
  }
  await buyer.call('agent.task', { agent_address: seller.address, skill: 'fail', params: {}, wait: false })
  await market.pass(10_000)
  expect(sent).toEqual(['private', 'private'])
  await market.balances([buyer, 150], [seller, 50])
})

test('a payment whose booking is rolled back is not counted, and is still to be booked', () => {
  const { store, identity } = testCore()
  const accounts = new PublicAccounts(store, identity)
  accounts.chain.set('a chain')
  accounts.noteFound('marker', 'reference')
  const before = accounts.live()
  const book = () => {
    accounts.save({ ...before[0], state: 'paid', balance: 5n })
    accounts.openPurse(true)
    accounts.clear()
    throw new Error('A listener failed.')
  }
  expect(() => store.atomically(book)).toThrow('A listener failed.')
  expect(accounts.live()).toEqual(before)
})
