import { describe, expect, test } from 'vitest'
import { HOUR_MS } from '../../../src/base/async/clock.ts'
import { MAX_PROMPT_CHARACTERS } from '../../../src/features/mind/paid-chat.ts'
import { eventsOf } from '../../../src/features/mind/scripted-model.ts'
import { obedient, plan, testMind, testModel } from '../../support/mind.ts'

const SSE = { 'content-type': 'text/event-stream' }
const status =
  (code, headers = {}, message = 'no') =>
  (response) =>
    response.writeHead(code, headers).end(JSON.stringify({ error: { message } }))
const stream = (events) => (response) => response.writeHead(200, SSE).end(events.join(''))

/** Gives these answers in turn, and then obeys. */
const first =
  (...answers) =>
  (request) =>
    answers.shift() ?? obedient(request)

/** Lets virtual time pass only while the agent waits to try again, never while a request is under way. */
async function sayWithRetries(mind, message) {
  const chunks = []
  const onChunk = (chunk) => {
    chunks.push(chunk)
    if (chunk.retry) void mind.clock.advance(30_000)
  }
  return { chunks, reply: await mind.reply('chat.send', { message }, { onChunk }) }
}

describe('an OpenAI-compatible server', () => {
  test('gets the key, the effort and the limit on tokens, and its reply streams', async () => {
    const mind = await testMind({ settings: { model_key: ' sk-1 ', model_effort: 'High', model_reply_tokens: 99 } })
    const { chunks, reply } = await sayWithRetries(mind, 'hi there')
    expect(reply.result).toMatchObject({ state: 'completed', reply: 'You said hi there' })
    expect(chunks.map(({ text }) => text)).toEqual(['You', ' said', ' hi', ' there'])
    const [{ headers, body }] = mind.model.requests
    expect(headers.authorization).toBe('Bearer sk-1')
    expect(body).toMatchObject({ model: 'scripted', reasoning_effort: 'high', max_tokens: 99 })
    expect(JSON.stringify(body.tools)).not.toMatch(/"(pattern|maxLength)"/)
    expect(JSON.stringify([body, await mind.call('meta.status'), await mind.call('meta.settings')])).not.toContain(
      'sk-1',
    )
  })

  test('a 429 is tried again no sooner than it asks', async () => {
    const mind = await testMind({ script: first(status(429, { 'retry-after': '20' })) })
    const retrying = Promise.withResolvers()
    const said = mind.say('hi', { onChunk: (chunk) => chunk.retry && retrying.resolve() })
    await retrying.promise
    await mind.clock.advance(19_000)
    expect(mind.core.counters.get('model_requests')).toBe(1)
    await mind.clock.advance(1000)
    expect((await said).reply).toBe('You said hi')
  })

  test('four failures end the turn with the cause, and cost no tokens', async () => {
    const mind = await testMind({ script: () => status(503) })
    const { reply } = await sayWithRetries(mind, 'hi')
    expect(reply).toMatchObject({ code: 'unavailable', error: expect.stringContaining('HTTP 503') })
    expect(mind.model.requests).toHaveLength(4)
    expect((await mind.call('meta.status')).model_tokens_left).toBe(2_000_000)
  })

  test('a refused key is not tried again, nor quoted', async () => {
    const mind = await testMind({ script: () => status(401, {}, 'Bad key sk-1'), settings: { model_key: 'sk-1' } })
    const { reply } = await sayWithRetries(mind, 'hi')
    expect(reply.error).toMatch(/Bad key \(key\).*Set model_key/)
    expect(mind.model.requests).toHaveLength(1)
  })

  test.each([
    ['before the headers', () => {}],
    ['in mid-answer', (response) => response.writeHead(200, SSE).write(eventsOf({ text: 'Half' })[0])],
  ])('a stall %s is given up and tried again', async (_, stall) => {
    const mind = await testMind({ script: first(stall), settings: { model_timeout_seconds: 100 } })
    const said = sayWithRetries(mind, 'hi')
    await expect.poll(() => mind.model.requests.length).toBe(1)
    while (mind.core.counters.get('model_failures') === 0) await mind.clock.advance(10_000)
    expect((await said).reply.result.reply).toBe('You said hi')
  })

  const act = eventsOf({ text: 'Half', calls: [{ skill: 'test.act', params: {} }] }).slice(0, 2)
  test.each([
    ['ends early', stream(act)],
    ['is cut', (response) => response.writeHead(200, SSE).write(act.join(''), () => response.destroy())],
    ['reports an error', stream([...act, 'data: {"error":{"message":"overloaded"}}\n\n'])],
    ['is no JSON', stream(['data: {"choi\n\n'])],
    ['is a web page', (response) => response.end('<html>')],
  ])('a stream that %s runs none of its calls, and is tried again', async (_, fault) => {
    const mind = await testMind({ script: first(fault) })
    const { chunks, reply } = await sayWithRetries(mind, 'hi')
    expect(reply.result.reply).toBe('You said hi')
    expect(chunks).toContainEqual({ retry: true })
    expect(mind.effects).toEqual([])
  })

  test.each([
    ['test.act', '{"a": 1', 'must be one JSON object'],
    ['test.act', '[1]', 'must be one JSON object'],
    ['no.such', {}, 'There is no skill'],
    ['memory.remember', { txt: 'a' }, 'text: Required'],
    ['chat.reset', {}, 'only the owner may'],
  ])('the malformed call %s %j becomes a result that the model can read', async (skill, params, error) => {
    const mind = await testMind()
    expect((await mind.say(plan([skill, params]))).reply).toContain(error)
    expect(mind.effects).toEqual([])
  })
})

describe("Anthropic's protocol", () => {
  const events = (blocks, stop_reason) =>
    [
      { type: 'message_start', message: { id: 'm', usage: { input_tokens: 100 } } },
      ...blocks.flatMap(([content_block, ...deltas], index) => [
        { type: 'content_block_start', index, content_block },
        ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ]),
      { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: 10 } },
      { type: 'message_stop' },
    ].map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`)
  const thinking = [
    { type: 'thinking', thinking: '' },
    { type: 'thinking_delta', thinking: 'Hm.' },
    { type: 'signature_delta', signature: 'signed' },
  ]
  const use = [
    { type: 'tool_use', id: 'toolu_1', name: 'test_act', input: {} },
    { type: 'input_json_delta', partial_json: '{"n":' },
    { type: 'input_json_delta', partial_json: '1}' },
  ]
  const text = [
    { type: 'text', text: '' },
    { type: 'text_delta', text: 'Done.' },
  ]

  test('carries a tool round and signed reasoning through an overload and a cut stream', async () => {
    const round = events([thinking, use], 'tool_use')
    const mind = await testMind({
      script: first(status(529), stream(round.slice(0, -2)), stream(round), stream(events([text], 'end_turn'))),
      settings: { model: 'anthropic:claude-test', model_key: 'sk-ant', model_effort: 'low' },
    })
    expect((await sayWithRetries(mind, 'go')).reply.result.reply).toBe('Done.')
    expect(mind.effects).toEqual([{ n: 1 }])
    const { headers, body } = mind.model.requests[3]
    expect(headers['x-api-key']).toBe('sk-ant')
    expect(body).toMatchObject({ model: 'claude-test', output_config: { effort: 'low' } })
    expect(body.messages.slice(1)).toMatchObject([
      { role: 'assistant', content: [{ signature: 'signed' }, { type: 'tool_use', input: { n: 1 } }] },
      { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'toolu_1' }] },
    ])
    expect((await mind.call('turn.trace')).rounds.map(({ tokens }) => tokens)).toEqual([110, 110])
  })
})

describe('the key', () => {
  test('goes to no other URL: not after a change, a restart with the old environment, or a redirect', async () => {
    const other = await testModel(obedient)
    const redirect = status(307, { location: `${other.url}/chat/completions` })
    let mind = await testMind({ script: () => redirect, settings: { model_key: 'sk-1' } })
    await expect(mind.say('hi')).rejects.toThrow('HTTP 307')
    expect(other.requests).toEqual([])

    await mind.set('model_url', other.url)
    await mind.say('hi')
    mind = await mind.crash({ model_key: 'sk-1' })
    await mind.say('hi')
    await mind.say('/set model_key sk-2')
    await mind.set('model', 'another')
    mind = await mind.crash({ model_key: 'sk-1' })
    await mind.say('hi')
    expect(other.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined, 'Bearer sk-2'])
    expect(JSON.stringify([await mind.call('chat.history'), other.requests[2].body])).not.toContain('sk-2')
  })

  test.each(['', '/', '/v1/', '/v1/chat/completions'])(
    'stays when the URL is only respelled with "%s"',
    async (path) => {
      const mind = await testMind({ settings: { model_key: 'sk-1' } })
      await mind.set('model_url', ` ${new URL(mind.model.url).origin}${path} `)
      await mind.say('hi')
      expect(mind.model.requests[0].headers.authorization).toBe('Bearer sk-1')
    },
  )
})

test('the budget refuses a step that it cannot afford, outlasts a crash and a clock set back, and comes back', async () => {
  const usage = 'data: {"choices":[],"usage":{"prompt_tokens":49000,"completion_tokens":500}}\n\n'
  const costly = stream(eventsOf({ text: 'ok' }).toSpliced(-1, 0, usage))
  let mind = await testMind({ script: first(costly), settings: { model_daily_tokens: 50_000 } })
  await mind.say('hi')
  mind = await mind.crash()
  mind.clock.jump(-48 * HOUR_MS)
  await expect(mind.say('hi')).rejects.toThrow('500 of 50000 tokens left')
  expect(mind.model.requests).toHaveLength(1)
  mind.clock.jump((48 + 25) * HOUR_MS)
  expect((await mind.say('hi')).state).toBe('completed')
})

describe('paid chat', () => {
  const peer = { kind: 'peer', address: 'logos1peer' }
  const ask = (mind, prompt) => mind.core.gate.call(peer, 'model.ask', { prompt })

  test("has no tools and nothing of the owner's, and leaves no trace in the owner's chat", async () => {
    const mind = await testMind({ settings: { instructions: 'PRIVATE' } })
    await mind.call('memory.remember', { text: 'PRIVATE secret' })
    await mind.call('notes.write', { text: 'PRIVATE' })
    await mind.say('PRIVATE')
    expect((await ask(mind, 'secret')).code).toBe('forbidden')
    await mind.set('offers', 'model.ask=1')
    expect((await ask(mind, 'secret')).result).toEqual({ text: 'You said secret' })
    expect((await ask(mind, plan(['test.act']))).ok).toBe(true)
    expect(mind.effects).toEqual([])
    for (const { body } of mind.model.requests.slice(1)) expect(JSON.stringify(body)).not.toMatch(/PRIVATE|"tools"/)
    expect((await mind.call('chat.history')).messages).toHaveLength(2)
    expect((await ask(mind, 'a'.repeat(MAX_PROMPT_CHARACTERS))).ok).toBe(true)
    expect((await ask(mind, 'a'.repeat(MAX_PROMPT_CHARACTERS + 1))).code).toBe('invalid_argument')
  })

  test("hides the owner's server, and leaves half of the budget to the owner", async () => {
    const settings = { offers: 'model.ask=1', model_daily_tokens: 100_000 }
    const usage = 'data: {"choices":[],"usage":{"prompt_tokens":50000,"completion_tokens":1}}\n\n'
    const mind = await testMind({
      script: first(status(400), stream(eventsOf({ text: 'ok' }).toSpliced(-1, 0, usage))),
      settings,
    })
    expect((await ask(mind, 'a')).error).toBe('The model did not answer. Try again later.')
    await ask(mind, 'b')
    expect((await ask(mind, 'c')).error).toContain('no more questions')
    expect((await mind.say('hi')).state).toBe('completed')
  })
})
