import { expect, test } from 'vitest'
import { TokenBudget } from '../../../src/features/mind/token-budget.ts'
import { testCore } from '../../support/core.ts'

const LOCAL = { model: 'small', key: '' }

function budgetWith(settings) {
  const core = testCore()
  const budget = new TokenBudget(core)
  core.settings.apply(settings)
  return {
    core,
    budget,
    use: (origin, input, model = LOCAL) => void budget.reserve(origin, model, { input, output: 0 }),
  }
}

test('watchers leave half of the budget for other work, unless the owner gives one a cap', () => {
  const { core, use } = budgetWith({ model_daily_tokens: 1000 })
  use('watch:inbox', 400)
  expect(() => use('watch:other', 101)).toThrow('100 of 500 tokens for watch:*')
  use('chat', 200)
  core.settings.apply({ model_daily_tokens_for: { 'watch:other': 300 } })
  use('watch:other', 300)
})

test('strangers leave half of the money too, and only the owner frees a watcher from that', async () => {
  const prices = { small: { input: 1000, output: 0 } }
  const { core, budget, use } = budgetWith({ model_daily_cost: 1, model_prices: prices })
  use('watch:inbox', 400)
  expect(() => use('watch:inbox', 101)).toThrow('0.1 of 0.5 in money for watch:*')
  expect(budget.isHalfUsed()).toBe(false)
  use('chat', 200)
  expect(budget.isHalfUsed()).toBe(true)
  const cap = (value) =>
    core.gate.call({ kind: 'operator', door: 'mcp' }, 'meta.configure', { key: 'model_daily_tokens_for', value })
  for (const work of ['watch:inbox', 'watch:*', 'w*', '*'])
    expect(await cap({ [work]: 1e9 })).toMatchObject({ ok: false })
  expect(await cap({ chat: 1000 })).toMatchObject({ ok: true })
})

test('under a cap on cost, a model that takes a key needs a price', () => {
  const hosted = { model: 'large', key: 'secret' }
  const { core, use } = budgetWith({ model_daily_cost: 1 })
  use('chat', 10)
  expect(() => use('chat', 10, hosted)).toThrow('large has no price')
  core.settings.apply({ model_prices: { large: { input: 0, output: 0 } } })
  use('chat', 10, hosted)
})
