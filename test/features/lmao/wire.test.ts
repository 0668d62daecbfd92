import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { Identity } from '../../../src/base/identity/identity.ts'
import { LmaoKeys, signedVariant } from '../../../src/features/lmao/keys.ts'
import { readRequest } from '../../../src/features/lmao/request.ts'
import { StreamReader } from '../../../src/features/lmao/stream.ts'
import { decode, encode, frame, PRESENCE_TOPIC, TOPICS, textMessage, textOf } from '../../../src/features/lmao/wire.ts'
import { testNetwork } from '../../support/agents.ts'
import { newIdentity } from '../../support/core.ts'
import { startStandInNode } from '../../support/rest-node.ts'
import { addTestSkills, EXPOSING, FIXTURE_PHRASE, outsider } from './support.ts'

const keys = new LmaoKeys(new Identity(FIXTURE_PHRASE))

function fixture(name: string) {
  const lines = readFileSync(new URL(`fixtures/${name}.jsonl`, import.meta.url), 'utf8')
    .trim()
    .split('\n')
  return lines.map((line) => {
    const { topic, payload } = JSON.parse(line)
    return { topic, payload, ...decode(Buffer.from(payload)) }
  })
}

/** Our agent as it was in the captured runs, on a node that takes both variants' topics. */
async function replaying() {
  const node = await startStandInNode('go-waku')
  const network = testNetwork()
  const agent = await network.agent({
    phrase: FIXTURE_PHRASE,
    connection: { messagingUrl: node.url },
    settings: { ...EXPOSING, name: 'ours' },
    extend: (core) => addTestSkills(core),
  })
  const sent = () =>
    node.archive.map(({ contentTopic, payload }) => ({
      topic: contentTopic,
      ...decode(Buffer.from(payload, 'base64')),
    }))
  return { node, network, agent, sent }
}

describe.each([
  { variant: 'current', name: 'lmao-peer', result: 'desserts' },
  { variant: 'older', name: 'elder', result: 'Echo: stressed' },
])('a captured run in the $variant variant', ({ variant, name, result }) => {
  const messages = fixture(variant)
  const inbox = messages.filter(({ topic }) => topic === TOPICS[variant].inbox(keys.agentId))
  const card = messages.find(({ envelope }) => envelope.name === name && envelope.type === 'agent_card')

  test("given LMAO's messages, the agent sends the replies, acknowledgements and presence that LMAO took", async () => {
    const { node, sent } = await replaying()
    const requests = inbox.filter(({ envelope }) => envelope.state === 'submitted')
    const expected = messages.filter(
      ({ envelope }) =>
        (envelope.from === keys.agentId && envelope.state === 'completed') ||
        requests.some(({ frameId }) => frameId && frameId === envelope.message_id),
    )
    expect(new Set(expected.map(({ envelope }) => envelope.type))).toEqual(new Set(['task', 'ack']))
    for (const { topic, payload } of [card, ...inbox]) node.receive(topic, payload)
    await expect
      .poll(sent)
      .toEqual(expect.arrayContaining(expected.map(({ topic, envelope }) => ({ topic, envelope }))))
    const presence = keys.presence(variant, { name: 'ours', capabilities: ['shout'], ttl_secs: 750 })
    expect(messages.map(({ envelope }) => envelope)).toContainEqual(presence)
  })

  test("the agent finds LMAO's card, and reads its reply", async () => {
    const { node, agent, sent } = await replaying()
    node.receive(card.topic, card.payload)
    expect(await agent.call('lmao.discover')).toMatchObject({ agents: [{ name, capabilities: ['text'] }] })
    const asking = agent.call('lmao.task', { agent: name, message: 'stressed', encrypt: false })
    const request = () => sent().find(({ topic }) => topic === TOPICS[variant].inbox(card.envelope.public_key))
    await expect.poll(request).toBeDefined()
    const reply = inbox.find(({ envelope }) => textOf(envelope.result) === result)
    node.receive(reply.topic, encode({ ...reply.envelope, id: request().envelope.id }))
    expect(await asking).toMatchObject({ state: 'completed', result })
  })
})

describe("what LMAO's library writes", () => {
  const [presence, encrypted, stored, stub, ...chunks] = fixture('library')

  test('its presences verify, with sealed status too, and not once changed', () => {
    const plain = fixture('current').find(({ topic, envelope }) => topic === PRESENCE_TOPIC && envelope.name !== 'ours')
    expect(presence.envelope.sealed_status.length).toBe(3)
    for (const { envelope } of [presence, plain]) {
      expect(signedVariant(envelope)).toBe('current')
      expect(signedVariant({ ...envelope, ttl_secs: 1 })).toBeUndefined()
    }
  })

  test('an encrypted task gets an encrypted reply, and an offloaded one is fetched', async () => {
    const { node, network, sent } = await replaying()
    const payload_cid = await (await outsider(network)).store(stored.payload)
    node.receive(encrypted.topic, encrypted.payload)
    node.receive(stub.topic, encode({ ...stub.envelope, payload_cid }))
    const results = () =>
      sent()
        .filter(({ topic }) => topic === TOPICS.current.inbox(stub.envelope.from))
        // Both ends have the same cipher key, so ours opens the reply if it is named as the sender's.
        .map(({ envelope }) =>
          envelope.type === 'task'
            ? `plain ${textOf(envelope.result)}`
            : `encrypted ${textOf(keys.decrypt({ ...envelope, sender_pubkey: encrypted.envelope.sender_pubkey }).result)}`,
        )
    await expect.poll(() => new Set(results())).toEqual(new Set(['encrypted SECRET', `plain ${'LONG '.repeat(200)}`]))
  })

  test('a stream with no reply after it is the result, in whatever order it comes', async () => {
    const { node, network, agent, sent } = await replaying()
    const streamed: string[] = []
    const asking = agent.call(
      'lmao.task',
      { agent: stub.envelope.from, message: 'x' },
      { onChunk: (text) => streamed.push(text) },
    )
    const request = () => sent().find(({ frameId }) => frameId)
    await expect.poll(request).toBeDefined()
    const task_id = request().envelope.id
    for (const { envelope } of chunks.toReversed())
      node.receive(TOPICS.current.stream(task_id), encode({ ...envelope, task_id }))
    await expect.poll(() => streamed).toHaveLength(3)
    expect(await network.clock.outwait(asking)).toMatchObject({ state: 'completed', result: 'one two three' })
    expect(streamed).toEqual(['one ', 'two ', 'three'])
  })
})

describe('for any input', () => {
  const assert = (property) => fc.assert(property, { seed: 6, numRuns: 200 })
  const text = fc.string({ unit: 'binary' })
  const other = new LmaoKeys(newIdentity())

  test('a task survives framing and encryption, and a changed ciphertext is refused', () => {
    assert(
      fc.property(text, fc.nat(), (message, position) => {
        const task = {
          id: 'a',
          from: keys.agentId,
          to: other.agentId,
          state: 'submitted',
          message: textMessage('user', message),
        }
        const { envelope } = decode(frame(encode(keys.encrypt(task, other.agreementKey)), keys.agentId, 1))
        expect(other.decrypt(envelope)).toEqual(task)
        const bytes = Buffer.from(envelope.encrypted.ciphertext, 'base64')
        bytes[position % bytes.length] ^= 1
        const encrypted = { ...envelope.encrypted, ciphertext: bytes.toString('base64') }
        expect(other.decrypt({ ...envelope, encrypted })).toBeUndefined()
      }),
    )
  })

  test('a damaged message never throws, and no id in it can reshape a topic', () => {
    const envelopes = [...fixture('current'), ...fixture('library')].flatMap(({ envelope }) => envelope ?? [])
    const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom('a/b', `02${'f'.repeat(64)}`, '0'.repeat(64)))
    assert(
      fc.property(fc.constantFrom(...envelopes), fc.nat(), value, fc.uint8Array(), (original, field, given, bytes) => {
        const names = Object.keys(original)
        const { envelope } = decode(encode({ ...original, [names[field % names.length]]: given })) ?? {}
        if (envelope?.type === 'presence') signedVariant(envelope)
        if (envelope?.type === 'encrypted_task') keys.decrypt(envelope)
        if (envelope?.type === 'task') expect(envelope.id + envelope.from).toMatch(/^[\w-]+$/)
        expect(decode(bytes)).toBeUndefined()
      }),
    )
  })

  test('chunks come out in order, once each', () => {
    const shuffled = fc.shuffledSubarray([0, 1, 2, 3, 0, 2], { minLength: 6 })
    assert(
      fc.property(shuffled, (order) => {
        const reader = new StreamReader()
        const texts = order.flatMap((index) =>
          reader.add({ chunk_index: index, text: `${index}`, is_final: index === 3 }),
        )
        expect([texts.join(''), reader.isComplete]).toEqual(['0123', true])
      }),
    )
  })

  const echo = { name: 'echo', params: [{ name: 'loud' }, { name: 'text', required: true }] }
  const ping = { name: 'ping', params: [] }

  test('text reaches the skill that it names unchanged', () => {
    assert(
      fc.property(text, (input) => {
        fc.pre(/^[^\s{]/.test(input))
        expect(readRequest(`echo: ${input}`, [ping, echo])).toEqual({ skill: 'echo', params: { text: input } })
      }),
    )
  })

  test.each([
    ['\ufeff Echo :\r\n{"text":"a","loud":true}', { text: 'a', loud: true }],
    ['note: buy milk', { text: 'note: buy milk' }],
    ['echo chamber', { text: 'echo chamber' }],
    ['echo', { text: 'echo' }],
    ['{"other":1}', { text: '{"other":1}' }],
    ['{broken', { text: '{broken' }],
  ])('with one skill exposed, %j gives %j', (input, params) => {
    expect(readRequest(input, [echo])).toEqual({ skill: 'echo', params })
  })

  test('a skill with no parameters runs by its bare name', () => {
    expect(readRequest('ping\n', [echo, ping])).toEqual({ skill: 'ping', params: {} })
  })
})
