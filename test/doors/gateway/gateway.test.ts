import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync, statSync } from 'node:fs'
import { createServer } from 'node:http'
import { createInterface } from 'node:readline'
import { SendMessageRequest, StreamResponse, Task } from '@a2a-js/sdk'
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from '@a2a-js/sdk/client'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { withOwner } from '../../support/core.ts'
import { TOKEN, testGateway } from '../../support/gateway.ts'
import { testMachine } from '../../support/processes.ts'

const fetchWith =
  (token) =>
  (url, init = {}) =>
    fetch(url, { ...init, headers: { ...init.headers, authorization: `Bearer ${token}` } })

function officialClient(url, token = TOKEN) {
  const options = { fetchImpl: fetchWith(token) }
  const transports = [new JsonRpcTransportFactory(options)]
  return new ClientFactory({ transports, cardResolver: new DefaultAgentCardResolver(options) }).createFromUrl(url)
}

const request = (part, more = {}, configuration = undefined) =>
  SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [part], ...more },
    configuration,
  })

async function eventsOf(stream) {
  const events = []
  for await (const event of stream) events.push(StreamResponse.toJSON(event))
  return events
}

describe('the official JavaScript client', () => {
  test('finds an agent and hires it, and the agent behind the gateway pays once for a repeated message', async () => {
    const { gateway, buyer } = await testGateway('agent.echo=5')
    const firstFound = async () => (await (await fetchWith(TOKEN)(`${gateway.url}?skill=agent.echo`)).json()).agents[0]
    const client = await officialClient((await vi.waitUntil(firstFound, 30_000)).url)
    const hello = request({ text: 'hello' })
    const task = Task.toJSON(await client.sendMessage(hello))
    expect(task).toMatchObject({
      status: { state: 'TASK_STATE_COMPLETED' },
      artifacts: [{ parts: [{ data: { text: 'hello' } }] }],
      metadata: { 'logos.payment': { paid: '5', receipt: { amount: '5' } } },
    })
    expect((await client.sendMessage(hello)).id).toBe(task.id)
    const reused = request({ text: 'other' }, { messageId: hello.message.messageId })
    await expect(client.sendMessage(reused)).rejects.toThrow('another request')
    expect((await buyer.call('wallet.balance')).balance).toBe('95')
    const { history } = Task.toJSON(await client.getTask({ id: task.id, historyLength: 5 }))
    expect(history).toMatchObject([{ parts: [{ text: 'hello' }] }])
    expect(JSON.stringify(history)).not.toContain('refundTo')
    expect((await client.listTasks({ status: 0, pageToken: '', contextId: '' })).tasks).toMatchObject([{ id: task.id }])
    await expect(client.sendMessage(request({ text: 'x' }, { metadata: { maxPrice: '4' } }))).rejects.toThrow(
      'max_price',
    )
    await expect(client.getTask({ id: 'none' })).rejects.toMatchObject({ name: 'TaskNotFoundError' })
    await expect(client.cancelTask({ id: task.id })).rejects.toMatchObject({ name: 'TaskNotCancelableError' })
  })

  test('streams, answers questions and cancels', async () => {
    const { url, buyer } = await testGateway('count=0,greet=5')
    const counter = await officialClient(`${url}/count/`)
    const events = await eventsOf(counter.sendMessageStream(request({ data: { to: 3, everyMs: 20 } })))
    const artifacts = events.flatMap(({ task, artifactUpdate }) => task?.artifacts ?? artifactUpdate?.artifact ?? [])
    expect(artifacts.flatMap(({ parts }) => parts)).toEqual([
      { data: 1 },
      { data: 2 },
      { data: 3 },
      { text: 'counted' },
    ])
    expect([events[0].task, events.at(-1).statusUpdate.status.state]).toEqual([
      expect.anything(),
      'TASK_STATE_COMPLETED',
    ])
    expect((await counter.sendMessage(request({ data: { to: 2 } }))).artifacts[0].parts).toHaveLength(2)

    const client = await officialClient(`${url}/`)
    const { id } = await client.sendMessage(request({ data: {} }, { metadata: { skill: 'greet' } }))
    const watched = client.resubscribeTask({ id })
    expect((await watched.next()).value.payload.$case).toBe('task')
    const asked = Task.toJSON(await client.sendMessage(request({ text: 'Ada' }, { taskId: id })))
    expect(asked.status).toMatchObject({
      state: 'TASK_STATE_INPUT_REQUIRED',
      message: { parts: [{ text: 'Your surname?' }] },
    })
    expect(Task.toJSON(await client.cancelTask({ id })).status.state).toBe('TASK_STATE_CANCELED')
    expect((await eventsOf(watched)).at(-1).statusUpdate.status.state).toBe('TASK_STATE_CANCELED')
    await expect.poll(async () => (await buyer.call('wallet.balance')).balance).toBe('100')
  })

  test('sees a payment over the limit wait for the owner', async () => {
    const { url, buyer } = await testGateway('agent.echo=60')
    const owner = withOwner(buyer.core)
    const client = await officialClient(`${url}/`)
    const { id, status, metadata } = Task.toJSON(await client.sendMessage(request({ text: 'x' })))
    expect(status.state).toBe('TASK_STATE_AUTH_REQUIRED')
    const watched = client.resubscribeTask({ id })
    await watched.next()
    owner.approve(metadata['logos.payment'].approval_id)
    expect((await eventsOf(watched)).at(-1).statusUpdate.status.state).toBe('TASK_STATE_COMPLETED')
  })
})

test('the gateway refuses a wrong token, a bad body and a body over the limit', async () => {
  const { url, gateway } = await testGateway('agent.echo=0')
  for (const target of [gateway.url, `${url}/.well-known/agent-card.json`]) {
    expect([(await fetch(target)).status, (await fetchWith('wrong')(target)).status]).toEqual([401, 401])
  }
  const post = (body) =>
    fetchWith(TOKEN)(url, { method: 'POST', body, headers: { 'content-type': 'application/json' } })
  expect((await (await post('{')).json()).error.code).toBe(-32700)
  expect((await (await post('[]')).json()).error.code).toBe(-32600)
  const call = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'GetTask', params: { id: 'none' } })
  expect((await (await post(call.padEnd(1024 * 1024))).json()).error.code).toBe(-32001)
  expect((await post(call.padEnd(1024 * 1024 + 1))).status).toBe(413)
})

test('`agent gateway` serves a running agent, with a token that only its user can read', async () => {
  const machine = testMachine()
  const [seller, buyer] = [machine.home('seller'), machine.home('buyer')]
  const [{ address }] = await Promise.all([seller.up(['--offer', 'agent.echo=0']), buyer.up()])
  const { child } = machine.start(['gateway', '--port', '0', '--json', '--home', buyer.path])
  const { url, token_file } = JSON.parse((await once(createInterface({ input: child.stdout }), 'line'))[0])
  expect([new URL(url).hostname, statSync(token_file).mode & 0o777]).toEqual(['127.0.0.1', 0o600])
  const client = await officialClient(`${url}/${address}/`, readFileSync(token_file, 'utf8').trim())
  const events = await eventsOf(client.sendMessageStream(request({ text: 'hi' })))
  expect(JSON.stringify(events)).toMatch(/"data":\{"text":"hi"\}/)
})

describe('agent.task to an HTTP agent', () => {
  test('works only at an allowed URL, with questions and a restart', async () => {
    const { network, url } = await testGateway('greet=0')
    const agent = await network.agent()
    const order = { agent_address: `${url}/`, params: 'hi' }
    expect(await agent.reply('agent.task', order)).toMatchObject({
      code: 'forbidden',
      error: expect.stringContaining('a2a_urls'),
    })
    await agent.apply({ settings: { a2a_urls: url } })
    expect(await agent.call('agent.task', order)).toMatchObject({
      state: 'failed',
      error: expect.stringContaining('401'),
    })
    await agent.apply({ settings: { a2a_tokens: JSON.stringify({ [url]: TOKEN }) } })
    const { task_id, question } = await agent.call('agent.task', order)
    expect(question).toBe('Your name?')
    await agent.crash()
    const back = await agent.restart()
    await back.call('agent.reply', { task_id, answer: 'Ada' })
    expect(await back.call('agent.reply', { task_id, answer: 'L.' })).toMatchObject({
      state: 'completed',
      result: 'Hello, Ada L.',
    })
    const other = await back.call('agent.task', order)
    expect(await back.call('agent.cancel', { task_id: other.task_id })).toMatchObject({ state: 'canceled' })
  })

  test('follows neither a card nor a redirect to another origin', async () => {
    const listen = async (handler) => {
      const server = createServer(handler).listen(0, '127.0.0.1')
      await once(server, 'listening')
      onTestFinished(() => void server.close())
      return `http://127.0.0.1:${server.address().port}`
    }
    let reached = 0
    const elsewhere = await listen((_, response) => response.end(String(++reached)))
    const card = {
      name: 'x',
      supportedInterfaces: [{ url: elsewhere, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
    }
    const urls = [
      await listen((_, response) => response.end(JSON.stringify(card))),
      await listen((_, response) => response.writeHead(307, { location: elsewhere }).end()),
    ]
    const { buyer } = await testGateway('')
    await buyer.apply({ settings: { a2a_urls: urls } })
    const errors = await Promise.all(urls.map(async (url) => (await buyer.call('agent.task', { url })).error))
    expect([errors, reached]).toEqual([
      [expect.stringContaining('another origin'), expect.stringContaining('redirect')],
      0,
    ])
  })
})
