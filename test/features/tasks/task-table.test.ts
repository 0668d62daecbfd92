import { expect, test } from 'vitest'
import * as z from 'zod'
import { MAX_CHUNKS } from '../../../src/features/tasks/protocol/wire.ts'
import { TaskTable } from '../../../src/features/tasks/task-table.ts'
import { testCore } from '../../support/core.ts'

const tableOf = (rules = {}) =>
  new TaskTable(testCore(), 'a2a_served', {
    schema: z.any(),
    store: (task) => task,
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
      text: 'x'.repeat(1000),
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
