import { expect, it } from 'vitest'
import { testEconomy } from '../../support/money.ts'

const call = (spend) => ({
  program_id: 'governance',
  instruction: { variant: 0, fields: [{ type: 'string', value: 'x' }] },
  accounts: ['seed:x', 'self'],
  spend,
})

/** The table of costs in docs/money.md: proofs, then all transactions. */
it.each([
  ['a shielded payment', 'wallet.send', (payee) => ({ to: payee.keys(), amount: 1 }), [1, 1], [1, 1]],
  [
    'a public payment',
    'wallet.send',
    (payee) => ({ to: `Public/${payee.payments.profile().deposit}`, amount: 1 }),
    [2, 2],
    [2, 2],
  ],
  ['a stamp', 'notary.stamp', () => ({ data: 'x' }), [1, 1], [1, 1]],
  ['a call', 'program.call', () => call(0), [0, 1], [1, 2]],
  ['a call that spends', 'program.call', () => call(5), [2, 3], [3, 4]],
])('%s costs what the manual says', async (_, skill, params, ...expected) => {
  const costs = []
  for (const dialect of ['0.4', '0.5']) {
    const { agent, watch } = testEconomy({ dialect, baseFee: 8n })
    const [payer, payee] = [await agent({ notes: [1e9], limits: [1e9, 1e9] }), await agent()]
    const submitted = watch()
    await payer.call(skill, params(payee))
    costs.push([submitted.filter(({ kind }) => kind === 'transfer').length, submitted.length])
  }
  expect(costs).toEqual(expected)
})
