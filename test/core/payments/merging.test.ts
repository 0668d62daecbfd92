import { expect, test } from 'vitest'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { testEconomy } from '../../support/money.ts'

/** A wallet with `count` notes of 5, on a chain with proofs of 2 s and blocks of 1 s. */
async function withNotes(count, options = {}) {
  const economy = testEconomy()
  const { clock, chain } = economy
  const payee = await economy.agent()
  const agent = await economy.agent({ limits: [1000, 10_000], ...options })
  for (let note = 0; note < count; note++) agent.rail.mint(agent.rail.invoice(`income/${note}`), 5n)
  const { invoicing } = agent.payments
  agent.rail.mint(invoicing.invoice('task', payee.address, 'a task'), 7n)
  await agent.balance()
  Object.assign(chain, { proofMs: 2000, blockMs: 1000 })
  const refund = () => invoicing.refund('task', payee.payments.invoicing.invoice('back', agent.address, 'a refund'))
  async function until(promise) {
    let isDone = false
    const watched = promise.finally(() => {
      isDone = true
    })
    while (!isDone) await clock.advance(500)
    return watched
  }
  return { ...economy, payee, agent, refund, until, submitted: economy.watch() }
}

test('200 payments of 5 are merged during a rest, so that paying 1,000 takes one proof', async () => {
  const { clock, agent, payee, until, submitted } = await withNotes(200)
  await clock.advance(20 * MINUTE_MS)
  expect(submitted).toHaveLength(199)
  expect(await agent.call('wallet.balance')).toMatchObject({ balance: '1007', set_aside: '7' })
  expect(await until(agent.send(payee, 1000))).toMatchObject({ result: { status: 'executed' } })
  expect(submitted).toHaveLength(200)
  expect((await agent.history())[0]).toMatchObject({ direction: 'out', amount: '1000' })
})

test('a refund goes ahead of merging, which then rests', async () => {
  const { clock, refund, submitted } = await withNotes(12)
  while (submitted.length < 2) await clock.advance(500)
  refund()
  await clock.advance(30_000)
  expect(submitted.map(({ amount }) => Number(amount))).toEqual([5, 5, 7])
})

test('a refund goes ahead of a payment that is still joining notes, which says how long it will take', async () => {
  const { clock, agent, payee, refund, until, submitted } = await withNotes(12, { settings: { merge_notes: false } })
  await clock.advance(HOUR_MS)
  expect(submitted).toEqual([])
  await until(agent.send(payee, 5))
  const stages = []
  const paying = agent.reply(
    'wallet.send',
    { recipient: payee.keys(), amount: 50 },
    { onProgress: ({ stage }) => stages.push(stage) },
  )
  while (submitted.length < 2) await clock.advance(500)
  refund()
  expect(await until(paying)).toMatchObject({ ok: true })
  expect(submitted.findIndex(({ amount }) => Number(amount) === 7)).toBe(2)
  expect(stages).toContainEqual(expect.stringMatching(/^number 1 in the wallet's queue, about 3\d s to go$/))
})

test('a merge that is dropped, or cut off by a kill, loses nothing and leaves no line in the history', async () => {
  const { clock, agent, watch, until } = await withNotes(9, { onDisk: true })
  const submitted = watch((index) => (index < 3 ? { drop: true } : undefined))
  while (submitted.length < 6) await clock.advance(1000)
  const again = await until(agent.restart({ bus: agent.bus }))
  await clock.advance(10 * MINUTE_MS)
  expect(await until(again.call('wallet.balance'))).toMatchObject({ balance: '52', available: '45' })
  expect((await until(again.history())).filter(({ direction }) => direction === 'out')).toEqual([])
  expect(again.notices).toEqual([])
})
