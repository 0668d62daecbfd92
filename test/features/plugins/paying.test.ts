import { expect, test } from 'vitest'
import { AgentError } from '../../../src/base/values/errors.ts'
import { couldPayTwice } from '../../../src/features/owner/second-payment.ts'
import { testNetwork } from '../../support/agents.ts'
import { tempDir, wordsFor } from '../../support/core.ts'
import { script, writeFiles } from '../../support/skills.ts'
import { typingAt } from '../../support/typing.ts'

const payAndHang = `
  await context.call('wallet.send', { recipient: params.to, amount: params.amount }).catch(() => {})
  context.progress('done paying')
  await new Promise(() => {})`

async function setUp() {
  const network = testNetwork()
  const skills_dir = writeFiles(tempDir(), {
    'pay.mjs': script('pay', payAndHang),
    'idle.mjs': script('idle', 'return 1'),
  })
  const settings = {
    skills_dir,
    skill_grants: { pay: ['wallet.send'], idle: ['meta.status'] },
    per_tx_limit: 1000,
    per_period_limit: 1000,
  }
  const [agent, payee] = await Promise.all([network.agent({ settings }), network.agent()])
  await agent.call('wallet.fund', { amount: 10 })
  return { agent, payee }
}

test('a skill whose grant lets it pay counts as a payment, and another does not', async () => {
  const { skills } = (await setUp()).agent.core
  expect(['pay', 'idle'].map((name) => couldPayTwice(skills, name, {}))).toEqual([true, false])
  expect(wordsFor(skills, 'pay', {})).toBe('It runs the third-party skill pay. Its grant may let it spend.')
  expect(wordsFor(skills, 'idle', {})).toBe('It runs the third-party skill idle.')
})

test('a skill that is canceled after it has paid does not say that nothing was paid', async () => {
  const { agent, payee } = await setUp()
  function payAndCancel(amount) {
    const user = new AbortController()
    const onProgress = () => user.abort(new AgentError('canceled', 'The caller has gone.'))
    return agent.reply('pay', { to: payee.address, amount }, { signal: user.signal, onProgress })
  }
  expect(await payAndCancel(50)).toMatchObject({ code: 'canceled' })
  expect(await payAndCancel(1)).toMatchObject({ code: 'interrupted', error: expect.stringContaining('may stand') })
  expect((await agent.call('wallet.balance')).balance).toBe('9')
})

test('a key that a paying skill does not declare lets no repeat pay again, and a new one does', async () => {
  const { agent, payee } = await setUp()
  const type = typingAt(agent.core, 'mcp')
  async function payAndCancel(idempotency_key) {
    const user = new AbortController()
    const params = { to: payee.address, amount: 1, idempotency_key }
    const emit = () => user.abort(new AgentError('canceled', 'The caller has gone.'))
    return type('pay', params, { signal: user.signal, emit }).catch(({ code }) => code)
  }
  const codes = [await payAndCancel('same'), await payAndCancel('same'), await payAndCancel('new')]
  expect(codes).toEqual(['interrupted', 'conflict', 'interrupted'])
  expect((await agent.call('wallet.balance')).balance).toBe('8')
  expect(couldPayTwice(agent.core.skills, 'pay', { idempotency_key: 'same' })).toBe(true)
})
