import { randomBytes } from 'node:crypto'
import { expect, onTestFinished, test } from 'vitest'
import * as z from 'zod'
import { DAY_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { REFUSALS_A_MINUTE } from '../../../src/features/owner/calls.ts'
import { REPEATED } from '../../../src/features/owner/device/owner-api.ts'
import { REQUEST_LIFETIME_MS } from '../../../src/features/owner/device/requests.ts'
import { newIdentity } from '../../support/core.ts'
import { BRIEF, ownerNetwork } from '../../support/owners.ts'
import { SkippingClock } from '../../support/skipping-clock.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

/** Adds `test.count`, which has an effect, and `test.slow`, which runs until it is released. */
function testSkills() {
  const state = { count: 0, started: 0, gate: Promise.withResolvers<void>() }
  const extend = ({ skills }) => {
    const base = { description: 'For tests.', effect: 'write', input: z.object({}) }
    skills.add({ ...base, name: 'test.count', run: () => ++state.count })
    skills.add({
      ...base,
      name: 'test.slow',
      async run(_, { progress, emit }) {
        state.started++
        progress({ stage: 'thinking' })
        for (let part = 0; part < 200; part++) emit(part)
        await state.gate.promise
        emit('last')
        return 'done'
      },
    })
  }
  return { state, extend }
}

async function ownedInVirtualTime(agentOptions = {}) {
  const clock = new VirtualClock({ stepMs: 50, realMsPerStep: 1 })
  const network = ownerNetwork({ clock })
  const { owner, agent } = await clock.until(network.owned(agentOptions))
  onTestFinished(() => clock.until(Promise.all([owner.close(), agent.stop()])))
  return { clock, network, owner, agent }
}

test('the owner runs any skill, with its progress and chunks in order', async () => {
  const { state, extend } = testSkills()
  const { owner } = await ownerNetwork().owned({ extend })
  const chunks = []
  const stages = []
  const onProgress = ({ stage }) => {
    stages.push(stage)
    state.gate.resolve()
  }
  expect(await owner.call('test.slow', {}, { onProgress, onChunk: (chunk) => chunks.push(chunk) })).toEqual({
    ok: true,
    result: 'done',
  })
  expect(stages).toEqual(['thinking'])
  expect(chunks).toEqual([...Array(200).keys(), 'last'])
  expect(await owner.call('no.such')).toMatchObject({ ok: false, code: 'unknown_skill' })
  expect(await owner.call('meta.configure', { key: 'per_tx_limit', value: 70 })).toMatchObject({
    result: { per_tx_limit: '70' },
  })
})

test('equal calls at once are separate calls, and each runs once on a bad network', async () => {
  const { state, extend } = testSkills()
  const network = ownerNetwork()
  const { owner } = await network.owned({ extend })
  await owner.call('meta.status')
  network.local.delivery.faults = { loss: 0.2, repeat: 0.5, reorder: 0.5 }
  const replies = await Promise.all(
    Array.from({ length: 20 }, () => owner.call('test.count', {}, { timeoutMs: 50_000 })),
  )
  expect(new Set(replies.map(({ result }) => result)).size).toBe(20)
  expect(state.count).toBe(20)
})

test('a call that a crash cuts short is answered as interrupted, and is not run again', async () => {
  const { state, extend } = testSkills()
  const { owner, agent } = await ownerNetwork().owned({ extend })
  const reply = owner.call('test.slow')
  await expect.poll(() => state.started).toBe(1)
  await agent.crash()
  await agent.restart()
  expect(await reply).toMatchObject({ ok: false, code: 'interrupted' })
  expect(state.started).toBe(1)
})

test('a long call outlives the time-out while the agent lives, and no longer', async () => {
  const { state, extend } = testSkills()
  const { clock, owner } = await ownedInVirtualTime({ extend })
  const reply = owner.call('test.slow', {}, BRIEF)
  await clock.untilTrue(() => state.started === 1)
  const nobody = newIdentity().address
  const unanswered = owner.call('meta.status', {}, { agent: nobody, timeoutMs: 2 * BRIEF.timeoutMs })
  expect(await clock.until(unanswered)).toMatchObject({ code: 'timeout' })
  state.gate.resolve()
  expect(await clock.until(reply)).toMatchObject({ ok: true })
})

test('a call to an absent agent says that it is queued, and repeating it with its key does not run it twice', async () => {
  const { extend } = testSkills()
  const network = ownerNetwork()
  const { owner, agent } = await network.owned({ extend })
  await owner.call('meta.status')
  await agent.stop()
  let key: string | undefined
  for (const _ of [1, 2]) {
    const reply = await network.clock.outwait(owner.call('test.count', {}, { ...BRIEF, key }))
    expect(reply).toMatchObject({ code: 'timeout', error: expect.stringContaining('still queued') })
    key = /`--key (\S+)`/.exec(reply.error)[1]
  }
  await owner.close()
  await agent.restart()
  const again = await network.device({ home: owner.home })
  await expect.poll(() => again.heard.map(({ text }) => text)).toContain('Your earlier test.count has finished: 1')
  const stages = []
  expect(await again.call('test.count', {}, { key, onProgress: ({ stage }) => stages.push(stage) })).toMatchObject({
    result: 1,
  })
  expect(stages).toEqual([REPEATED])
  expect(await again.call('test.count')).toMatchObject({ result: 2 })
})

test.each([
  ['was never answered', (agent) => (from) => from === agent.address],
  ['never arrived', () => () => true],
])('a call that %s runs once, though it is repeated after the channel has given it up', async (_, blocks) => {
  const { state, extend } = testSkills()
  const network = ownerNetwork()
  const { owner, agent } = await network.owned({ extend })
  await owner.call('meta.status')
  network.local.delivery.blocks = blocks(agent)
  const unanswered = owner.call('test.count', {}, { ...BRIEF, key: 'one' })
  expect(await network.clock.outwait(unanswered)).toMatchObject({ code: 'timeout' })
  for (const { core } of [owner, agent]) core.store.run('UPDATE channel_outbox SET expires_at = 0')
  await Promise.all([owner.close(), agent.stop()])
  network.local.delivery.blocks = () => false
  await agent.restart()
  const later = await network.device({ home: owner.home, clock: new SkippingClock({ aheadMs: 8 * DAY_MS }) })
  expect(await later.call('test.count', {}, { key: 'one' })).toMatchObject({ result: 1 })
  expect(state.count).toBe(1)
})

test('an agent that comes back from its phrase alone says that it has lost a call, and takes new ones', async () => {
  const { state, extend } = testSkills()
  const { clock, network, owner, agent } = await ownedInVirtualTime({ extend })
  const reply = owner.call('test.slow', {}, { timeoutMs: MINUTE_MS })
  await clock.untilTrue(() => state.started && owner.core.store.count('SELECT delivered FROM owner_requests'))
  await clock.until(agent.crash())
  const phrase = agent.core.identity.phrase()
  const restored = await clock.until(network.agent({ extend, phrase, settings: { owner: owner.address } }))
  onTestFinished(() => clock.until(restored.stop()))
  expect(await clock.until(reply)).toMatchObject({ code: 'interrupted', error: expect.stringContaining('no record') })
  expect(await clock.until(owner.call('test.count'))).toMatchObject({ result: 1 })
})

test('a repeated question gets a fresh answer', async () => {
  const network = ownerNetwork()
  const { owner, agent } = await network.owned()
  await owner.call('meta.status')
  const calls = () => agent.core.counters.get('calls_succeeded')
  const before = calls()
  network.local.delivery.blocks = (from) => from === agent.address
  await network.clock.outwait(owner.call('meta.status', {}, BRIEF))
  await expect.poll(calls).toBeGreaterThan(before)
  await agent.apply({ settings: { name: 'renamed' } })
  const reply = owner.call('meta.status')
  network.local.delivery.blocks = () => false
  expect(await reply).toMatchObject({ result: { name: 'renamed' } })
})

test.each([
  [REQUEST_LIFETIME_MS - 60_000, { ok: true }, 1],
  [REQUEST_LIFETIME_MS + 1000, { code: 'expired' }, 0],
])('a call that is %i ms old when it arrives', async (ageMs, expected, count) => {
  const { state, extend } = testSkills()
  const clock = new SkippingClock()
  const { owner } = await ownerNetwork().owned({ extend, clock })
  await owner.call('meta.status')
  clock.aheadMs = ageMs
  expect(await owner.call('test.count')).toMatchObject(expected)
  expect(state.count).toBe(count)
})

test("a stranger's calls do nothing, and only a few are answered", async () => {
  const { state, extend } = testSkills()
  const network = ownerNetwork()
  const { owner, agent } = await network.owned({ extend })
  const stranger = await network.device({ agent: agent.address })
  for (let sent = 0; sent < REFUSALS_A_MINUTE; sent++) {
    expect(await stranger.call('test.count')).toMatchObject({ code: 'forbidden' })
  }
  expect(await network.clock.outwait(stranger.call('test.count', {}, BRIEF))).toMatchObject({ code: 'timeout' })
  agent.core.notices.emit({ kind: 'test', text: 'private' })
  await expect.poll(() => owner.heard.map(({ text }) => text)).toContain('private')
  expect([state.count, stranger.heard, (await stranger.agents())[0].name]).toEqual([0, [], ''])
})

test('replayed messages and noise on every topic change nothing, and an observer reads nothing', async () => {
  const network = ownerNetwork()
  const seen = await network.local.delivery.capture()
  const { owner, agent } = await network.owned()
  await owner.call('meta.configure', { key: 'per_tx_limit', value: 400 })
  const { approval_id } = await agent.call('meta.configure', { key: 'per_tx_limit', value: 450 })
  await owner.approve(approval_id)
  await owner.outcome(approval_id)
  await owner.call('meta.configure', { key: 'per_tx_limit', value: 5 })

  const recorded = [...seen]
  const wire = Buffer.concat(recorded.flatMap(({ topic, payload }) => [Buffer.from(topic), payload]))
  for (const secret of ['per_tx_limit', approval_id, owner.address]) expect(wire.includes(secret)).toBe(false)
  const { messaging } = (await network.agent()).network
  for (const { topic, payload } of recorded) {
    await messaging.publish(topic, payload)
    await messaging.publish(topic, randomBytes(payload.length))
  }
  expect(await owner.call('meta.status')).toMatchObject({ result: { per_tx_limit: '5' } })
})

test('an agent that is gone spoils no other line of the fleet', async () => {
  const { clock, owner, agent } = await ownedInVirtualTime()
  await owner.use(newIdentity().address)
  expect(await clock.until(owner.fleet())).toMatchObject([
    { address: agent.address, status: { paused: false } },
    { error: expect.stringContaining('gave no answer') },
  ])
})
