import { describe, expect, test } from 'vitest'
import { testNetwork } from '../../support/agents.ts'
import { ownerOf } from '../../support/mind.ts'
import { errandWorld } from './support/errand-world.ts'
import { ERRAND_NAMES } from './support/errands.ts'

const { TEST_MODEL = 'default', TEST_MODEL_URL } = process.env
const settings = {
  model: TEST_MODEL,
  model_url: TEST_MODEL_URL,
  model_reply_tokens: 200,
  model_timeout_seconds: 3600,
  turn_rounds: 6,
}

describe.skipIf(!TEST_MODEL_URL)('a real model at TEST_MODEL_URL', { timeout: 3_600_000 }, () => {
  test("passes the doctor's checks, and answers a bare question", async () => {
    const owner = ownerOf((await testNetwork().agent({ settings })).core)
    const { findings } = await owner.call('meta.doctor')
    expect(findings.filter(({ check }) => check.startsWith('model'))).toMatchObject([{ state: 'ok' }, { state: 'ok' }])
    expect((await owner.call('model.ask', { prompt: 'What is the capital of France?' })).text).toContain('Paris')
  })

  // A small model gets many errands wrong. The test fails only if it cannot be asked, and notes what came of each.
  test.for(ERRAND_NAMES)('errand: %s', async (name, { annotate }) => {
    const { errand, asked, run, isDone } = await errandWorld(name, settings)
    if (errand.before) await run('What is in my inbox?')
    const trace = await run(errand.say)
    const { calls, reply, rounds } = trace
    await annotate(JSON.stringify({ done: isDone(trace), asked: asked.length, calls, reply }))
    expect(rounds[0]?.tokens, reply).toBeGreaterThan(100)
  })
})
