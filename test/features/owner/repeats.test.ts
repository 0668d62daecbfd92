import { expect, test } from 'vitest'
import { MINUTE_MS } from '../../../src/base/async/clock.ts'
import { BRIEF, ownerNetwork } from '../../support/owners.ts'

const keyIn = ({ error }) => /`--key (\S+)`/.exec(error)[1]

async function world() {
  const network = ownerNetwork()
  const [{ owner, agent }, payee] = [await network.owned(), await network.agent()]
  await owner.call('wallet.send', { recipient: payee.address, amount: 1 })

  /** Makes a call whose answer comes only after the owner has stopped waiting. */
  async function unanswered(skill, params, options = {}) {
    const late = () => owner.heard.filter(({ kind }) => kind === 'late_answer').length
    const before = late()
    network.local.delivery.blocks = (_, to) => to === owner.address
    const reply = await network.clock.outwait(owner.call(skill, params, { ...BRIEF, ...options }))
    expect(reply).toMatchObject({ code: 'timeout' })
    network.local.delivery.blocks = () => false
    await expect.poll(late).toBe(before + 1)
    return reply
  }
  const spent = async () => 999 - Number((await agent.call('wallet.balance')).balance)
  const wait = (minutes) => {
    network.clock.aheadMs += minutes * MINUTE_MS
  }
  return { network, owner, agent, payee, unanswered, spent, wait, payment: { recipient: payee.address, amount: 200 } }
}

test.each([
  ['meta.configure', (value) => ({ key: 'paused', value })],
  ['chat.send', (value) => ({ message: value ? '/pause' : '/resume' })],
])('a pause through %s whose answer was missed does not stand in for the next pause', async (skill, paramsOf) => {
  const { owner, agent, unanswered } = await world()
  await unanswered(skill, paramsOf(true))
  await owner.call(skill, paramsOf(false))
  expect(await owner.call(skill, paramsOf(true))).toMatchObject({ ok: true })
  expect(agent.core.config.paused.get()).toBe(true)
})

test.each([
  ['wallet.send', (payment) => payment],
  ['chat.send', ({ recipient }) => ({ message: `/send ${recipient} 200` })],
])('a payment through %s that timed out and landed is not made again unasked', async (skill, paramsOf) => {
  const { owner, unanswered, spent, wait, payment } = await world()
  const params = paramsOf(payment)
  const key = keyIn(await unanswered(skill, params))
  for (const minutes of [16, 20 * 24 * 60]) {
    wait(minutes)
    const refusal = await owner.call(skill, params)
    expect(refusal).toMatchObject({ code: 'conflict', error: expect.stringMatching(`${key}, has finished: .*new key`) })
  }
  for (const _ of [1, 2]) expect(await owner.call(skill, params, { key })).toMatchObject({ ok: true })
  expect(await spent()).toBe(200)
  // Its answer has been seen now, so the same words are a new payment.
  await owner.call(skill, params)
  expect(await spent()).toBe(400)
})

test('a new key pays again on purpose', async () => {
  const { owner, unanswered, spent, payment } = await world()
  await unanswered('wallet.send', payment)
  expect(await owner.call('wallet.send', payment, { key: 'second' })).toMatchObject({ ok: true })
  expect(await spent()).toBe(400)
})

test('a payment that is typed three times at an absent agent is made once, whichever key is then repeated', async () => {
  const { network, owner, agent, payment } = await world()
  await agent.stop()
  const keys = []
  for (const _ of [1, 2, 3]) keys.push(keyIn(await network.clock.outwait(owner.call('wallet.send', payment, BRIEF))))
  const back = await agent.restart()
  const replies = []
  for (const key of keys.toReversed()) replies.push(await owner.call('wallet.send', payment, { key }))
  expect(replies.map(({ code }) => code)).toEqual(['conflict', 'conflict', undefined])
  expect(await back.call('wallet.balance')).toMatchObject({ balance: '799' })
})

test('a payment that never reached the agent can be typed again, and its key then pays nothing', async () => {
  const { network, owner, spent, payment } = await world()
  network.local.delivery.blocks = () => true
  const key = keyIn(await network.clock.outwait(owner.call('wallet.send', payment, BRIEF)))
  owner.core.store.run('UPDATE channel_outbox SET expires_at = 0')
  await owner.close()
  network.local.delivery.blocks = () => false
  const later = await network.device({ home: owner.home })
  expect(await later.call('wallet.send', payment)).toMatchObject({ ok: true })
  expect(await later.call('wallet.send', payment, { key })).toMatchObject({ code: 'expired' })
  expect(await spent()).toBe(200)
})

test("a key gives its first outcome on each of the owner's devices, and other terms are a conflict", async () => {
  const { network, owner, agent, unanswered, spent, payment } = await world()
  const options = { key: 'rent for March' }
  await unanswered('wallet.send', payment, options)
  expect(await owner.call('wallet.send', { ...payment, amount: 40 }, options)).toMatchObject({ code: 'conflict' })
  const first = await owner.call('wallet.send', payment, options)
  const phone = await network.device({ phrase: owner.core.identity.phrase(), agent: agent.address })
  expect(await phone.call('wallet.send', payment, options)).toEqual(first)
  expect(await spent()).toBe(200)
})

test('the agent refuses a key with other terms, also once the device has forgotten it', async () => {
  const { owner, spent, payment } = await world()
  const options = { key: 'rent for March' }
  await owner.call('wallet.send', payment, options)
  expect(await owner.call('wallet.send', { ...payment, amount: 40 }, options)).toMatchObject({ code: 'conflict' })
  expect(await owner.call('meta.configure', { key: 'paused', value: true }, options)).toMatchObject({
    code: 'conflict',
  })
  expect(await spent()).toBe(200)
})
