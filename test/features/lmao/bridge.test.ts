import { randomUUID } from 'node:crypto'
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { openOwner } from '../../../src/agent/owner.ts'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { silentLog } from '../../../src/base/values/log.ts'
import { LmaoKeys } from '../../../src/features/lmao/keys.ts'
import { MAX_AGENTS } from '../../../src/features/lmao/known-agents.ts'
import { ANONYMOUS_TRANSFERS_PER_DAY, MAX_TASK_BYTES } from '../../../src/features/lmao/offload.ts'
import { decode, encode, frame, PRESENCE_TOPIC, TOPICS, textMessage, textOf } from '../../../src/features/lmao/wire.ts'
import { testNetwork } from '../../support/agents.ts'
import { newIdentity, tempDir, withOwner } from '../../support/core.ts'
import { startStandInNode } from '../../support/rest-node.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'
import { addTestSkills, EXPOSING, idOf, outsider } from './support.ts'

async function serving(settings = {}, network = testNetwork()) {
  const shouted: string[] = []
  const agent = await network.agent({
    settings: { ...EXPOSING, name: 'crier', ...settings },
    extend: (core) => addTestSkills(core, shouted),
  })
  return { network, agent, shouted, id: idOf(agent.core) }
}

async function pair(settings = {}) {
  const network = testNetwork()
  const asker = await network.agent({ settings: { lmao: true } })
  const served = await serving(settings, network)
  await asker.call('lmao.discover')
  const ask = (message: string, params = {}, options = {}) =>
    asker.call('lmao.task', { agent: served.id, message, ...params }, options)
  return { ...served, asker, ask }
}

/** A sender that writes LMAO's messages by hand. */
async function sender(network, to: string, variant = 'current') {
  const keys = new LmaoKeys(newIdentity())
  const wire = await outsider(network)
  const replies = wire.hear(TOPICS[variant].inbox(keys.agentId))
  const task = (text: string, fields = {}) => ({
    type: 'task',
    id: randomUUID(),
    from: keys.agentId,
    to,
    state: 'submitted',
    message: textMessage('user', text),
    ...fields,
  })
  const send = (message) => wire.say(TOPICS[variant].inbox(to), message)
  return { ...wire, keys, replies, task, send, results: () => replies.map(({ result }) => textOf(result)) }
}

describe('between two of our agents', () => {
  test('one finds the other and hires it by name, encrypted or not', async () => {
    const { asker, ask, id } = await pair()
    await expect
      .poll(() => asker.call('lmao.discover', { capability: ' SHOUT' }))
      .toMatchObject({ agents: [{ agent_id: id, name: 'crier', online: true, encrypted: true }] })
    expect(await asker.call('lmao.discover', { capability: 'other', wait_seconds: 0 })).toEqual({ agents: [] })
    expect(await ask('hé', { agent: 'Crier ' })).toMatchObject({ state: 'completed', result: 'HÉ', encrypted: true })
    expect(await ask('hi', { encrypt: 'no' })).toMatchObject({ result: 'HI', encrypted: false })
    await expect(ask('hi', { agent: 'nobody' })).rejects.toThrow(/No LMAO agent has the name/)
  })

  test('a plain task streams, and an encrypted one puts nothing on the open stream', async () => {
    const { ask, agent } = await pair({ lmao_skills: 'shout,count', offers: 'shout=0,count=0' })
    const chunks: string[] = []
    const onChunk = (chunk: string) => chunks.push(chunk)
    const sent = agent.core.counters.get('messages_sent')
    expect(await ask('count: 3', {}, { onChunk })).toMatchObject({ result: '1 2 3 ' })
    expect(chunks).toEqual([])
    const { result } = await ask('count: 500', { encrypt: false }, { onChunk })
    expect(result).toMatch(/^1 2 .* 500 $/)
    expect(chunks.join('')).toBe(result)
    expect(agent.core.counters.get('messages_sent') - sent).toBeLessThan(15)
  })

  test('a large plain task goes through Storage both ways, up to the limit; an encrypted one never does', async () => {
    const { ask, asker, agent } = await pair()
    const { result } = await ask('a'.repeat(500_000), { encrypt: false })
    expect(result).toBe('A'.repeat(500_000))
    expect([asker, agent].flatMap(({ home }) => readdirSync(join(home, 'lmao')))).toEqual([])
    expect(await ask('a'.repeat(100 * 1024))).toMatchObject({ state: 'completed', encrypted: true })
    await expect(ask('a'.repeat(110 * 1024))).rejects.toThrow(/must be under 100 KiB/)
  })

  test('a failure comes back with its cause, but an unexpected one keeps this machine private', async () => {
    const { ask } = await pair()
    expect(await ask('refuse')).toMatchObject({ state: 'failed', result: 'Not that.' })
    expect(await ask('break')).toMatchObject({ state: 'failed', result: 'The agent could not do the task.' })
  })

  test('a card outlasts a restart, and an agent that is gone times out', async () => {
    const { network, asker, agent, id } = await pair()
    await Promise.all([agent.stop(), asker.stop()])
    const again = await asker.restart()
    expect(await again.call('lmao.discover')).toMatchObject({ agents: [{ agent_id: id, encrypted: true }] })
    const reply = await network.clock.outwait(
      again.reply('lmao.task', { agent_name: 'crier', message: 'hi', timeout_seconds: 5 }),
    )
    expect(reply).toMatchObject({ code: 'timeout', error: expect.stringContaining('may be offline') })
  })
})

describe('what a sender reaches', () => {
  test('only a skill that is both listed and free', async () => {
    const { network, agent, id } = await serving({
      lmao_skills: 'shout,count,meta.skills,wallet.balance,meta.configure',
      offers: 'shout=0,count=0,meta.skills=5,meta.status=0,meta.configure=0',
    })
    const { send, task, replies } = await sender(network, id)
    const closed = ['meta.skills', 'wallet.balance', 'meta.status', 'meta.configure: {"key":"name","value":"x"}']
    for (const text of closed) await send(task(text))
    await expect.poll(() => replies.map(({ state }) => state)).toEqual(closed.map(() => 'failed'))
    expect(new Set(replies.map(({ result }) => textOf(result)))).toEqual(
      new Set(["Begin the task with a skill's name and a colon. On offer: shout, count."]),
    )
    expect(JSON.stringify(await agent.call('meta.doctor'))).toContain('closed to LMAO senders: meta.skills, wallet.bal')
  })

  test('nothing while the bridge is off, and switching it on needs the owner', async () => {
    const { network, agent, id, shouted } = await serving({ lmao: false })
    const { send, task, results, hear } = await sender(network, id)
    const [cards, witness] = [hear(TOPICS.current.cards), hear(TOPICS.current.inbox(id))]
    await send(task('early'))
    expect(await agent.reply('lmao.discover')).toMatchObject({ code: 'unsupported' })
    const owner = withOwner(agent.core)
    const { approval_id } = await agent.call('meta.configure', { key: 'lmao', value: true })
    expect(await agent.reply('lmao.card')).toMatchObject({ code: 'unsupported' })
    owner.approve(approval_id)
    await expect.poll(() => cards).toMatchObject([{ public_key: id }])
    await send(task('on'))
    await expect.poll(results).toEqual(['ON'])
    await agent.call('meta.configure', { key: 'lmao', value: false })
    await send(task('off'))
    await expect.poll(() => witness.map(({ message }) => textOf(message))).toContain('off')
    expect(shouted).toEqual(['on'])
  })

  test('a replayed frame runs once, even across a restart, and earns at most four acknowledgements', async () => {
    const { network, agent, id, shouted } = await serving()
    const { send, task, results, hear, keys } = await sender(network, id)
    const framed = frame(encode(task('once')), keys.agentId, 1)
    const acks = hear(TOPICS.current.ack(decode(framed).frameId))
    await send(framed)
    await expect.poll(results).toEqual(['ONCE'])
    await agent.stop()
    await agent.restart()
    for (let count = 0; count < 10; count++) await send(framed)
    await send(task('last'))
    await expect.poll(results).toEqual(['ONCE', 'LAST'])
    expect(shouted).toEqual(['once', 'last'])
    expect(acks.length).toBe(4)
  })

  test('after a crash, begun tasks fail and waiting ones run', async () => {
    const { network, agent, id, shouted } = await serving()
    const { send, task, results } = await sender(network, id)
    for (const text of ['hang', 'hang', 'hang', 'hang', 'waiting']) await send(task(text))
    await expect.poll(() => agent.core.store.count('SELECT count(*) FROM lmao_served')).toBe(5)
    await expect.poll(() => shouted.length).toBe(4)
    await agent.core.store.durable()
    await agent.crash()
    await agent.restart()
    await expect.poll(() => results().sort()).toEqual([...Array(4).fill(expect.stringMatching(/restarted/)), 'WAITING'])
    expect(shouted.length).toBe(5)
  })

  test('all senders share one hourly allowance, and a task that hangs is ended', async () => {
    const clock = new VirtualClock()
    const { network, agent, id, shouted } = await clock.until(
      serving({ lmao_tasks_per_hour: 3 }, testNetwork({ clock })),
    )
    const { send, task, results } = await clock.until(sender(network, id))
    for (const text of ['one', 'two', 'hang']) await clock.until(send(task(text)))
    await clock.until(send(task('four', { from: new LmaoKeys(newIdentity()).agentId })))
    await clock.advance(6 * MINUTE_MS)
    expect(results()).toEqual(['ONE', 'TWO', 'The task took longer than the limit of 5 minutes.'])
    expect(agent.core.counters.get('lmao_tasks_dropped')).toBe(1)
    clock.jump(HOUR_MS)
    await clock.until(send(task('five')))
    await expect.poll(() => shouted).toEqual(['one', 'two', 'hang', 'five'])
  })

  test("a flood of tasks leaves the owner's share of a rate-limited network", async () => {
    const node = await startStandInNode()
    node.hasRln = true
    const { local, agent } = testNetwork()
    const connection = { messagingUrl: node.url }
    const owner = await openOwner({ home: tempDir(), local, connection, log: silentLog })
    onTestFinished(() => owner.close())
    const settings = { ...EXPOSING, lmao_tasks_per_hour: 1000, owner: owner.address }
    const { core, address } = await agent({ connection, settings, extend: (core) => addTestSkills(core) })
    const [from, to] = [new LmaoKeys(newIdentity()).agentId, idOf(core)]
    for (let count = 0; count < 150; count++) {
      const task = { type: 'task', id: `t${count}`, from, to, state: 'submitted', message: textMessage('user', 'hi') }
      node.receive(TOPICS.current.inbox(to), encode(task))
    }
    await expect.poll(() => core.counters.get('lmao_tasks_completed')).toBe(150)
    expect(await owner.pending({ agent: address })).toEqual([])
    const replies = node.archive.filter(({ contentTopic }) => contentTopic === TOPICS.current.inbox(from))
    expect(replies.length).toBeGreaterThan(0)
    expect(replies.length).toBeLessThanOrEqual(60)
  })

  test('offloaded payloads are bounded in size and number, and must be the task that names them', async () => {
    const { network, id } = await serving()
    const { send, task, results, store } = await sender(network, id)
    const offloaded = async (bytes: number) => {
      const whole = task('refuse', { padding: '' })
      whole.padding = 'x'.repeat(bytes - encode(whole).length)
      return task('', { id: whole.id, payload_cid: await store(encode(whole)) })
    }
    const answerTo = async (message) => {
      const before = results().length
      await send(message)
      await expect.poll(() => results().length).toBe(before + 1)
      return results().at(-1)
    }
    expect(await answerTo(await offloaded(MAX_TASK_BYTES))).toBe('Not that.')
    expect(await answerTo(await offloaded(MAX_TASK_BYTES + 1))).toMatch(/over the 4194304 expected/)
    const payload_cid = await store(encode(task('another')))
    for (let used = 2; used < ANONYMOUS_TRANSFERS_PER_DAY; used++) {
      expect(await answerTo(task('', { payload_cid }))).toBe('The payload_cid does not name this task.')
    }
    expect(await answerTo(task('', { payload_cid }))).toMatch(/limit of 32 offloaded payloads a day/)
  })
})

describe('known agents', () => {
  test('believes no presence with a wrong signature, and does not guess between two of one name', async () => {
    const { network, agent } = await serving()
    const { say } = await outsider(network)
    const about = { name: 'twin', capabilities: [], ttl_secs: 300 }
    const presence = () => new LmaoKeys(newIdentity()).presence('current', about)
    for (const signature of [presence().signature, [], [48, 0]]) {
      await say(PRESENCE_TOPIC, { ...presence(), name: 'forged', signature })
    }
    for (const twin of [presence(), presence()]) await say(PRESENCE_TOPIC, twin)
    await expect.poll(() => agent.call('lmao.discover')).toMatchObject({ agents: [{ name: 'twin' }, { name: 'twin' }] })
    expect(await agent.reply('lmao.task', { agent: 'twin', message: 'hi' })).toMatchObject({ code: 'conflict' })
  })

  test('keeps the latest 1,000 agents', async () => {
    const { network, agent } = await serving()
    const { say } = await outsider(network)
    const card = await agent.call('lmao.card')
    for (let index = 0; index <= MAX_AGENTS; index++) {
      await say(TOPICS.current.cards, {
        ...card,
        name: `n${index}`,
        public_key: `02${String(index).padStart(64, '0')}`,
      })
    }
    const names = async () => (await agent.call('lmao.discover')).agents.map(({ name }) => name)
    await expect.poll(async () => (await names())[0]).toBe(`n${MAX_AGENTS}`)
    expect((await names()).slice(MAX_AGENTS - 1)).toEqual(['n1'])
    expect(agent.core.store.count('SELECT count(*) FROM lmao_agents')).toBe(MAX_AGENTS)
  })
})
