import { randomUUID } from 'node:crypto'
import { expect, test } from 'vitest'
import { DAY_MS, HOUR_MS } from '../../../src/base/async/clock.ts'
import { addressOf } from '../../../src/base/values/address.ts'
import { POOL_BYTES } from '../../../src/features/messaging/table-size-limit.ts'
import { range } from '../../core/channel/world.ts'
import { chatWorld } from './world.ts'

test('a message reaches the inbox as it was written, under either spelling and a carelessly typed address', async () => {
  const { device, until } = await chatWorld()
  const [a, b] = [await device('a'), await device('b')]
  const message = ' "héllo"\r\n\u001b[2J\u0000; DROP TABLE 🙂'
  const { message_id } = await a.call('send', { to: ` ${b.address.toUpperCase()}\n`, message })
  await until(() => b.rows('chat_inbox') === 1)
  expect((await b.call('inbox')).messages).toMatchObject([{ message_id, from: a.address, message }])
  await a.call('send', { recipient: a.address, message: 'note to self' })
  expect(await a.texts()).toEqual(['note to self'])
})

test.each([
  ['bob', 'is not an address'],
  ['group-12', 'Expected a group id'],
  [`group-${'0'.repeat(32)}`, 'no invitation'],
  [addressOf(Uint8Array.of(2, ...new Uint8Array(31))), 'no valid key'],
])('a message to %s is refused', async (recipient, cause) => {
  const a = await (await chatWorld()).device('a')
  expect(await a.reply('send', { recipient, message: 'x' })).toMatchObject({ error: expect.stringContaining(cause) })
  expect(a.rows('channel_outbox')).toBe(0)
})

test('a keyed send that is repeated across a kill arrives once', async () => {
  const { device, lasting, clock } = await chatWorld()
  const [first, b] = [await lasting('a'), await device('b')]
  const send = (from) => from.call('send', { recipient: b.address, message: 'once' }, { key: 'job' })
  const sent = await send(first)
  await first.kill()
  expect(await send(await first.again())).toEqual(sent)
  await clock.advance(10_000)
  expect(await b.texts()).toEqual(['once'])
})

test('the inbox pages both ways, filters by sender, and forgets after 90 days', async () => {
  const { device, clock, until } = await chatWorld()
  const [a, b, c] = [await device('a'), await device('b'), await device('c')]
  for (const number of range(5)) await a.call('send', { recipient: b.address, message: `a${number}` })
  await until(() => b.rows('chat_inbox') === 5)
  await c.call('send', { recipient: b.address, message: 'c' })
  await until(() => b.rows('chat_inbox') === 6)
  const page = async (query) => {
    const { messages, more } = await b.call('inbox', query)
    return [...messages.map(({ message }) => message), more]
  }
  expect(await page({ limit: 2 })).toEqual(['a4', 'c', true])
  expect(await page({ limit: '2', before: 3 })).toEqual(['a0', 'a1', false])
  expect(await page({ limit: 2, after: 0 })).toEqual(['a0', 'a1', true])
  expect(await page({ from: c.address })).toEqual(['c', false])
  clock.jump(90 * DAY_MS)
  await clock.advance(2 * HOUR_MS)
  expect(b.rows('chat_inbox'), 'a clock that is wrong for a while deletes nothing').toBe(6)
  await clock.advance(2 * DAY_MS)
  expect([b.rows('chat_inbox'), b.rows('chat_inbox_use')]).toEqual([0, 0])
})

test('a stranger who fills the inbox pushes out only their own messages', async () => {
  const { device, until } = await chatWorld()
  const [agent, polite, flooder] = [await device('agent'), await device('polite'), await device('flooder')]
  await polite.call('send', { recipient: agent.address, message: 'hello' })
  for (const _ of range(40))
    flooder.channel.send(agent.address, 'chat.text', { id: randomUUID(), text: 'x'.repeat(1e6) })
  await until(() => flooder.settled.length === 40)
  const bytes = agent.core.store.count('SELECT sum(length(body)) FROM chat_inbox')
  expect(bytes).toBeLessThan(POOL_BYTES.strangers)
  expect(bytes).toBeGreaterThan(POOL_BYTES.strangers - 1.1e6)
  expect((await agent.call('inbox', { from: polite.address })).messages).toHaveLength(1)
  expect(await agent.call('inbox')).toMatchObject({ messages: { length: 4 }, more: true })
})

test('the owner hears of a message that was given up', async () => {
  const { device, clock } = await chatWorld()
  const [a, b] = [await device('a'), await device('b')]
  const notices = []
  a.core.notices.on((notice) => notices.push(notice))
  await b.stop()
  await a.call('send', { recipient: b.address, message: 'anyone?' })
  clock.jump(7 * DAY_MS)
  await clock.advance(HOUR_MS)
  expect(notices, 'a jump of the clock alone gives nothing up').toEqual([])
  await clock.advance(2 * DAY_MS + HOUR_MS)
  expect(notices).toMatchObject([{ kind: 'message_expired', data: { recipient: b.address } }])
})
