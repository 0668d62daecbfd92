import { describe, expect, test } from 'vitest'
import { withBigintsAsText } from '../../../src/base/values/json.ts'
import { STORED_PURCHASE } from '../../../src/features/tasks/buying/purchase.ts'
import { nextPurchase } from '../../../src/features/tasks/buying/purchase-transition.ts'
import { PAYMENT } from '../../../src/features/tasks/protocol/payment-extension.ts'
import { STORED_SALE } from '../../../src/features/tasks/selling/sale.ts'
import { nextSale } from '../../../src/features/tasks/selling/sale-transition.ts'
import { StateMachine } from '../../../src/features/tasks/state-machine.ts'
import { newIdentity, operator } from '../../support/core.ts'

const identity = newIdentity()
const invoice = { to: 'somewhere' }
const facts = { nowMs: 1, network: 'local', self: identity.address, identity, taskMs: 1000, messageId: 'message' }
const common = { id: 'task', peer: newIdentity().address, contextId: 'task', skill: 'job' }
const times = { createdAtMs: 0, updatedAtMs: 0, deadlineMs: 5000 }

const asStored = (task) => JSON.parse(JSON.stringify(withBigintsAsText(task)))
const typesOf = (effects) => effects.map(({ type }) => type)
const countOf = (effects, wanted) => effects.filter(({ type }) => type === wanted).length

function frozen(value) {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value
  for (const child of Object.values(value)) frozen(child)
  return Object.freeze(value)
}

/** Applies events as the agent does. Every task is frozen, and goes through its stored form, as after a restart. */
function play({ start, next, reread, answer }, events) {
  let task = start
  const effects = []
  const machine = new StateMachine({
    find: () => task,
    transition: (before, event) => next(frozen(before), event, facts),
    save: (changed) => {
      task = reread(changed)
    },
    carryOut: (latest, effect) => {
      effects.push(effect)
      return answer(latest, effect)
    },
  })
  for (const event of events) machine.apply('task', event)
  return { task, effects }
}

/** Every order of `length` events, repeats included. */
function sequences(events, length) {
  return length === 0 ? [[]] : sequences(events, length - 1).flatMap((start) => events.map((last) => [...start, last]))
}

describe('a purchase', () => {
  const status = (state, metadata?) => ({
    type: 'reported',
    report: { statusUpdate: { status: { state, message: { parts: [], metadata } } } },
  })
  const quote = (maxAmountRequired) => {
    const option = { scheme: 'lez-shielded', network: 'local', asset: 'LEZ', payTo: invoice, maxTimeoutSeconds: 9 }
    const required = { accepts: [{ ...option, maxAmountRequired }] }
    return status('input-required', { [PAYMENT.status]: 'payment-required', [PAYMENT.required]: required })
  }
  const payment = (state, error?) => ({ key: 'hire:task', amount: 5n, state, ...(error && { error }) })
  const landed = { type: 'payment-changed', payment: payment('executed') }
  const timeUp = { type: 'time-up' }
  /** `stopped` is what the wallet says when it is asked to stop the payment. */
  const buying = (stopped) => ({
    start: STORED_PURCHASE.schema.parse({
      ...common,
      ...times,
      stage: { name: 'requested', state: 'submitted' },
      payment: { state: 'none' },
      refund: { state: 'none' },
      output: { artifacts: [], logged: 0 },
      wasHeld: false,
      terms: { maxAmount: '5', caller: operator },
    }),
    next: nextPurchase,
    reread: (task) => STORED_PURCHASE.schema.parse(asStored(task)),
    answer(_, { type }) {
      if (type === 'pay') return { type: 'payment-changed', payment: payment('pending') }
      return type === 'stop-payment' ? { type: 'payment-stopped', payment: stopped } : undefined
    },
  })
  const inTime = buying(payment('canceled', 'It was canceled.'))
  const tooLate = buying(payment('pending'))

  test('that is given up while its payment can be stopped ends for good, and is owed nothing', () => {
    const { task, effects } = play(inTime, [quote('5'), { type: 'broken', failure: { code: 'damaged', error: 'No.' } }])
    expect(task).toMatchObject({
      stage: { name: 'unfulfilled', failure: { code: 'damaged' } },
      refund: { state: 'none' },
    })
    expect(typesOf(effects)).toEqual([
      'pay',
      'send-payment-submitted',
      'send-cancel',
      'announce',
      'count',
      'stop-payment',
    ])
  })

  test('that is given up too late to stop its payment is owed a refund, until a result comes after all', () => {
    const events = [quote('5'), timeUp, landed]
    const { task, effects } = play(tooLate, events)
    expect(task).toMatchObject({ stage: { name: 'abandoned' }, refund: { state: 'owed' } })
    expect(typesOf(effects).slice(-3)).toEqual(['stop-payment', 'ask-for-task', 'expect-refund'])
    const after = play(tooLate, [...events, status('completed')]).task
    expect(after).toMatchObject({ stage: { name: 'completed' }, refund: { state: 'none' } })
  })

  test('pays only a first quote within its terms, and never after a cancellation or an end, in any order of events', () => {
    const fair = quote('5')
    const stops = [quote('6'), { type: 'cancel' }, timeUp, status('failed'), status('completed')]
    const working = status('working')
    for (const wallet of [inTime, tooLate]) {
      for (const events of sequences([fair, working, ...stops], 4)) {
        const mayPay = events.find((event) => event !== working) === fair
        expect(countOf(play(wallet, events).effects, 'pay')).toBe(Number(mayPay))
      }
    }
  })
})

describe('a sale', () => {
  const selling = (refund) => ({
    start: STORED_SALE.schema.parse({
      ...common,
      ...times,
      stage: { name: 'quoted', state: 'input-required' },
      artifacts: [],
      begun: false,
      wantedByMs: 5000,
      history: [],
      answers: [],
      subscribers: [],
      streams: 0,
      payment: { state: 'unpaid', price: '5', refundTo: invoice },
    }),
    next: nextSale,
    reread: (task) => STORED_SALE.schema.parse(asStored(task)),
    answer: (_, { type, income, ending }) =>
      type === 'refund' ? refund({ type: 'refund-decided', income, ending }) : undefined,
  })
  const paid = { type: 'money-arrived', amount: 5n }
  const short = { type: 'money-arrived', amount: 4n }
  const turn = { type: 'turn-came', repeatable: false }
  const cancel = { type: 'end', ending: { state: 'canceled', reason: 'Canceled.' } }
  const done = { type: 'completed', parts: [] }

  test('runs once and only when paid, and keeps or refunds its money once, in any order of events', () => {
    for (const events of sequences([paid, short, turn, cancel, done], 4)) {
      const { task, effects } = play(
        selling((decided) => decided),
        [...events, { type: 'time-up' }],
      )
      const money = events.find(({ type }) => type === 'money-arrived')
      const isKept = task.stage.name === 'completed'
      expect(countOf(effects, 'start-run')).toBeLessThanOrEqual(Number(money === paid))
      expect(countOf(effects, 'keep-payment')).toBe(Number(isKept))
      expect(countOf(effects, 'refund')).toBe(Number(money !== undefined && !isKept))
      expect(isKept && money !== paid).toBe(false)
    }
  })

  test('whose refund cannot go back owes the money, tells the owner, and claims no refund', () => {
    const { task, effects } = play(
      selling((decided) => ({ ...decided, problem: 'Used.' })),
      [paid, cancel],
    )
    expect(task).toMatchObject({ stage: { state: 'canceled' }, payment: { state: 'owed' } })
    expect(task.statusMessage.metadata).toBeUndefined()
    expect(typesOf(effects)).toEqual(expect.arrayContaining(['owe-payment', 'ask-buyer', 'tell-owner']))
    expect(typesOf(effects)).not.toContain('keep-payment')
  })

  test('stays open until its refund is recorded', () => {
    const { task } = play(
      selling(() => undefined),
      [paid, cancel],
    )
    expect(task).toMatchObject({ stage: { name: 'queued' }, payment: { state: 'received' } })
  })
})

test('an event that an effect sets off waits its turn, and a failed effect stops no other', () => {
  const order = []
  const machine = new StateMachine({
    find: () => ({}),
    transition(task, event) {
      order.push(event)
      return { task, effects: event === 'first' ? ['emit', 'fail', 'ask', 'last effect'] : [] }
    },
    save() {},
    carryOut(_, effect) {
      order.push(effect)
      if (effect === 'emit') machine.apply('task', 'emitted')
      if (effect === 'fail') throw new Error('The outbox is full.')
      return effect === 'ask' ? 'answer' : undefined
    },
  })
  expect(() => machine.apply('task', 'first')).toThrow('The outbox is full.')
  machine.apply('task', 'later')
  expect(order).toEqual(['first', 'emit', 'fail', 'ask', 'answer', 'last effect', 'emitted', 'later'])
})
