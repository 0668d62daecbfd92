import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import * as z from 'zod'
import { withBigintsAsText } from '../../../src/base/values/json.ts'
import { STORED_PURCHASE } from '../../../src/features/tasks/buying/purchase.ts'
import { describePurchase, purchaseViewSchema } from '../../../src/features/tasks/buying/purchase-view.ts'
import { describeSale, STORED_SALE, saleViewSchema } from '../../../src/features/tasks/selling/sale.ts'
import { TaskTable } from '../../../src/features/tasks/task-table.ts'
import { migrationsOf } from '../../../src/features/tasks/task-tables.ts'
import { testCore } from '../../support/core.ts'

/**
 * One row of each shape that the first release wrote while it traded, with what it showed for that row.
 * Only the long keys in invoices were cut short. Never write this file with later code.
 */
const rows = readFileSync(new URL('fixtures/format-1-tasks.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))
const stagesIn = (tasks) => [...new Set(tasks.map(({ stage }) => stage.name))].sort()

/** Puts each row in a table of format 1, and reads it once that is migrated. */
function migrated(name, form) {
  const core = testCore()
  const found = rows.filter(({ table }) => table === name)
  core.store.migrate(name, migrationsOf(name).slice(0, 1))
  for (const [index, { record, standing }] of found.entries()) {
    const { peer, contextId: context, state } = record
    const columns = { id: `row ${index}`, peer, context, state, standing, updated_at: 0, bytes: 0 }
    core.store.insert(name, { ...columns, record: JSON.stringify(record) })
  }
  const table = new TaskTable(core, name, { ...form, logSchema: z.any(), wakeAtMs() {}, wake() {}, logScale: 1 })
  return found.map((row, index) => {
    const task = table.find(`row ${index}`)
    expect(form.standing(task)).toBe(row.standing)
    return { ...row, task }
  })
}

test('every purchase of the first release is migrated whole, and shows as it did', () => {
  const tasks = migrated('a2a_hired', STORED_PURCHASE).map(({ record, shown, task }) => {
    expect(describePurchase(task)).toEqual(shown)
    expect(purchaseViewSchema().parse(shown)).toEqual(shown)
    const { stage, output, ...rest } = withBigintsAsText(task)
    const { answered, cancelRequested, abandoned, ...fields } = record
    const defaults = { logged: 0, wasHeld: false, payment: { state: 'none' }, refund: { state: 'none' } }
    expect({ ...rest, ...output, ...stage, name: undefined, answered: undefined }).toEqual({ ...defaults, ...fields })
    expect(stage.name === 'abandoned').toBe(abandoned === true)
    if (stage.name === 'canceling') expect([cancelRequested, stage.answered]).toEqual([true, answered === true])
    return task
  })
  expect(stagesIn(tasks)).toEqual(['abandoned', 'canceling', 'completed', 'requested', 'running', 'unfulfilled'])
})

test('every sale of the first release is migrated whole, and shows as it did', () => {
  const tasks = migrated('a2a_served', STORED_SALE).map(({ record, shown, task }) => {
    // That release stored the seller's receipt, and did not show it.
    const { receipt, ...view } = describeSale(task)
    expect(view).toEqual(shown)
    expect(receipt?.amount).toBe(shown.state === 'completed' && shown.paid !== '0' ? shown.paid : undefined)
    expect(saleViewSchema().parse(shown)).toEqual(shown)
    const { stage, payment, subscribers, ...rest } = task
    const { sale, ...fields } = record
    expect({ ...rest, ...stage, name: undefined, watchers: subscribers }).toEqual({ begun: false, ...fields })
    expect(payment.refundTo).toEqual(sale?.refundTo)
    return task
  })
  expect(stagesIn(tasks)).toEqual(['asking', 'completed', 'queued', 'quoted', 'unfulfilled', 'working'])
})
