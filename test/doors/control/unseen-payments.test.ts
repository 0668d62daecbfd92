import { expect, test } from 'vitest'
import { DAY_MS } from '../../../src/base/async/clock.ts'
import { callMethod } from '../../../src/doors/control/methods.ts'
import { testMarket } from '../../support/market.ts'

async function cashDesk() {
  const market = testMarket()
  const [payer, payee] = [await market.buyer(), await market.agent()]
  const { npk, vpk } = await payee.call('wallet.address')
  market.local.chain.proofMs = 1000
  const typing = ({ core }) => {
    const { call } = callMethod(core)
    return (more = {}, { signal = new AbortController().signal, emit = () => {} } = {}) => {
      const params = { recipient: `${npk}:${vpk}`, amount: 5, ...more }
      const request = { door: 'cli', skill: 'wallet.send', params, wants: { progress: true, chunks: false } }
      return call(request, { signal, emit }) as Promise<unknown>
    }
  }
  return { market, payer, payee, typing }
}

test('a payment that is typed again after Ctrl-C is refused until it has a key, and one that was answered is not', async () => {
  const { market, payer, payee, typing } = await cashDesk()
  const send = typing(payer)
  await market.run(Promise.all([send(), send()]))
  const user = new AbortController()
  const emit = ({ progress }) => progress.stage === 'proving' && user.abort()
  await market.run(send({}, { signal: user.signal, emit }))
  await expect(send()).rejects.toMatchObject({ code: 'conflict', message: expect.stringContaining('pay twice') })
  await market.run(send({ idempotency_key: 'on purpose' }))
  await market.run(send())
  await market.balances([payee, 25])
})

test('a payment whose answer a crash took is refused for a day', async () => {
  const { market, payer, payee, typing } = await cashDesk()
  typing(payer)().catch(() => {})
  await market.until(async () => (await payer.begin('meta.status')).pending_payments === 1)
  await payer.crash()
  const restarted = await payer.restart()
  const send = typing(restarted)
  await expect(send()).rejects.toMatchObject({ code: 'conflict' })
  await market.balances([payee, 5])
  const { now } = market.clock
  market.clock.now = () => now.call(market.clock) + DAY_MS
  expect(await market.run(send())).toMatchObject({ status: 'executed' })
})
