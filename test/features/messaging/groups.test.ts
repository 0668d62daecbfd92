import { randomBytes, randomUUID } from 'node:crypto'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import * as z from 'zod'
import { encodeReceipt, readReceipt } from '../../../src/features/messaging/group-wire.ts'
import { CREATOR_GONE_MS } from '../../../src/features/messaging/roster-checks.ts'
import { MAX_INVITATIONS } from '../../../src/features/messaging/rosters.ts'
import { range } from '../../core/channel/world.ts'
import { newIdentity } from '../../support/core.ts'
import { chatWorld } from './world.ts'

/** A group whose members have all joined and hold its keys. The first is its creator. */
async function groupOf(size, options = {}) {
  const world = await chatWorld(options)
  const members = []
  for (const index of range(size)) members.push(await world.lasting(`m${index}`))
  const { group_id } = await members[0].call('create_group', { members: members.slice(1).map((m) => m.address) })
  for (const member of members) await world.clock.until(member.call('join', { group_id }))
  await world.clock.advance(5000)
  const say = (member, message) => member.call('send', { recipient: group_id, message })
  /** Returns how many posts went over pairs. */
  async function sayAndCount(member, message) {
    const before = member.settled.length
    await say(member, message)
    await world.clock.advance(10_000)
    return member.settled.slice(before).filter(({ kind }) => kind === 'group.post').length
  }
  return { ...world, members, group_id, say, sayAndCount }
}

test('a post is published once, and each member answers with one receipt', async () => {
  const { members, captured, group_id, sayAndCount } = await groupOf(5)
  const before = captured.length
  expect(await sayAndCount(members[2], 'hello all')).toBe(0)
  expect(captured.length - before).toBe(5)
  for (const member of members.toSpliced(2, 1)) {
    expect((await member.call('inbox')).messages).toMatchObject([
      { from: members[2].address, group_id, message: 'hello all' },
    ])
  }
  expect(members[2].rows('chat_group_outbox')).toBe(0)
  const wire = Buffer.concat(captured.map(({ payload, topic }) => Buffer.concat([payload, Buffer.from(topic)])))
  for (const secret of ['hello all', group_id.slice(6), members[2].address]) expect(wire.includes(secret)).toBe(false)
})

test('joining needs an invitation, and brings what was said since it, even while the creator is away', async () => {
  const { device, clock, until } = await chatWorld()
  const [a, b, c, outsider] = [await device('a'), await device('b'), await device('c'), await device('x')]
  const { group_id } = await a.call('create_group', { members: `${b.address}, ${c.address}\n`, name: 'Team' })
  await a.call('send', { recipient: group_id, message: 'early' })
  await clock.advance(2000)
  await a.stop()
  expect(await clock.until(outsider.reply('join', { group_id }))).toMatchObject({ code: 'not_found' })
  expect(await b.reply('send', { recipient: group_id, message: 'x' })).toMatchObject({ code: 'forbidden' })
  expect([await b.texts(), (await b.call('groups')).groups]).toMatchObject([[], [{ status: 'invited', name: 'Team' }]])
  expect(await b.call('join', { group_id: group_id.toUpperCase() })).toMatchObject({ group_id, status: 'joined' })
  await b.call('send', { recipient: group_id, message: 'from b' })
  await c.call('join', { group_id })
  await until(() => c.rows('chat_inbox') === 2)
  expect([await b.texts(), await c.texts()]).toEqual([['early'], ['early', 'from b']])
})

test('a removed member reads nothing new and is not heard; a later member reads nothing old', async () => {
  const { members, group_id, say, sayAndCount, device, delivery, clock, captured } = await groupOf(5)
  const [a, b, c, , removed] = members
  await say(b, 'old')
  await clock.advance(5000)
  const oldTopic = captured.at(-1).topic
  // It never learns of its removal, and so keeps its keys and its place on the topic.
  delivery.blocks = (from, to) => from === 'm0' && to === 'm4'
  expect(await b.reply('remove_members', { group_id, members: [removed.address] })).toMatchObject({ code: 'forbidden' })
  const removing = a.call('remove_members', { group_id, members: [removed.address] })
  const before = captured.length
  await say(a, 'at once')
  await clock.advance(5000)
  expect(await removing).toMatchObject({ not_reached: [] })
  expect(await sayAndCount(b, 'new')).toBe(0)
  expect(captured.slice(before).map(({ topic }) => topic)).not.toContain(oldTopic)
  await say(removed, 'still here?')
  const late = await device('late')
  await a.call('add_members', { group_id, members: JSON.stringify([late.address]) })
  await clock.until(late.call('join', { group_id }))
  await clock.advance(5000)
  expect(await sayAndCount(late, 'thanks')).toBe(0)
  await sayAndCount(b, 'welcome')
  expect(await removed.texts()).toEqual(['old'])
  expect(await c.texts()).toEqual(['old', 'at once', 'new', 'thanks', 'welcome'])
  expect(await late.texts()).toEqual(['welcome'])
})

/** The second member is away while the last is removed. The removed one never learns of it, and so answers as ever. */
async function removalInAbsence(size, how = 'stopped') {
  const world = await groupOf(size)
  const { members, group_id, delivery, clock } = world
  const [creator, away, removed] = [members[0], members[1], members.at(-1)]
  if (how === 'stopped') await away.stop()
  else delivery.setLinked('m1', false)
  delivery.blocks = (from, to) => from === 'm0' && to === `m${size - 1}`
  const answer = await clock.until(creator.call('remove_members', { group_id, members: [removed.address] }))
  expect(answer.not_reached).toEqual([away.address])
  const comeBack = () => (how === 'stopped' ? away.again() : (delivery.setLinked('m1', true) ?? away))
  return { ...world, creator, removed, comeBack }
}

test.each(['stopped', 'cut off'])('a sender that was %s learns of a removal before it posts', async (how) => {
  const { creator, removed, members, comeBack, say, clock } = await removalInAbsence(4, how)
  await say(await comeBack(), 'secret')
  await clock.advance(10_000)
  expect([await creator.texts(), await members[2].texts(), await removed.texts()]).toEqual([['secret'], ['secret'], []])
  expect((await creator.call('groups')).groups[0].not_reached).toEqual([])
})

test('with the creator away too, the sender learns of the removal from the other members', async () => {
  const { creator, removed, members, comeBack, say, clock } = await removalInAbsence(5)
  await creator.stop()
  await say(await comeBack(), 'secret')
  await clock.advance(10_000)
  expect([await members[2].texts(), await removed.texts()]).toEqual([['secret'], []])
})

test('a post waits, also through a restart, while only the removed member answers', async () => {
  const { creator, removed, comeBack, say, clock } = await removalInAbsence(3)
  await creator.stop()
  const sender = await comeBack()
  await say(sender, 'secret')
  await clock.advance(60_000)
  await sender.stop()
  await sender.again()
  await clock.advance(60_000)
  const back = await creator.again()
  await clock.advance(10_000)
  expect([await back.texts(), await removed.texts()]).toEqual([['secret'], []])
})

test('a post that only the creator will read does not wait for its word', async () => {
  const { members, say, clock } = await groupOf(2)
  await Promise.all(members.map((member) => member.stop()))
  const sender = await members[1].again()
  await say(sender, 'hello')
  await clock.advance(1000)
  expect(sender.rows('chat_group_outbox')).toBe(0)
})

test.each([
  { whose: "an agent's only home", hasOneHome: true, heard: ['hello'] },
  { whose: "one of a person's devices", hasOneHome: false, heard: [] },
])(
  'a group of three goes on without a creator that has lost it, if that is certain: $whose',
  async ({ hasOneHome, heard }) => {
    const { members, say, clock, device } = await groupOf(3)
    const [creator, member, other] = members
    await Promise.all([creator.stop(), member.stop()])
    const prepare = (core) => core.restorations.note('phrase')
    await clock.until(device('m0', { identity: creator.identity, prepare, hasOneHome }))
    await say(await member.again(), 'hello')
    await clock.advance(60_000)
    expect(await other.texts()).toEqual(heard)
  },
)

test('a group of three goes on once its creator has been silent for a week, also through restarts', async () => {
  const { members, say, clock } = await groupOf(3)
  let [creator, member, other] = members
  const restartAndSay = async (text, waitMs) => {
    await member.stop()
    member = await member.again()
    await say(member, text)
    await clock.advance(waitMs)
    return other.texts()
  }
  await creator.stop()
  expect(await restartAndSay('first', CREATOR_GONE_MS / 2)).toEqual([])
  expect(await restartAndSay('second', CREATOR_GONE_MS / 2 + 60_000)).toEqual(['first', 'second'])
  expect(await restartAndSay('third', 10_000)).toEqual(['first', 'second', 'third'])
})

test('a member that comes back after a copy of it has posted is heard', async () => {
  const { members, sayAndCount } = await groupOf(4)
  const restore = members[1].backup()
  await members[1].stop()
  const copy = await restore()
  await sayAndCount(copy, 'from the copy')
  await copy.stop()
  await sayAndCount(await members[1].again(), 'from the original')
  expect(await members[3].texts()).toEqual(['from the copy', 'from the original'])
})

test('what waits when its sender leaves the group goes to nobody', async () => {
  const { creator, removed, comeBack, say, clock, group_id } = await removalInAbsence(3)
  await creator.stop()
  const sender = await comeBack()
  await say(sender, 'secret')
  await sender.call('leave', { group_id })
  await clock.advance(60_000)
  expect([await removed.texts(), sender.rows('chat_group_outbox')]).toEqual([[], 0])
})

test('a member passes a newer roster on to one that the creator cannot reach, and nobody can forge one', async () => {
  const { members, group_id, delivery, clock, sayAndCount } = await groupOf(4)
  const [creator, unreached, other, removed] = members
  const membersOf = async (member) => (await member.call('groups')).groups[0].members
  const roster = JSON.parse(removed.core.store.value(z.string(), 'SELECT content FROM chat_groups'))
  delivery.blocks = (from, to) => from === 'm0' && to !== 'm2'
  await clock.until(creator.call('remove_members', { group_id, members: [removed.address] }))
  await sayAndCount(other, 'under the new roster')
  expect(await unreached.texts()).toEqual(['under the new roster'])
  const forged = { ...roster, version: Number.MAX_SAFE_INTEGER }
  removed.channel.send(unreached.address, 'group.answer', { group: group_id, roster: forged })
  await clock.advance(5000)
  expect(await membersOf(unreached)).toEqual([creator.address, unreached.address, other.address])
})

test('a creator signs the rosters that an earlier release left unsigned', async () => {
  const { members, clock } = await groupOf(2)
  for (const { core } of members) core.store.run(`UPDATE chat_groups SET content = json_remove(content, '$.signature')`)
  await members[0].stop()
  await members[0].again()
  await clock.advance(5000)
  expect(members[1].core.store.has(`SELECT 1 FROM chat_groups WHERE content ->> 'signature' NOTNULL`)).toBe(true)
})

test('several who join together after removals all get keys', async () => {
  const { members, group_id, sayAndCount, device, clock } = await groupOf(6)
  await clock.until(members[0].call('remove_members', { group_id, members: [members[2].address, members[5].address] }))
  await clock.advance(5000)
  const late = [await device('x'), await device('y'), await device('z')]
  await members[0].call('add_members', { group_id, members: late.map(({ address }) => address) })
  await clock.advance(5000)
  for (const member of late) await member.call('join', { group_id })
  await clock.advance(5000)
  expect(await sayAndCount(members[3], 'hello')).toBe(0)
  expect(await Promise.all(late.map((member) => member.texts()))).toEqual(Array(3).fill(['hello']))
})

test('a member can leave, and the group ends when its creator does', async () => {
  const { members, group_id, clock } = await groupOf(3)
  const [a, b, c] = members
  await b.call('leave', { group_id })
  await clock.advance(2000)
  expect((await c.call('groups')).groups[0].members).toEqual([a.address, c.address])
  await a.call('leave', { group_id })
  await clock.advance(2000)
  const tables = ['chat_groups', 'chat_group_states', 'chat_group_served', 'chat_group_joins']
  expect(members.flatMap((member) => tables.map(member.rows))).toEqual(Array(12).fill(0))
})

test('posts arrive in order and once over 20% loss, repetition and reordering, with kills', async () => {
  const { members, say, delivery, clock, until } = await groupOf(4, { seed: 4 })
  delivery.faults = { loss: 0.2, repeat: 0.2, reorder: 0.2 }
  for (const number of range(20)) {
    for (const index of [0, 1]) await say(members[index], `${index}:${number}`)
    if (number % 3 === 0) {
      await members[number % 4].kill()
      members[number % 4] = await members[number % 4].again()
    }
    await clock.advance(400 * (number % 4))
  }
  await until(() => members.every((member) => member.rows('channel_outbox') + member.rows('chat_group_outbox') === 0))
  for (const member of members.slice(2)) {
    const texts = await member.texts()
    for (const index of [0, 1]) {
      expect(texts.filter((text) => text.startsWith(`${index}:`))).toEqual(range(20).map((n) => `${index}:${n}`))
    }
  }
})

test.each([0, 1])('member %i, restored from an older backup, gets new keys and is heard again', async (index) => {
  const { members, sayAndCount, clock, captured } = await groupOf(4)
  const restore = members[index].backup()
  await sayAndCount(members[index], 'before')
  const oldTopic = captured.at(-1).topic
  await members[index].stop()
  const before = captured.length
  const restored = await restore()
  await sayAndCount(restored, 'at once')
  await clock.advance(5000)
  expect(await sayAndCount(restored, 'after')).toBe(0)
  expect(captured.slice(before).map(({ topic }) => topic)).not.toContain(oldTopic)
  expect(await members[3].texts()).toEqual(['before', 'at once', 'after'])
})

test('a person who joins from two devices reads the group on both', async () => {
  const { members, group_id, device, acquaint, clock, sayAndCount } = await groupOf(4)
  const second = await device('second', { identity: members[1].identity })
  await acquaint(second, members[0])
  await members[0].call('add_members', { group_id, members: [second.address] })
  await clock.until(second.call('join', { group_id }))
  await clock.advance(5000)
  await sayAndCount(members[0], 'to both')
  expect([await members[1].texts(), await second.texts()]).toEqual([['to both'], ['to both']])
})

test('a group takes 256 members and refuses one more', async () => {
  const { device, until, clock } = await chatWorld()
  const [a, b] = [await device('a'), await device('b')]
  const others = range(254).map(() => newIdentity().address)
  const { group_id, members } = await a.call('create_group', { members: [...others, b.address, b.address] })
  expect(members).toHaveLength(256)
  expect(await a.reply('add_members', { group_id, members: [newIdentity().address] })).toMatchObject({
    code: 'limit_exceeded',
  })
  await clock.until(b.call('join', { group_id }))
  await a.call('send', { recipient: group_id, message: 'full house' })
  await until(() => b.rows('chat_inbox') === 1)
})

test("a stranger can neither post to a group nor rewrite its roster, and strangers' invitations are bounded", async () => {
  const { members, group_id, device, until } = await groupOf(2)
  const [a, b] = members
  const stranger = await device('stranger')
  const { salt, version } = JSON.parse(b.core.store.value(z.string(), 'SELECT content FROM chat_groups'))
  const invite = (salt) => ({ salt, name: '', version: version + 1, members: [stranger.address, b.address] })
  stranger.channel.send(b.address, 'group.roster', invite(salt))
  const post = {
    group: group_id,
    number: 1,
    previous: 0,
    version,
    kind: 'chat.text',
    body: { id: randomUUID(), text: 'hi' },
  }
  stranger.channel.send(b.address, 'group.post', post)
  for (const _ of range(MAX_INVITATIONS + 20)) {
    stranger.channel.send(b.address, 'group.roster', invite(randomBytes(16).toString('hex')))
  }
  await until(() => stranger.rows('channel_outbox') === 0)
  const { groups } = await b.call('groups')
  expect(groups).toHaveLength(MAX_INVITATIONS + 1)
  expect(groups.find((group) => group.group_id === group_id).members).toEqual([a.address, b.address])
  expect(await b.texts()).toEqual([])
})

test('a receipt counts only whole, and only in its group', () => {
  const identity = newIdentity()
  const receipt = encodeReceipt(identity, 'g', new Map([['me', 7]]))
  expect(readReceipt(receipt, 'g', 'me')).toEqual({ from: identity.address, number: 7 })
  expect(() => readReceipt(receipt, 'h', 'me')).toThrow('Forged')
  const changedIsIgnored = (at, mask) => {
    try {
      return readReceipt(Buffer.from(receipt.with(at, receipt[at] ^ mask)), 'g', 'me') === undefined
    } catch {
      return true
    }
  }
  const places = fc.integer({ min: 1, max: receipt.length - 1 })
  fc.assert(fc.property(places, fc.integer({ min: 1, max: 255 }), changedIsIgnored), { seed: 1 })
})

test('a creator that is restored with its clock behind is heard, and can remove a member', async () => {
  const { members, group_id, sayAndCount, clock } = await groupOf(3)
  const restore = members[0].backup()
  clock.jump(3_600_000)
  await members[0].call('add_members', { group_id, members: [members[1].address] })
  await sayAndCount(members[0], 'before')
  await members[0].stop()
  clock.jump(-3_600_000)
  const restored = await restore()
  await clock.until(restored.call('remove_members', { group_id, members: [members[2].address] }))
  await sayAndCount(restored, 'after')
  await sayAndCount(members[1], 'private')
  expect([await members[1].texts(), await members[2].texts()]).toEqual([['before', 'after'], ['before']])
})
