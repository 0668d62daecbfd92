import { expect, test } from 'vitest'
import { DAY_MS } from '../../../src/base/async/clock.ts'
import { AgentError } from '../../../src/base/values/errors.ts'
import { operator } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'
import { tabMarket } from '../../support/tabs.ts'
import { typingAt } from '../../support/typing.ts'

async function cashDesk() {
  const market = testMarket()
  const [payer, payee] = [await market.buyer(), await market.agent()]
  const { npk, vpk } = await payee.call('wallet.address')
  market.local.chain.proofMs = 1000
  const typing = ({ core }) => {
    const type = typingAt(core)
    return (more, options) => type('wallet.send', { recipient: `${npk}:${vpk}`, amount: 5, ...more }, options)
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

test('a payment is refused too while the interrupted one is still being proved', async () => {
  const { market, payer, payee, typing } = await cashDesk()
  const send = typing(payer)
  const user = new AbortController()
  const first = send({}, { signal: user.signal, emit: ({ progress }) => progress.stage === 'proving' && user.abort() })
  await market.until(async () => user.signal.aborted)
  await expect(market.run(send())).rejects.toMatchObject({ code: 'conflict' })
  await market.run(first)
  await market.balances([payee, 5])
})

test('a task is not hired again after the wait for it ran out, but is if nobody waited', async () => {
  const market = testMarket()
  const [buyer, seller] = [await market.buyer(), await market.agent({ offers: 'agent.echo=5' })]
  await buyer.call('agent.card', { agent_address: seller.address })
  await seller.stop()
  const type = typingAt(buyer.core)
  const hire = (more) => market.run(type('agent.task', { agent_address: seller.address, skill: 'agent.echo', ...more }))
  for (const more of [{ wait: false }, { wait: false }, {}])
    expect(await hire(more)).toMatchObject({ state: 'submitted' })
  await expect(hire({})).rejects.toMatchObject({ code: 'conflict' })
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

test.each(['Ctrl-C', 'a wait that ran out'])(
  'a deposit is not made again after %s, until it has a key',
  async (cause) => {
    const { market, buyer, seller, tab } = await tabMarket({}, { chain: { proofMs: 5000 } })
    const type = typingAt(buyer.core)
    const params = { agent_address: seller.address, amount: 10, wait_seconds: cause === 'Ctrl-C' ? 600 : 1 }
    const user = new AbortController()
    const first = Promise.allSettled([type('tab.open', params, user)])
    if (cause === 'Ctrl-C') {
      await market.until(async () => (await buyer.begin('meta.status')).pending_payments === 1)
      user.abort(new AgentError('canceled', 'The caller has gone.'))
    }
    await market.run(first)
    await market.pass(60_000)
    await expect(
      market.run(type('tab.open', { agent: seller.address, amount: 10, wait_seconds: 900 })),
    ).rejects.toMatchObject({ code: 'conflict' })
    expect((await tab()).deposited).toBe('10')
    await market.run(type('tab.open', params, { key: 'on purpose' }))
    await market.pass(60_000)
    expect((await tab()).deposited).toBe('20')
  },
)

test('a deposit under a key is found again after Ctrl-C, and is not taken for canceled', async () => {
  const { market, buyer, seller, tab } = await tabMarket({}, { chain: { proofMs: 5000 } })
  const open = (signal) =>
    buyer.core.gate.call(operator, 'tab.open', { agent_address: seller.address, amount: 10 }, { key: 'k', signal })
  const user = new AbortController()
  const first = open(user.signal)
  await market.until(async () => (await buyer.begin('meta.status')).pending_payments === 1)
  user.abort(new AgentError('canceled', 'The caller has gone.'))
  expect(await market.run(first)).toMatchObject({ code: 'canceled' })
  expect(await market.run(open(undefined))).toMatchObject({ ok: true, result: { deposited: '10' } })
  await market.pass(60_000)
  expect((await tab()).deposited).toBe('10')
})
