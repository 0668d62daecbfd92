import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import * as z from 'zod'
import { MINUTE_MS } from '../../../src/base/async/clock.ts'
import { endpointOf } from '../../../src/features/mind/endpoint.ts'
import { portableSchema } from '../../../src/features/mind/portable-schema.ts'
import { eventsOf } from '../../../src/features/mind/scripted-model.ts'
import { obedient, plan, testMind, testModel } from '../../support/mind.ts'
import { testProviders } from './support/providers.ts'

const refusal = (status, message) => (response) =>
  response.writeHead(status).end(JSON.stringify({ error: { message } }))
const stream = (events) => (response) => response.writeHead(200).end(events.join(''))
const tokensOf = (body) => JSON.stringify(body).length / 4

const MODELS = [
  ['openai:gpt-5.6', '/responses'],
  ['gpt-5', '/chat/completions'],
  ['o3-mini', '/chat/completions'],
  ['openai/gpt-5.5', '/chat/completions'],
  ['gpt-6', '/responses'],
  ['anthropic:claude-opus-5-5', '/messages'],
  ['anthropic:claude-haiku-4-5', '/messages'],
  ['google:gemini-3-pro', ':streamGenerate'],
  ['gemini-3-pro', '/chat/completions'],
  ['openrouter:vendor/routed', '/chat/completions'],
]

describe("a provider's rules", () => {
  /** A skill as MCP servers describe them. It leaves when another is called, so the list of tools changes in mid-turn. */
  function extend(core) {
    const properties = { note: { type: ['string', 'null'] }, who: { $ref: '#/$defs/who' } }
    const inputSchema = { type: 'object', properties, $defs: { who: { type: 'string' } } }
    const skill = { name: 'test.odd', description: 'Odd.', effect: 'read', input: z.any(), inputSchema, run: () => 1 }
    core.jobs.finished.on(core.skills.add(skill))
  }

  async function mindOf(model, server) {
    const settings = { model, model_url: server.url, model_key: 'sk-1', model_effort: 'high', model_skills: 'test.*' }
    return testMind({ extend, settings })
  }

  test.each(MODELS)('are kept for %s, through a round of tools', async (model, path) => {
    const server = await testProviders()
    const mind = await mindOf(model, server)
    expect(await mind.say('Go.')).toMatchObject({ state: 'completed', reply: 'Done.' })
    expect(mind.effects).toEqual([{ n: 1 }])
    expect(server.requests.map((request) => request.path)).toEqual([path, path])
    const [first, second] = server.requests.map(({ body }) => JSON.stringify(body))
    expect([first.includes('test_odd'), second.includes('test_odd')]).toEqual([true, false])
    expect(JSON.stringify(server.requests[0].headers)).toContain('sk-1')
    if (path === '/messages') expect(server.requests[0].body.cache_control).toEqual({ type: 'ephemeral' })
  })

  test.each(MODELS.filter(([model]) => /^(openai:|gpt-5$|openrouter)/.test(model)))(
    'run no call of %s from an answer that breaks off',
    async (model) => {
      const mind = await mindOf(model, await testProviders((events) => events.slice(0, -1)))
      const onChunk = (chunk) => chunk.retry && mind.clock.advance(30_000)
      await expect(mind.say('Go.', { onChunk })).rejects.toThrow('failed')
      expect(mind.effects).toEqual([])
    },
  )

  test.each([
    [{ model: 'qwen3:8b' }, 'compatible', '127.0.0.1:11434'],
    [{ model: 'gpt-oss:20b' }, 'compatible', '127.0.0.1:11434'],
    [{ model: 'claude-opus-5-5' }, 'anthropic', 'api.anthropic.com'],
    [{ model: 'OpenAI:gpt-5' }, 'openai', 'api.openai.com'],
    [{ model: 'gpt-5', url: 'https://api.openai.com/v1' }, 'openai', 'api.openai.com'],
    [{ model: 'a/b', url: 'https://openrouter.ai/api/v1' }, 'openrouter', 'openrouter.ai'],
  ])('for %j are those of %s', (choice, provider, host) => {
    expect(endpointOf(choice)).toMatchObject({ provider, url: expect.stringContaining(host) })
  })

  test('any schema becomes one without lists of types or references', () => {
    const { node } = fc.letrec((tie) => ({
      node: fc.record(
        {
          type: fc.constantFrom('string', 'array', ['string', 'null'], ['array', 'number'], []),
          $ref: fc.constantFrom('#', '#/properties/a', '#/nowhere'),
          anyOf: fc.array(tie('child'), { maxLength: 2 }),
          allOf: fc.array(tie('child'), { maxLength: 2 }),
          items: tie('child'),
          properties: fc.record({ a: tie('child') }),
        },
        { requiredKeys: [] },
      ),
      child: fc.oneof({ maxDepth: 2 }, fc.constantFrom(true, null, {}), tie('node')),
    }))
    const isPortable = (schema) => !/"type":\[|\$ref/.test(JSON.stringify(portableSchema(schema)))
    expect(fc.check(fc.property(node, isPortable), { seed: 1, numRuns: 200 }).counterexample).toBeNull()
  })
})

describe('what models really send', () => {
  test('reasoning in think tags is neither shown nor kept, however it is split', async () => {
    const pieces = ['<th', 'ink>A sum.</thi', 'nk>It is 4.'].flatMap((text) => eventsOf({ text }).slice(0, -2))
    const mind = await testMind({ script: () => stream([...pieces, ...eventsOf({})]) })
    const shown = []
    expect((await mind.say('2 + 2?', { onChunk: ({ text }) => shown.push(text) })).reply).toBe('It is 4.')
    expect(shown.join('')).toBe('It is 4.')
    expect(JSON.stringify(await mind.call('chat.history'))).not.toContain('A sum')
  })

  test.each([
    ['memory.recall', { limit: null, query: null }],
    ['memory.recall', JSON.stringify('{"limit":3}')],
    ['schedule.add', { name: 'a', every_seconds: 9, cron: null, skill: 'test_act' }],
  ])('%s %j is accepted', async (skill, params) => {
    const mind = await testMind()
    expect((await mind.say(plan([skill, params]))).reply).toContain('"ok":true')
  })

  test('a turn that fails after an effect says what was done', async () => {
    const script = (request) => (request.results.length > 1 ? refusal(400, 'no') : obedient(request))
    const mind = await testMind({ script })
    await expect(mind.say(plan(['meta.status'], ['test.act', { amount: 11 }]))).rejects.toThrow(
      /HTTP 400.* Done before that: test.act \{"amount":11\}\.$/,
    )
  })
})

describe('the context', () => {
  const extend = (core) =>
    core.skills.add({
      name: 'test.big',
      description: '',
      effect: 'read',
      input: z.any(),
      run: () => 'word '.repeat(3200),
    })
  const reads = (count) => plan(...Array(count).fill(['test.big']))

  test('is learned from a refusal: six reads of 16 kB are trimmed and answered', async () => {
    const script = (request) =>
      JSON.stringify(request.body).length / 3 + request.body.max_tokens > 32_000
        ? refusal(400, "This model's maximum context length is 32000 tokens")
        : obedient(request)
    const mind = await testMind({ script, extend })
    expect((await mind.say(reads(6))).state).toBe('completed')
    const { results } = mind.model.requests.at(-1)
    expect(mind.core.counters.get('model_failures')).toBe(1)
    expect(results[0]).toContain('(cut from')
    expect(results[5].length).toBeGreaterThan(results[0].length)
  })

  test.each([
    ['Ollama before it has loaded the model', { '/api/ps': { models: [] } }, 4096],
    ['Ollama', { '/api/ps': { models: [{ name: 'scripted:latest', context_length: 6000 }] } }, 6000],
    ['llama.cpp', { '/props': { default_generation_settings: { n_ctx: 5000 } } }, 5000],
  ])('of %s is asked for, and never overfilled', async (_, pages, size) => {
    const mind = await testMind({ extend, pages, settings: { model_skills: 'test.*' } })
    await mind.say(reads(3))
    const sizes = mind.model.requests.map(({ body }) => tokensOf(body) + body.max_tokens)
    expect(Math.max(...sizes)).toBeLessThanOrEqual(size)
    expect(Math.max(...sizes)).toBeGreaterThan(size * 0.7)
    await expect(mind.say('word '.repeat(6000))).rejects.toThrow(`does not fit the ${size} tokens`)
  })
})

test('the doctor makes one real tool call, and checks the size of the context', async () => {
  let answer = { text: 'Hello!' }
  const mind = await testMind({
    script: () => answer,
    pages: { '/props': { default_generation_settings: { n_ctx: 2048 } } },
  })
  const findings = async () => (await mind.call('meta.doctor')).findings
  expect(await findings()).toMatchObject([
    { state: 'failed', detail: expect.stringContaining('called no tool') },
    { state: 'failed', detail: expect.stringContaining('2048 tokens'), mend: expect.stringContaining('--ctx-size') },
  ])
  answer = refusal(404, 'No such model')
  expect((await findings())[0]).toMatchObject({ state: 'failed', detail: expect.stringContaining('No such model') })
  answer = { calls: [{ skill: 'ping', params: { word: 'hello' } }] }
  for (const _ of [1, 2]) expect((await findings())[0].state).toBe('ok')
  expect(mind.model.requests).toHaveLength(3)
})

describe('a list of models', () => {
  test('fails over at once, with each key kept to its server, and returns to the first', async () => {
    let isDown = true
    const second = await testModel(obedient)
    const mind = await testMind({
      script: (request) => (isDown ? refusal(503, 'down') : obedient(request)),
      settings: { model_key: 'sk-1', model_fallbacks: [{ model: 'spare', url: second.url, key: 'sk-2' }] },
    })
    await mind.say(plan(['test.act']))
    expect([mind.model.requests.length, second.requests.length]).toEqual([1, 2])
    expect(second.requests[0].headers.authorization).toBe('Bearer sk-2')
    expect(JSON.stringify(await mind.call('meta.settings'))).not.toContain('sk-2')
    isDown = false
    await mind.clock.advance(MINUTE_MS)
    await mind.say('hi')
    expect([mind.model.requests.length, second.requests.length]).toEqual([2, 2])
  })

  test("gives a second provider nothing of the first one's reasoning", async () => {
    const second = await testModel(() => ({ text: 'Taken over.' }))
    const first = await testProviders((events) => {
      if (JSON.stringify(events).includes('Done.')) throw new Error('No more')
      return events
    })
    const model_fallbacks = [{ model: 'spare', url: second.url }]
    const mind = await testMind({ settings: { model: 'google:gemini-3-pro', model_url: first.url, model_fallbacks } })
    expect((await mind.say('Go.')).reply).toBe('Taken over.')
    expect(JSON.stringify(second.requests[0].body)).not.toContain('signature')
    expect(mind.effects).toHaveLength(1)
  })

  test('counts tokens and cost by day and kind of work, and keeps to each cap', async () => {
    const usage = 'data: {"choices":[],"usage":{"prompt_tokens":100000,"completion_tokens":10000}}\n\n'
    const free = await testModel(obedient)
    const mind = await testMind({
      script: () => stream(eventsOf({ text: 'ok' }).toSpliced(-1, 0, usage)),
      settings: {
        model_prices: { scripted: { input: 3, output: 15 } },
        model_daily_tokens_for: { 'schedule:*': 100_000 },
      },
    })
    await mind.call('schedule.add', { name: 'news', every_seconds: 10, prompt: 'News?' })
    await mind.say('hi')
    for (const _ of [1, 2]) await mind.clock.advance(10_000).then(mind.idle)
    expect(mind.told('schedule').at(-1)).toContain('0 of 100000 tokens for schedule:*')
    const line = { day: '2027-01-01', model: 'scripted', tokens: 110_000, cost: 0.45 }
    expect((await mind.call('model.usage')).usage).toEqual([
      { ...line, origin: 'chat' },
      { ...line, origin: 'schedule:news' },
    ])
    await mind.set('model_daily_cost', '0.95')
    await expect(mind.say('hi')).rejects.toThrow('0.05 of 0.95 in money')
    await mind.set('model_fallbacks', [{ model: 'free', url: free.url }])
    expect((await mind.say('hi')).reply).toBe('You said hi')
  })
})
