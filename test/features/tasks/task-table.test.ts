import { expect, test, vi } from 'vitest'
import * as z from 'zod'
import { NOTHING } from '../../../src/features/tasks/peers/outcomes.ts'
import { Tallies } from '../../../src/features/tasks/peers/tallies.ts'
import { MAX_CHUNKS } from '../../../src/features/tasks/protocol/wire.ts'
import { INDEXED_AT_ONCE } from '../../../src/features/tasks/task-serials.ts'
import { TaskTable } from '../../../src/features/tasks/task-table.ts'
import { migrationsOf } from '../../../src/features/tasks/task-tables.ts'
import { testCore } from '../../support/core.ts'

const tableOf = (rules = {}, core = testCore()) =>
  new TaskTable(core, 'a2a_served', {
    schema: z.any(),
    contentOf: (task) => task,
    withContent: (task, content) => ({ ...task, ...content }),
    logSchema: z.any(),
    standing: (task) => task.standing,
    wakeAtMs() {},
    wake() {},
    logScale: 1,
    ...rules,
  })

test('free tasks past the byte budget go oldest first, and money records stay', () => {
  const table = tableOf({ freeBytes: 100_000 })
  const save = (id, standing, n) =>
    table.save({
      id,
      standing,
      peer: 'p',
      contextId: '',
      stage: { state: 'completed' },
      updatedAtMs: Date.now() + n,
      artifacts: [{ artifactId: 'result', parts: [{ text: 'x'.repeat(1000) }] }],
    })
  save('paid', 'paid', 0)
  save('quoted', 'quoted', 0)
  for (let n = 0; n < 500; n++) save(`free-${n}`, 'free', n * 10)
  expect(['paid', 'quoted', 'free-0', 'free-499'].map((id) => table.find(id)?.id)).toEqual([
    'paid',
    'quoted',
    undefined,
    'free-499',
  ])
  expect(table.count({})).toBeLessThan(80)
})

test('a stream takes 100,000 chunks and no more', () => {
  const table = tableOf()
  for (let n = 0; n < MAX_CHUNKS; n++) table.append('task', [n])
  expect(() => table.append('task', [0])).toThrow('over the limit of 100000 chunks')
  expect(table.log('task', MAX_CHUNKS - 1)).toEqual([MAX_CHUNKS - 1])
})

test('lines that do not all fit in the log leave it as it was', () => {
  const table = tableOf()
  table.append('task', ['first'])
  expect(() => table.append('task', new Array(MAX_CHUNKS).fill(0))).toThrow('over the limit')
  expect(table.log('task')).toEqual(['first'])
})

const taskOf = (id, standing, fields = {}) => ({
  id,
  standing,
  peer: 'p',
  contextId: '',
  stage: { state: 'working' },
  updatedAtMs: 1,
  history: [],
  artifacts: [],
  ...fields,
})
const request = [{ messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'a long request' }] }]

test('a task is written once in a commit, and a later change of its stage leaves its content alone', async () => {
  const core = testCore()
  const table = tableOf({}, core)
  const run = vi.spyOn(core.store, 'run')
  const writesOf = (text) => run.mock.calls.filter((call) => call.join().includes(text)).length
  const task = taskOf('task', 'open', { history: request })
  for (const updatedAtMs of [1, 2, 3]) table.save({ ...task, updatedAtMs })
  await core.store.durable()
  expect([writesOf('updatedAtMs'), writesOf('a long request')]).toEqual([1, 1])
  table.save({ ...task, standing: 'paid' })
  await core.store.durable()
  expect([writesOf('updatedAtMs'), writesOf('a long request')]).toEqual([2, 1])
  expect(table.find('task')).toEqual({ ...task, standing: 'paid' })
})

test.each([false, true])('changes are undone with the work that made them (written early: %s)', async (isListed) => {
  const core = testCore()
  const table = tableOf({}, core)
  const [stored, unwritten] = [
    taskOf('stored', 'open', { history: request }),
    taskOf('unwritten', 'free', { history: request }),
  ]
  table.save(stored)
  await core.store.durable()
  table.save(unwritten)
  const { openBytes } = table
  const work = () => {
    table.save({ ...stored, standing: 'paid', history: [] })
    table.save(taskOf('new', 'open'))
    if (isListed) table.count({})
    table.forget('unwritten')
    throw new Error('No.')
  }
  expect(() => core.store.atomically(work)).toThrow('No.')
  await core.store.durable()
  expect([table.openCount('p'), table.openBytes]).toEqual([1, openBytes])
  for (const reader of [table, tableOf({}, core)]) {
    expect(['stored', 'unwritten', 'new'].map((id) => reader.find(id))).toEqual([stored, unwritten, undefined])
  }
})

test('a task is found before and after its id is indexed, among others that start alike', async () => {
  const core = testCore()
  const table = tableOf({}, core)
  const ids = Array.from({ length: INDEXED_AT_ONCE }, (_, n) => `${String(n >> 2).padStart(10, '0')}-${n}`)
  for (const id of ids) table.save(taskOf(id, 'free'))
  await core.store.durable()
  table.save(taskOf('latest', 'free'))
  table.save(taskOf(ids[5], 'paid'))
  table.forget(ids[6])
  await core.store.durable()
  expect(core.store.count('SELECT count(*) FROM a2a_served_ids')).toBe(INDEXED_AT_ONCE - 1)
  for (const reader of [table, tableOf({}, core)]) {
    expect([ids[4], ids[5], ids[6], 'latest'].map((id) => reader.find(id)?.standing)).toEqual([
      'free',
      'paid',
      undefined,
      'free',
    ])
    expect(reader.count({})).toBe(INDEXED_AT_ONCE)
  }
})

test("a peer's record keeps what was counted before work that read it and was rolled back", () => {
  const core = testCore()
  for (const table of ['a2a_served', 'a2a_hired']) core.store.migrate(table, migrationsOf(table))
  const tallies = new Tallies(core)
  tallies.change('peer', 'seller', NOTHING, { ...NOTHING, completed: 1 })
  const readAndFail = () => {
    tallies.find('peer', 'seller')
    throw new Error('No.')
  }
  expect(() => core.store.atomically(readAndFail)).toThrow('No.')
  expect(tallies.find('peer', 'seller')).toMatchObject({ completed: 1 })
})
