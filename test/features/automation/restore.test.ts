import { cpSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import * as z from 'zod'
import { HOUR_MS } from '../../../src/base/async/clock.ts'
import { restoreHome } from '../../../src/features/backup/restore.ts'
import { testNetwork } from '../../support/agents.ts'
import { newIdentity, tempDir } from '../../support/core.ts'
import { ownerOf, plan, testMind } from '../../support/mind.ts'

const RESTORED = [{ reason: expect.stringContaining('restored from a backup') }]
const pending = (mind) => expect.poll(() => mind.core.approvals.pending())

describe('after a restore', () => {
  test.each([
    ['a skill', { skill: 'test.act' }],
    ['a prompt', { prompt: plan(['meta.status'], ['test.act']) }],
  ])('a schedule of %s asks before a run that may have been made, and then goes on', async (_, action) => {
    let mind = await testMind({ settings: { standing_grants: [{ skill: 'test.act', params: {} }] } })
    await mind.call('schedule.add', { name: 'rent', every_seconds: 10, ...action })
    const restore = mind.backUp()
    await mind.clock.advance(10_000)
    await mind.idle()
    const [{ turn_id }] = (await mind.call('turn.list')).turns

    mind = await restore()
    expect(mind.told('restore')).toEqual([expect.stringContaining('/schedule.list')])
    await mind.clock.advance(1)
    await pending(mind).toMatchObject(RESTORED)
    expect((await mind.call('turn.list')).turns).toMatchObject([{ turn_id }])
    expect(mind.effects).toHaveLength(1)

    mind.core.approvals.deny(mind.core.approvals.pending()[0].approval_id)
    await mind.idle()
    await mind.clock.advance(20_000)
    await mind.idle()
    expect(mind.effects.length).toBeGreaterThan(1)
    expect(mind.core.approvals.pending()).toEqual([])
  })

  test('a run that was not due yet is made unasked', async () => {
    let mind = await testMind()
    await mind.call('schedule.add', { name: 'rent', every_seconds: 10, skill: 'test.act' })
    mind = await mind.backUp()()
    await mind.clock.advance(10_000)
    expect(mind.effects).toHaveLength(1)
  })

  test('a watcher asks before it acts on a change from before the restore', async () => {
    let balance = 0
    const wallet = { name: 'wallet.balance', description: '', effect: 'read', input: z.object({}) }
    let mind = await testMind({ extend: (core) => core.skills.add({ ...wallet, run: () => ({ balance }) }) })
    await mind.call('watch.add', { name: 'income', every_seconds: 10, skill: 'test.act' })
    const restore = mind.backUp()
    await mind.clock.advance(25_000)
    balance = 5
    await mind.clock.advance(10_000)
    mind = await restore()
    await mind.clock.advance(1)
    await pending(mind).toMatchObject(RESTORED)
    expect(mind.effects).toHaveLength(1)
  })

  test('a turn that was open at the backup asks before it goes on', async () => {
    let restore: () => Promise<typeof mind>
    const script = ({ results }) => {
      restore ??= mind.backUp()
      return results.length === 0 ? { calls: [{ skill: 'test.act', params: {} }] } : { text: 'Done.' }
    }
    let mind = await testMind({ script })
    await mind.say('Act.')
    mind = await restore()
    await pending(mind).toMatchObject(RESTORED)
    expect(mind.effects).toHaveLength(1)
  })

  test('a turn that is open when the home turns out to be behind asks before it goes on', async () => {
    const script = ({ results }) => {
      mind.core.restorations.note('copy')
      return results.length === 0 ? { calls: [{ skill: 'test.act', params: {} }] } : { text: 'Done.' }
    }
    const mind = await testMind({ script })
    await mind.say('Act.')
    await pending(mind).toMatchObject(RESTORED)
    expect(mind.effects).toEqual([])
  })

  test('one scheduled payment of 50 is found on the chain, and has paid 50', async () => {
    const network = testNetwork()
    const identity = newIdentity()
    const settings = { per_tx_limit: 50, per_period_limit: 500, owner: identity.address }
    const [first, payee] = await Promise.all([network.agent({ fund: '200', settings }), network.agent()])
    const owner = ownerOf(first.core, identity)
    await owner.say('/pause')
    const payment = { skill: 'wallet.send', params: { recipient: payee.address, amount: 50 } }
    await owner.call('schedule.add', { name: 'rent', at: new Date(Date.now() + 500).toISOString(), ...payment })
    await first.stop()
    const home = tempDir()
    const backup = tempDir()
    cpSync(first.home, backup, { recursive: true })

    const original = await first.restart()
    await ownerOf(original.core, identity).say('/resume')
    await expect.poll(async () => (await payee.call('wallet.balance')).balance).toBe('50')
    await original.stop()

    await restoreHome({ home, from: 'backup' }, async (draft) => void cpSync(backup, draft, { recursive: true }))
    const restored = await network.agent({ home })
    const ownerAgain = ownerOf(restored.core, identity)
    await ownerAgain.say('/resume')
    await expect.poll(() => ownerAgain.told('schedule')).toEqual([expect.stringContaining('"status":"paid_earlier"')])
    expect(restored.core.approvals.pending()).toEqual([])
    expect((await restored.call('wallet.balance')).balance).toBe('150')
    expect((await payee.call('wallet.balance')).balance).toBe('50')
  })
})

test('a time that comes round twice, because the clock is set back, runs once', async () => {
  const mind = await testMind()
  await mind.call('schedule.add', { name: 'rent', cron: '0 * * * *', skill: 'test.act' })
  const release = Promise.withResolvers()
  mind.world.hold = release.promise
  await mind.clock.advance(HOUR_MS)
  mind.clock.jump(-HOUR_MS / 2)
  release.resolve()
  await mind.idle()
  await mind.clock.advance(HOUR_MS)
  expect(await mind.call('schedule.list')).toMatchObject({ schedules: [{ runs: 1 }] })
})
