import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { NoticeLog } from '../../../src/features/owner/device/notice-log.ts'
import { KEPT_NOTICES } from '../../../src/features/owner/notice-table.ts'
import { MAX_FRAMES_IN_FLIGHT } from '../../../src/features/owner/notices.ts'
import { tempDir, testCore } from '../../support/core.ts'
import { BRIEF, ownerNetwork } from '../../support/owners.ts'

const texts = (device) => device.heard.map(({ text }) => text)

async function twoDevices() {
  const network = ownerNetwork()
  const { owner: laptop, agent } = await network.owned()
  await laptop.call('meta.status')
  const phone = await network.device({ phrase: laptop.core.identity.phrase(), agent: agent.address })
  await phone.call('meta.status')
  return { network, laptop, phone, agent }
}

test('every device hears of a request, and one decides for all', async () => {
  const { laptop, phone, agent } = await twoDevices()
  const { approval_id } = await agent.call('meta.configure', { key: 'per_tx_limit', value: 60 })
  await phone.approve(approval_id)
  expect(await laptop.outcome(approval_id)).toMatchObject({ per_tx_limit: '60' })
  for (const device of [laptop, phone]) {
    await expect
      .poll(() => device.heard.map(({ kind }) => kind))
      .toEqual(expect.arrayContaining(['device', 'approval_held', 'approval_ended']))
  }
})

test('a revoked device hears and can do nothing, and cannot revoke itself', async () => {
  const { network, laptop, phone, agent } = await twoDevices()
  const devices = await laptop.devices()
  const [own, other] = [true, false].map((isOwn) => devices.find(({ this_device }) => this_device === isOwn).device)
  await expect(laptop.revoke(own)).rejects.toMatchObject({ code: 'invalid_argument' })
  await expect(laptop.revoke('nothing')).rejects.toMatchObject({ code: 'not_found' })
  await laptop.revoke(other.toUpperCase())
  agent.core.notices.emit({ kind: 'test', text: 'after' })
  const change = await network.clock.outwait(phone.call('meta.configure', { key: 'per_tx_limit', value: 999 }, BRIEF))
  expect(change).toMatchObject({ code: 'timeout' })
  await expect.poll(() => texts(laptop)).toContain('after')
  expect(texts(phone)).not.toContain('after')
  expect(await laptop.devices()).toHaveLength(1)
  expect(await agent.call('meta.status')).toMatchObject({ per_tx_limit: '50' })
})

test('an absent device costs a bounded queue, and then gets the latest notices in order', async () => {
  const { network, laptop, phone, agent } = await twoDevices()
  await phone.close()
  const total = KEPT_NOTICES + 100
  for (let number = 1; number <= total; number++) agent.core.notices.emit({ kind: 'test', text: String(number) })
  const rows = (table) => agent.core.store.count(`SELECT count(*) FROM ${table}`)
  expect([rows(`owner_notices WHERE kind = 'test'`), rows('owner_notice_frames')]).toEqual([
    KEPT_NOTICES,
    2 * MAX_FRAMES_IN_FLIGHT,
  ])
  await expect.poll(() => texts(laptop).at(-1)).toBe(String(total))
  const back = await network.device({ home: phone.home })
  await expect.poll(() => texts(back).at(-1)).toBe(String(total))
  expect(texts(back).slice(-KEPT_NOTICES)).toEqual(
    Array.from({ length: KEPT_NOTICES }, (_, index) => String(index + 101)),
  )
})

test.each([
  ['a day', () => {}],
  [
    'longer than the channel keeps a frame',
    (agent) => agent.core.store.run('UPDATE channel_outbox SET expires_at = 0'),
  ],
])('an alert outlives 1,100 payments while the owner is away for %s, and the gap is told', async (_, wait) => {
  const network = ownerNetwork()
  const { owner, agent } = await network.owned()
  await owner.call('meta.status')
  await owner.close()
  const pay = (count) => {
    for (let number = 0; number < count; number++) agent.core.notices.emit({ kind: 'income', text: 'Received 1.' })
  }
  pay(20)
  const thief = await network.device({ phrase: owner.core.identity.phrase(), agent: agent.address })
  await thief.call('meta.status')
  await thief.close()
  pay(KEPT_NOTICES + 100)
  wait(agent)
  await agent.stop()
  await agent.restart()
  const back = await network.device({ home: owner.home })
  const count = (kind) => back.heard.filter((notice) => notice.kind === kind)
  const told = () => count('income').length + count('gap').reduce((sum, { data }) => sum + data.missed, 0)
  await expect.poll(told).toBe(KEPT_NOTICES + 120)
  expect([count('device').length, count('gap').length > 0]).toEqual([1, true])
  expect((await back.notices()).map(({ kind }) => kind)).toEqual(expect.arrayContaining(['device', 'gap']))
})

test('a watcher is told of notices that its device dropped unwatched', async () => {
  const log = new NoticeLog(testCore())
  const notice = (kind) => ({ agent: 'logos1a', kind, text: kind, at: new Date().toISOString() })
  log.add(notice('device'))
  for (let number = 0; number < KEPT_NOTICES + 7; number++) log.add(notice('income'))
  const heard = []
  log.watch((arrived) => heard.push(arrived))
  expect(heard.slice(0, 2)).toMatchObject([{ kind: 'gap', data: { missed: 7 } }, { kind: 'device' }])
  expect(heard).toHaveLength(KEPT_NOTICES + 2)
})

test('after a handover the former owner can do and hear nothing, and the new one inherits what waits', async () => {
  const network = ownerNetwork()
  const { owner: former, agent } = await network.owned()
  const { approval_id } = await agent.call('meta.configure', { key: 'per_tx_limit', value: 60 })
  await former.pending()
  agent.core.notices.emit({ kind: 'test', text: 'for the former owner' })
  const heir = await network.device()
  await expect(former.handOver(heir.address.slice(0, -1))).rejects.toMatchObject({ code: 'invalid_argument' })
  expect(await former.handOver(heir.address)).toMatchObject({ owner: heir.address })

  await heir.use(agent.address)
  agent.core.notices.emit({ kind: 'test', text: 'for the heir' })
  await expect(former.approve(approval_id)).rejects.toMatchObject({ code: 'forbidden' })
  await expect(former.handOver(former.address)).rejects.toMatchObject({ code: 'forbidden' })
  await heir.approve(approval_id)
  expect(texts(heir)).toContain('for the heir')
  expect(texts(heir)).not.toContain('for the former owner')
  expect(former.heard.at(-1)).toMatchObject({ kind: 'owner' })
})

test('one device steers several agents by name, and forgetting one chooses no other', async () => {
  const network = ownerNetwork()
  const { owner, agent: first } = await network.owned({ settings: { name: 'First' } })
  const second = await network.agent({ settings: { owner: owner.address, name: 'Second' } })
  await owner.call('meta.status')
  await owner.use(second.address.toUpperCase())
  expect(await owner.call('meta.status')).toMatchObject({ result: { address: second.address } })
  expect(await owner.call('meta.status', {}, { agent: ' first' })).toMatchObject({ result: { address: first.address } })
  await expect(owner.use(owner.address)).rejects.toThrow('your own address')
  await owner.forget('second')
  expect(await owner.call('meta.status')).toMatchObject({ code: 'not_found' })
})

test("an agent's message and share reach the owner's own address", async () => {
  const network = ownerNetwork()
  const [{ owner, agent }, stranger] = await Promise.all([network.owned(), network.agent()])
  await stranger.call('messaging.send', { recipient: owner.address, message: 'from a stranger' })
  await expect.poll(async () => (await owner.inbox()).messages).toHaveLength(1)
  await agent.call('messaging.send', { recipient: owner.address, message: 'from my agent' })
  await expect.poll(() => owner.heard.filter(({ kind }) => kind === 'chat')).toMatchObject([{ text: 'from my agent' }])

  const { address } = await agent.call('storage.upload', { label: 'note', data: 'shared text' })
  await agent.call('storage.share', { address, recipient: owner.address })
  await expect.poll(async () => (await owner.shared()).objects).toMatchObject([{ address, from: agent.address }])
  const { path } = await owner.saveShared(address, `${tempDir()}/note.txt`)
  expect(readFileSync(path, 'utf8')).toBe('shared text')
})
