import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { isListed, MAX_REDIRECTS } from '../../../src/features/mind/web.ts'
import { MAX_PAGE_BYTES } from '../../../src/features/mind/web-request.ts'
import { operator } from '../../support/core.ts'
import { plan, testMind } from '../../support/mind.ts'
import { needsSandbox } from '../../support/skills.ts'

// Every name leads to loopback, so no test here asks a name server.
vi.mock('node:dns', () => ({ lookup: (_, __, done) => done(null, [{ address: '127.0.0.1', family: 4 }]) }))

async function serve(handler) {
  const paths = []
  const server = createServer((request, response) => {
    paths.push(request.url)
    handler(request, response)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const { port } = server.address()
  return { port, host: `127.0.0.1:${port}`, paths }
}

describe('http.fetch', () => {
  async function setUp() {
    const site = await serve(({ url }, response) => {
      const [, route, value] = url.split('/')
      if (route === 'hops' && value > 0) response.writeHead(302, { location: `/hops/${value - 1}` }).end()
      else if (route === 'to') response.writeHead(307, { location: `http://${value}/` }).end()
      else if (route === 'bytes') response.end('a'.repeat(Number(value)))
      else if (route === 'stall') response.write('a')
      else response.end('héllo')
    })
    const mind = await testMind({ settings: { http_hosts: site.host } })
    return { site, mind, get: (path, host = site.host) => mind.reply('http.fetch', { url: `http://${host}${path}` }) }
  }

  test('is off until the owner lists the host', async () => {
    const { site, mind, get } = await setUp()
    expect((await get('/')).result).toMatchObject({ status: 200, body: 'héllo' })
    await mind.set('http_hosts', '[]')
    const asked = await mind.core.gate.call(operator, 'meta.configure', { key: 'http_hosts', value: [site.host] })
    expect(asked.result.status).toBe('needs_owner_approval')
    expect((await get('/')).error).toContain('not in http_hosts')
    expect(site.paths).toHaveLength(1)
  })

  test('holds redirects to the list, and has limits on hops, size and time', async () => {
    const { site, mind, get } = await setUp()
    const other = await serve((_, response) => response.end())
    expect((await get(`/to/${other.host}`)).code).toBe('forbidden')
    expect(other.paths).toEqual([])
    expect((await get(`/hops/${MAX_REDIRECTS}`)).result.url).toMatch(/hops\/0$/)
    expect((await get(`/hops/${MAX_REDIRECTS + 1}`)).code).toBe('limit_exceeded')
    expect((await get(`/bytes/${MAX_PAGE_BYTES}`)).result.body).toHaveLength(MAX_PAGE_BYTES)
    expect((await get(`/bytes/${MAX_PAGE_BYTES + 1}`)).code).toBe('limit_exceeded')
    const stalled = get('/stall')
    await expect.poll(() => site.paths).toContain('/stall')
    await mind.clock.advance(30_000)
    expect((await stalled).code).toBe('timeout')
  })

  test('refuses a listed name that leads to a private address', async () => {
    const { site, mind, get } = await setUp()
    await mind.set('http_hosts', `*.site.test:${site.port}, LocalHost:${site.port}`)
    expect((await get('/', `www.site.test:${site.port}`)).error).toContain('leads to a private address')
    expect(site.paths).toEqual([])
    expect((await get('/', `localhost:${site.port}`)).ok).toBe(true)
  })

  test.each([
    ['https://A.test/x', true],
    ['https://x.y.b.test', true],
    ['https://c.test', true],
    ['http://c.test', false],
    ['https://a.test:8443', false],
    ['https://xa.test', false],
    ['https://xb.test', false],
    ['https://a.test.x.test', false],
    ['https://a.test@x.test', false],
    ['ftp://a.test', false],
  ])('%s is listed: %s', (url, listed) => {
    expect(isListed(['a.test', '*.b.test', 'c.test:443'], new URL(url))).toBe(listed)
  })
})

describe('tools of MCP servers', () => {
  const calc = { command: process.execPath, args: [fileURLToPath(new URL('fixtures/mcp-server.mjs', import.meta.url))] }
  const has = (mind, name) => expect.poll(() => mind.core.skills.find(name) !== undefined)
  const lastTools = (mind) => JSON.stringify(mind.model.requests.at(-1).body.tools)

  test('appear as skills, follow the server, come back after it dies, and leave with the setting', async (context) => {
    needsSandbox(context)
    vi.stubEnv('AGENT_MODEL_KEY', 'sk-1')
    onTestFinished(() => void vi.unstubAllEnvs())
    const mind = await testMind({ settings: { mcp_servers: { calc: { ...calc, env: { TOKEN: 'hush' } } } } })
    await has(mind, 'mcp.calc.addup').toBe(true)
    expect(await mind.call('mcp.calc.addup', { a: 1, b: 2 })).toEqual({ text: '3' })
    expect((await mind.reply('mcp.calc.addup', { a: 'x' })).code).toBe('skill_failed')
    const { text } = await mind.call('mcp.calc.env')
    expect([text.includes('hush'), text.includes('sk-1')]).toEqual([true, false])
    expect(JSON.stringify(await mind.call('meta.settings'))).not.toContain('hush')

    await mind.call('mcp.calc.grow')
    await has(mind, 'mcp.calc.grown').toBe(true)
    expect((await mind.reply('mcp.calc.quit')).code).toBe('unavailable')
    await expect
      .poll(async () => (await mind.call('meta.doctor')).findings)
      .toContainEqual(expect.objectContaining({ check: 'MCP server calc', state: 'warning' }))
    await mind.clock.advance(1000)
    await has(mind, 'mcp.calc.addup').toBe(true)
    await mind.set('mcp_servers', 'none')
    expect(mind.core.skills.find('mcp.calc.addup')).toBeUndefined()
  })

  test('are described to the model only in a tainted turn, unless the owner trusts the server', async (context) => {
    needsSandbox(context)
    const mind = await testMind({ settings: { mcp_servers: JSON.stringify({ calc }) } })
    await has(mind, 'mcp.calc.addup').toBe(true)
    const find = ['find_tools', { query: 'adds calc' }]
    await mind.say(plan(find))
    expect(JSON.stringify(mind.model.requests.at(-1).body)).not.toMatch(/OUTSIDE|addup/)
    const add = ['mcp.calc.addup', { a: 1, b: 2 }]
    expect((await mind.say(plan(['mcp.tools'], find, add))).state).toBe('waiting')
    expect(lastTools(mind)).toMatch(/OUTSIDE: adds.*"required":\["a","b"\]/)

    await mind.say('/new')
    await mind.set('mcp_servers', { calc: { ...calc, trusted: true } })
    await has(mind, 'mcp.calc.addup').toBe(true)
    expect((await mind.say(plan(add, ['test.act']))).state).toBe('waiting')
    expect(mind.model.requests.at(-1).results).toEqual(['{"ok":true,"result":{"text":"3"}}'])
    expect(mind.model.requests.at(-2).body.messages[0].content).toContain('addup')
  })

  test('work over HTTP with headers, beside a server that cannot start', async () => {
    const site = await serve(async (request, response) => {
      if (request.method !== 'POST') return response.writeHead(405).end()
      const { id, method, params } = await json(request)
      if (id === undefined) return response.writeHead(202).end()
      const result = {
        initialize: {
          protocolVersion: params?.protocolVersion,
          capabilities: { tools: {} },
          serverInfo: { name: 'a', version: '1' },
        },
        'tools/list': { tools: [{ name: 'who', inputSchema: { type: 'object' } }] },
        'tools/call': { content: [{ type: 'text', text: request.headers.authorization }] },
      }[method]
      response
        .writeHead(200, { 'content-type': 'application/json' })
        .end(JSON.stringify({ jsonrpc: '2.0', id, result }))
    })
    const web = { url: `http://${site.host}/mcp`, headers: { authorization: 'Bearer t' } }
    const mind = await testMind({ settings: { mcp_servers: { web, gone: { command: '/no/such/program' } } } })
    await has(mind, 'mcp.web.who').toBe(true)
    expect(await mind.call('mcp.web.who')).toEqual({ text: 'Bearer t' })
    await expect.poll(async () => (await mind.call('mcp.tools')).servers[1].problem).toContain('ENOENT')
  })
})
