import { expect, test } from 'vitest'
import { DAY_MS } from '../../../src/base/async/clock.ts'
import { outsideSourceOf } from '../../../src/features/mind/outside-text.ts'
import { MAX_WAITING_MEMOS } from '../../../src/features/wallet/memos.ts'
import { testMarket } from '../../support/market.ts'

const taintOf = async (agent) =>
  outsideSourceOf(agent.core.skills, 'wallet.history', {}, await agent.reply('wallet.history'))

test('a memo reaches the payee as outside text, and belongs to the terms of its key', async () => {
  const market = testMarket()
  const [payer, payee] = [await market.buyer(), await market.agent()]
  await payee.call('contacts.add', { name: 'Tenant', address: payer.address })
  const rent = { recipient: payee.address, amount: 7, idempotency_key: 'rent', memo: ' Rent\nfor März ' }
  await payer.call('wallet.send', rent)
  await market.until(() => payee.notices.some(({ kind }) => kind === 'memo'))

  expect(payee.notices.filter(({ kind }) => kind === 'memo')).toMatchObject([
    { text: `With the 7 nanoLEZ that it paid, ${payer.address} wrote: "Rent\\nfor März"` },
  ])
  expect((await payee.call('wallet.history')).transactions).toMatchObject([
    { amount: '7', from: payer.address, contact: 'Tenant', memo: 'Rent\nfor März' },
  ])
  expect((await payer.call('wallet.history')).transactions[0]).toMatchObject({ memo: 'Rent\nfor März' })
  expect([await taintOf(payer), await taintOf(payee)]).toEqual([undefined, expect.stringContaining('a memo')])
  expect(await payer.reply('wallet.send', { ...rent, memo: 'April' })).toMatchObject({ code: 'conflict' })
})

test('memos without a payment tell the owner nothing, and only so many are kept', async () => {
  const market = testMarket()
  const [payee, stranger] = [await market.agent({}, '1'), await market.outsider()]
  for (let count = 0; count < MAX_WAITING_MEMOS + 5; count++) {
    stranger.channel.send(payee.address, 'wallet.memo', {
      tag: stranger.payments.rail.direct.tag(`${count}`),
      memo: `${count}`,
    })
  }
  const { store } = payee.core
  await market.until(() => store.has('SELECT 1 FROM memos WHERE memo = ?', String(MAX_WAITING_MEMOS + 4)), 500)
  expect(store.count('SELECT count(*) FROM memos')).toBe(MAX_WAITING_MEMOS)
  expect(payee.notices.filter(({ kind }) => kind === 'memo')).toEqual([])
})

test('the history is found by date, contact and skill, and its totals leave out what was not paid', async () => {
  const market = testMarket()
  const [buyer, seller, other] = [await market.buyer(), await market.seller('agent.echo=5'), await market.agent()]
  await buyer.call('contacts.add', { name: 'Shop', address: seller.address })
  await buyer.call('wallet.send', { recipient: 'shop', amount: 10 })
  await market.pass(DAY_MS)
  await buyer.call('agent.task', { agent_address: 'shop', skill: 'agent.echo' })
  await buyer.call('wallet.send', { recipient: other.address, amount: 1 })
  await buyer.call('wallet.send', { recipient: 'shop', amount: 60 })

  const paid = async (filter) =>
    (await buyer.call('wallet.history', { ...filter, totals: true, limit: 1 })).totals[0].paid
  expect((await buyer.call('wallet.history', { totals: true })).totals).toEqual([
    { asset: 'LEZ', received: '100', paid: '16', fees: '0' },
  ])
  expect(await paid({ contact: 'SHOP' })).toBe('15')
  expect(await paid({ skill: 'agent.echo' })).toBe('5')
  expect(await paid({ since: '12h' })).toBe('6')
  expect(await paid({ until: '12h', contact: 'shop' })).toBe('10')
  await expect(paid({ contact: 'nobody' })).rejects.toThrow('neither a contact nor an address')
})
