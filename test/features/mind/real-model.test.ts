import { expect, test } from 'vitest'
import { testNetwork } from '../../support/agents.ts'
import { ownerOf } from '../../support/mind.ts'

const { TEST_MODEL = 'default', TEST_MODEL_URL } = process.env

// A small model says anything, so this checks the protocol and the accounting, not the answers.
test.skipIf(!TEST_MODEL_URL)(
  'a real model at TEST_MODEL_URL streams replies, with and without tools',
  { timeout: 300_000 },
  async ({ annotate }) => {
    const settings = { model: TEST_MODEL, model_url: TEST_MODEL_URL, model_reply_tokens: 60, model_skills: 'memory.*' }
    const owner = ownerOf((await testNetwork().agent({ settings })).core)
    let streamed = ''
    const onChunk = ({ text = '' }) => {
      streamed += text
    }
    const { state, reply } = await owner.say('Use a tool to remember that my cat is called Tom.', { onChunk })
    const { rounds } = await owner.call('turn.trace')
    const bare = await owner.call('model.ask', { prompt: 'What is the capital of France?' })
    await annotate(JSON.stringify({ reply, rounds, bare }))

    expect(state).toBe('completed')
    expect(streamed).toBe(rounds.map(({ text }) => text).join(''))
    expect(rounds[0].tokens).toBeGreaterThan(100)
    expect(bare.text).toContain('Paris')
  },
)
