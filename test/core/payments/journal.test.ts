import { describe, expect, it } from 'vitest'
import * as z from 'zod'
import { Store } from '../../../src/base/store/store.ts'
import { nextEntry } from '../../../src/core/payments/entry.ts'
import { Journal } from '../../../src/core/payments/journal.ts'
import { operator } from '../../support/core.ts'
import { RELEASE_NAMES, testEconomy } from '../../support/money.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

const ORDER = {
  key: 'k',
  action: { kind: 'anything' },
  amount: 10n,
  asset: 'LEZ',
  maxFee: 2n,
  feeAsset: 'LEZ',
  recipient: 'someone',
  purpose: 'a test',
  caller: operator,
  allowedBy: 'limits',
  skill: 'wallet.send',
}
const EVENTS = {
  held: { approvalId: 'ap-1' },
  approved: {},
  begun: {},
  moved: {},
  requeued: { notBeforeMs: 5 },
  executed: { cost: { amount: 10n, fee: 1n }, txHash: 'ab' },
  ended: { ending: 'canceled', failure: { code: 'canceled', message: 'It was canceled.' } },
}
const eventOf = (type) => ({ type, ...EVENTS[type] })

function journalAfter(types) {
  const clock = new VirtualClock()
  const store = new Store(':memory:', clock)
  const journal = new Journal(store, clock)
  journal.add(ORDER, undefined, undefined)
  for (const type of types) journal.apply('k', eventOf(type))
  return { store, journal }
}

describe.each([
  ['queued', [], { held: 'held', begun: 'sending', executed: 'executed', ended: 'canceled' }],
  ['held', ['held'], { approved: 'queued', ended: 'canceled' }],
  ['sending', ['begun'], { moved: 'sending', requeued: 'queued', executed: 'executed', ended: 'canceled' }],
  ['executed', ['executed'], {}],
  ['canceled', ['ended'], {}],
])('a spend that is %s', (state, before, next) => {
  it.each(Object.keys(next))('is stored, and reserved for, as it should be once %s', (type) => {
    const { journal } = journalAfter(before)
    const expected = nextEntry(journal.get('k'), eventOf(type))
    journal.apply('k', eventOf(type))
    expect(journal.get('k')).toEqual({ ...expected, state: next[type] })
    const reserved = ['queued', 'sending'].includes(next[type]) ? 12n : 0n
    expect(journal.inFlight()).toMatchObject({ all: reserved, counted: reserved })
  })

  it('refuses every other event, and stays as it is', () => {
    const { journal } = journalAfter(before)
    const entry = journal.get('k')
    for (const type of Object.keys(EVENTS).filter((one) => !(one in next))) {
      expect(() => journal.apply('k', eventOf(type))).toThrow(`A spend that is ${state} cannot be ${type}.`)
    }
    expect(journal.get('k')).toEqual(entry)
  })
})

it('calls an order of another shape damaged', () => {
  const { store, journal } = journalAfter([])
  store.run(`UPDATE journal SET "order" = json_set("order", '$.amount', 'ten')`)
  expect(() => journal.get('k')).toThrow(expect.objectContaining({ code: 'damaged' }))
})

it.each(RELEASE_NAMES)('stores a payment under way as format 1 spells it, on lez_core %s', async (release) => {
  const { agent, clock, watch } = testEconomy({ release })
  const [payer, payee] = [await agent({ notes: [100], onDisk: true }), await agent()]
  const submitted = watch((index) => ({ drop: index === 0 }))
  const send = (from) => from.reply('wallet.send', { to: payee.keys(), amount: 10 }, { key: 'job' })
  void send(payer)
  await expect.poll(() => submitted.length).toBe(1)
  await payer.balance()

  const stored = (sql) => JSON.parse(payer.core.store.value(z.string(), sql))
  const hex = expect.stringMatching(/^[0-9a-f]+$/)
  const invoice = { ...payee.keys(), identifier: hex }
  expect(stored(`SELECT "order" FROM journal WHERE state = 'sending'`)).toEqual({
    key: 'send:call:job',
    action: { kind: 'shielded', invoice },
    amount: '10',
    maxFee: '0',
    recipient: `Shielded/${invoice.npk}`,
    purpose: 'a direct payment',
    caller: operator,
    basis: 'limits',
    skill: 'wallet.send',
  })
  expect(stored("SELECT value FROM cells WHERE name = 'spending.step'")).toEqual({
    key: 'send:call:job',
    act: { kind: 'transfer', to: { invoice }, amount: '10' },
    final: true,
    guard: { id: hex, isPublic: false, nonce: expect.stringMatching(/^\d+$/) },
    voidTo: { ...payer.keys(), identifier: hex },
    voiding: false,
    touches: [hex, hex],
    afterBlock: expect.any(Number),
    sends: 1,
    answers: 1,
    hashes: [hex],
    taken: { amount: '0', fee: '0' },
  })
  expect(await clock.until(send(await payer.restart()), 500)).toMatchObject({ result: { status: 'executed' } })
  expect(await payee.balance()).toBe('10')
})
