import { expect, test } from 'vitest'
import * as z from 'zod'
import { jsonColumn } from '../../../src/base/store/rows.ts'
import { routineSchema } from '../../../src/features/automation/routine.ts'
import { turnSchema } from '../../../src/features/mind/turn.ts'
import { plan, testMind } from '../../support/mind.ts'

/** A mind with completed, failed and waiting turns, and routines that have run. */
async function busyMind() {
  let balance = 0
  const wallet = { name: 'wallet.balance', description: 'Grows.', effect: 'read', input: z.object({}) }
  const mind = await testMind({ extend: (core) => core.skills.add({ ...wallet, run: () => ({ balance: balance++ }) }) })
  await mind.call('schedule.add', { name: 'flaky', every_seconds: 10, skill: 'test.fail' })
  await mind.call('schedule.add', { name: 'news', cron: '* * * * *', time_zone: 'UTC', prompt: 'Any news?' })
  await mind.call('watch.add', { name: 'income', every_seconds: 50, skill: 'test.act' })
  await mind.clock.advance(60_000)
  await mind.idle()
  await mind.say('hello')
  await mind.say(plan(['test.read'], ['test.act']))
  return mind
}

test('each skill answers with exactly what its output schema describes', async () => {
  const mind = await busyMind()
  for (const [skill, params] of [
    ['turn.list'],
    ['turn.trace'],
    ['chat.send', { message: '/help' }],
    ['chat.send', { message: plan(['test.read'], ['test.act']) }],
    ['chat.history'],
    ['turn.stop'],
    ['chat.reset'],
    ['model.ask', { prompt: 'hello' }],
    ['notes.write', { text: 'Be brief.' }],
    ['notes.read'],
    ['memory.remember', { text: 'The rent is 5.' }],
    ['memory.recall'],
    ['memory.roll_up', { memory_ids: [1], text: 'Rent: 5.' }],
    ['memory.forget', { memory_id: 2 }],
    ['memory.search_chats'],
    ['model.usage'],
    ['guide.list'],
    ['agent.sign', { message: 'hello' }],
    ['mcp.tools'],
    ['schedule.add', { name: 'once', at: '2040-01-01T00:00:00Z', skill: 'test.act' }],
    ['schedule.list'],
    ['schedule.remove', { name: 'once' }],
    ['watch.add', { name: 'other' }],
    ['watch.list'],
    ['watch.remove', { name: 'other' }],
  ]) {
    const result = await mind.call(skill, params)
    expect(mind.core.skills.get(skill).output().parse(result), skill).toEqual(result)
  }
})

test('turns and routines are read back with every field that was stored', async () => {
  const { store } = (await busyMind()).core
  for (const [schema, sql] of [
    [turnSchema, 'SELECT turn FROM turns'],
    [routineSchema, 'SELECT routine FROM routines'],
  ]) {
    const stored = store.values(jsonColumn(z.any()), sql)
    expect(stored.length).toBeGreaterThan(2)
    expect(store.values(jsonColumn(schema), sql)).toEqual(stored)
  }
})
