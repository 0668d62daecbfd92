import { expect, it } from 'vitest'
import { testNetwork } from '../../support/agents.ts'

async function payerAndPayee() {
  const network = testNetwork()
  const payer = await network.agent({ fund: '100', settings: { per_tx_limit: 50, per_period_limit: 100 } })
  return { payer, recipient: (await network.agent()).address }
}

it('gives the first outcome for the same key and terms, and `conflict` for other terms, across a restart', async () => {
  const { payer, recipient } = await payerAndPayee()
  const key = { key: 'once' }
  const paying = payer.reply('wallet.send', { recipient, amount: 1 }, key)
  expect(await payer.reply('wallet.send', { recipient, amount: 2 }, key)).toMatchObject({ code: 'conflict' })
  const first = await paying
  await payer.crash()

  const again = await payer.restart()
  expect(await again.reply(' Wallet.Send', { amount: '1', to: recipient }, key)).toEqual(first)
  for (const [skill, params] of [
    ['wallet.send', { recipient, amount: 40 }],
    ['meta.configure', { key: 'paused', value: true }],
  ]) {
    expect(await again.reply(skill, params, key)).toMatchObject({ ok: false, code: 'conflict' })
  }
  expect(await again.call('meta.status')).toMatchObject({ balance: '99', paused: false })
})

it('compares the skill alone for a job that format 1 stored', async () => {
  const { payer, recipient } = await payerAndPayee()
  const first = await payer.reply('wallet.send', { recipient, amount: 1 }, { key: 'old' })
  payer.core.store.run('UPDATE jobs SET digest = NULL')
  expect(await payer.reply('wallet.send', { recipient, amount: 1 }, { key: 'old' })).toEqual(first)
  expect(await payer.reply('meta.status', {}, { key: 'old' })).toMatchObject({ code: 'conflict' })
})
