import { expect, it } from 'vitest'
import { Identity, newPhrase } from '../../../src/base/identity/identity.ts'
import { signApproval } from '../../../src/core/gate/approval-terms.ts'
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

it('runs an approved call under the key that it had when it was held', async () => {
  const { payer, recipient } = await payerAndPayee()
  const { gate, permissions, approvals } = payer.core
  const params = { recipient, amount: 5 }
  const operator = { kind: 'operator', door: 'library' } as const
  await gate.call(operator, 'wallet.send', params, { key: 'rent' })
  // As after a restore: the call is in doubt, and its job is forgotten.
  payer.core.store.run('DELETE FROM jobs')
  const owner = new Identity(newPhrase())
  payer.core.config.owner.set(owner.address)
  permissions.doubts.push(() => 'It may have run.')
  await gate.call(operator, 'wallet.send', params, { key: 'rent' })
  const [approval] = approvals.pending()
  const { approval_id } = approval

  approvals.approve(approval_id, signApproval(owner, payer.address, approval))
  expect(await payer.core.jobs.outcome(approval_id)).toMatchObject({ result: { status: 'executed' } })
  expect(await payer.call('wallet.balance')).toMatchObject({ balance: '95' })
})

it('tells two calls apart whose text was cut in the middle of an emoji', async () => {
  const { payer, recipient } = await payerAndPayee()
  const send = (message: string) => payer.reply('messaging.send', { recipient, message }, { key: 'once' })
  const first = await send('Yes \ud83d')
  expect(await send('Yes \ud83d')).toEqual(first)
  expect(await send('No \ud83d')).toMatchObject({ ok: false, code: 'conflict' })
})

it('does not take the refusal of a pause for the outcome of a key', async () => {
  const { payer, recipient } = await payerAndPayee()
  const pay = () => payer.reply('wallet.send', { recipient, amount: 1 }, { key: 'once' })
  payer.core.config.paused.set(true)
  expect(await pay()).toMatchObject({ code: 'paused' })
  payer.core.config.paused.set(false)
  const paid = await pay()
  expect([paid.result.status, await pay()]).toEqual(['executed', paid])
  expect(await payer.call('meta.status')).toMatchObject({ balance: '99' })
})
