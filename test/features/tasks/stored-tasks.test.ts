import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { standingOf as standingOfPurchase } from '../../../src/features/tasks/buying/purchase.ts'
import { describePurchase, purchaseViewSchema } from '../../../src/features/tasks/buying/purchase-view.ts'
import { storedPurchaseSchema, storePurchase } from '../../../src/features/tasks/buying/stored-purchase.ts'
import { describeSale, saleViewSchema, standingOf as standingOfSale } from '../../../src/features/tasks/selling/sale.ts'
import { storedSaleSchema, storeSale } from '../../../src/features/tasks/selling/stored-sale.ts'

/**
 * One row of each shape that the first release wrote while it traded, with what it showed for that row.
 * Only the long keys in invoices were cut short. Never write this file with later code.
 */
const rows = readFileSync(new URL('fixtures/format-1-tasks.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))
const rowsOf = (name) => rows.filter(({ table }) => table === name)
const stagesIn = (tasks) => [...new Set(tasks.map(({ stage }) => stage.name))].sort()

test('every purchase of the first release reads, shows and is written back as it was', () => {
  const tasks = rowsOf('a2a_hired').map(({ record, standing, shown }) => {
    const task = storedPurchaseSchema.parse(record)
    expect(standingOfPurchase(task)).toBe(standing)
    expect(describePurchase(task)).toEqual(shown)
    expect(purchaseViewSchema().parse(shown)).toEqual(shown)
    // These two marks mean nothing once a task has ended.
    const spent = 'failure' in task.stage || task.stage.name === 'completed'
    const kept = spent ? { ...record, answered: undefined, cancelRequested: undefined } : record
    expect(storePurchase(task)).toEqual({ logged: 0, ...kept })
    return task
  })
  expect(stagesIn(tasks)).toEqual(['abandoned', 'canceling', 'completed', 'requested', 'running', 'unfulfilled'])
})

test('every sale of the first release reads, shows and is written back as it was', () => {
  const tasks = rowsOf('a2a_served').map(({ record, standing, shown }) => {
    const task = storedSaleSchema.parse(record)
    expect(standingOfSale(task)).toBe(standing)
    // That release stored the seller's receipt, and did not show it.
    const { receipt, ...view } = describeSale(task)
    expect(view).toEqual(shown)
    expect(receipt?.amount).toBe(shown.state === 'completed' && shown.paid !== '0' ? shown.paid : undefined)
    expect(saleViewSchema().parse(shown)).toEqual(shown)
    expect(storeSale(task)).toEqual(record)
    return task
  })
  expect(stagesIn(tasks)).toEqual(['asking', 'completed', 'queued', 'quoted', 'unfulfilled', 'working'])
})
