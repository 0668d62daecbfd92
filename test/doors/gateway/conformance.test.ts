import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer, request as forward } from 'node:http'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import * as z from 'zod'
import { TOKEN, testGateway } from '../../support/gateway.ts'

const { A2A_PYTHON: python, A2A_TCK_DIR: kit } = process.env
const run = promisify(execFile)

test.skipIf(!python)('the official Python client completes a paid task (needs A2A_PYTHON, with a2a-sdk)', async () => {
  const { url, buyer } = await testGateway('agent.echo=5')
  const { stdout } = await run(python, [fileURLToPath(new URL('python-client.py', import.meta.url)), url, TOKEN])
  const done = {
    status: { state: 'TASK_STATE_COMPLETED' },
    artifacts: [{ parts: [{ data: { text: 'from Python' } }] }],
  }
  expect(
    stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
  ).toMatchObject([done, done])
  expect((await buyer.call('wallet.balance')).balance).toBe('90')
})

/** What the kit expects of the agent, by the prefix of the message id. */
async function play(scenario, context) {
  const file = { filename: 'output.txt', mediaType: 'text/plain' }
  const is = (...names) => names.some((name) => scenario.startsWith(`tck-${name}`))
  if (is('input-required')) return play((await context.ask('And then?')).a2a_parts[1].data.scenario, context)
  if (is('artifact-file-url')) return { a2a_parts: [{ url: 'https://example.invalid/output.txt', ...file }] }
  if (is('artifact-file', 'stream-artifact-file')) return { a2a_parts: [{ raw: 'dGNr', ...file }] }
  if (is('artifact-text')) return 'Generated text content'
  if (is('artifact-data')) return { key: 'value', count: 42 }
  if (is('message-response')) return { a2a_message: 'Direct message response' }
  if (is('stream')) for (const chunk of ['chunk-1 ', 'chunk-2']) context.emit(chunk)
  if (scenario.startsWith('test-resubscribe')) await sleep(4000)
  return 'Hello from TCK'
}

/**
 * The kit sends no token, picks scenarios by message id, which skills do not see, and uses one id for many messages,
 * which we would take for repeats. So this adds the token, passes the id as data, and makes each id unique.
 */
async function adapterFor(url) {
  const server = createServer(async (request, response) => {
    let body = await text(request)
    const message = /"messageId"/.test(body) && JSON.parse(body).params?.message
    if (message?.messageId && message.parts?.length > 0) {
      const call = JSON.parse(body)
      const parts = [...message.parts, { data: { scenario: message.messageId } }]
      body = JSON.stringify({
        ...call,
        params: { ...call.params, message: { ...message, parts, messageId: randomUUID() } },
      })
    }
    const headers = { ...request.headers, authorization: `Bearer ${TOKEN}`, 'content-length': Buffer.byteLength(body) }
    const onward = forward(url + request.url, { method: request.method, headers }, async (answer) => {
      response.writeHead(answer.statusCode, answer.headers)
      if (request.method === 'GET') response.end((await text(answer)).replace(url, origin))
      else answer.pipe(response)
    })
    response.on('close', () => onward.destroy())
    onward.on('error', () => response.destroy()).end(body)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => void server.close())
  const origin = `http://127.0.0.1:${server.address().port}`
  return origin
}

test.skipIf(!python || !kit)(
  'the A2A conformance kit fails no test (needs A2A_PYTHON and A2A_TCK_DIR)',
  async () => {
    const { url } = await testGateway('kit=0', (core) => {
      const input = z.looseObject({
        scenario: z.string(),
        text: z.string().optional(),
        files: z.array(z.any()).optional(),
      })
      core.skills.add({
        name: 'kit',
        description: 'Plays.',
        effect: 'read',
        input,
        run: ({ scenario }, context) => play(scenario, context),
      })
    })
    // The kit's push tests open a port on every interface.
    const options = ['--transport', 'jsonrpc', '--ignore-glob', '*/test_push_notifications.py', '-q', '--tb=line']
    const args = ['-m', 'pytest', 'tests/compatibility', '--sut-host', await adapterFor(url), ...options]
    const { stdout } = await run(python, args, { cwd: kit, env: { NO_PROXY: '*' } }).catch((error) => error)
    const summary = stdout.trim().split('\n').at(-1)
    console.info(summary)
    expect(summary, stdout).toMatch(/^=* ?\d+ passed/)
  },
  300_000,
)
