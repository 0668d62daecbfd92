import { describe, expect, it } from 'vitest'
import { RELEASES } from '../../../src/networks/logos/wallet/releases/releases.ts'
import { RELEASE_NAMES, testEconomy } from '../../support/money.ts'

const call = (spend) => ({
  program_id: 'governance',
  instruction: { variant: 0, fields: [{ type: 'string', value: 'x' }] },
  accounts: ['seed:x', 'self'],
  spend,
})

const OPERATIONS = {
  shieldedPayment: (payee) => ['wallet.send', { to: payee.keys(), amount: 1 }],
  publicPayment: (payee) => ['wallet.send', { to: `Public/${payee.rail.profile().deposit}`, amount: 1 }],
  stamp: () => ['notary.stamp', { data: 'x' }],
  call: () => ['program.call', call(0)],
  callThatSpends: () => ['program.call', call(5)],
}

describe.each(RELEASE_NAMES)('lez_core %s', (release) => {
  it.each(Object.entries(RELEASES[release].costs))('states what a %s really takes', async (operation, stated) => {
    const { agent, watch } = testEconomy({ release, baseFee: 8n })
    const [payer, payee] = [await agent({ notes: [1e9], limits: [1e9, 1e9] }), await agent()]
    const submitted = watch()
    await payer.call(...OPERATIONS[operation](payee))
    const proofs = submitted.filter(({ kind }) => kind === 'transfer').length
    expect({ proofs, blocks: submitted.length }).toEqual(stated)
  })
})

it('the releases state the costs that docs/guides/payments.md shows', () => {
  const figuresOf = (release) =>
    Object.values(RELEASES[release].costs).map(({ proofs, blocks }) => `${proofs}/${blocks}`)
  expect(figuresOf('0.4')).toEqual(['1/1', '2/2', '1/1', '0/1', '2/3'])
  expect(figuresOf('0.5')).toEqual(['1/1', '2/2', '1/1', '1/2', '3/4'])
})
