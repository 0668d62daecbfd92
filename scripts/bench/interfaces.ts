import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { entryPath } from '../../src/base/package.ts'
import type { JsonObject } from '../../src/base/values/json.ts'
import { type Reply, resultOf } from '../../src/base/values/reply.ts'
import { toolName } from '../../src/core/gate/skill.ts'
import { officialEcho } from './a2a-client.ts'
import { type Call, echo, type Lab } from './lab.ts'
import { figure, inTurns, median, timed, type Work } from './measure.ts'
import { moduleDoor } from './module.ts'

const LARGE_FILE_BYTES = 64 * 1024 * 1024
const LARGE_TEXT = randomBytes(384 * 1024).toString('base64')
const LIMIT = '1000000'

/** Each feature through each interface, as a table of medians. */
export async function interfaces(lab: Lab): Promise<string[][]> {
  const files = join(lab.dir, 'files')
  const owner = await lab.owner()
  const [free, dear] = [
    await lab.up('free', ['--offer', 'agent.echo=0']),
    await lab.up('dear', ['--offer', 'agent.echo=1']),
  ]
  const flags = ['--owner', owner.address, '--fund', LIMIT, '--per-tx-limit', LIMIT, '--files-dir', files]
  const agent = await lab.up('agent', flags)
  const library = await lab.agent('library', { fund: LIMIT, settings: { per_tx_limit: LIMIT, files_dir: files } })
  await owner.use(agent.address)
  await agent.call('storage.download', { ...(await store(agent.call, { data: 'x' })), path: 'makes-the-folder' })
  writeFileSync(join(files, 'large'), randomBytes(LARGE_FILE_BYTES))

  const doors: Record<string, Call> = {
    Library: library.call,
    Module: await moduleDoor(lab, {
      AGENT_HOME: join(lab.dir, 'module'),
      AGENT_FUND: LIMIT,
      AGENT_PER_TX_LIMIT: LIMIT,
      AGENT_FILES_DIR: files,
    }),
    MCP: await mcpDoor(lab, agent.home),
    'Owner channel': async (skill, params) => resultOf(await owner.call(skill, params)) as JsonObject,
    async CLI(skill, params = {}) {
      writeFileSync(join(lab.dir, 'params.json'), JSON.stringify(params))
      return resultOf(
        (await lab.cli(agent.home, 'call', skill, `@${join(lab.dir, 'params.json')}`)) as Reply,
      ) as JsonObject
    },
  }
  const { url, token_file } = JSON.parse(
    (await lab.start([entryPath('agent'), 'gateway', '--port', '0', '--json', '--home', agent.home])).line,
  )
  const token = readFileSync(token_file, 'utf8').trim()
  const [hireFree, hireDear] = [
    await officialEcho(`${url}/${free.address}/`, token),
    await officialEcho(`${url}/${dear.address}/`, token),
  ]

  const roundTrip = (source: JsonObject, target: JsonObject) => async (call: Call) => {
    const stored = await store(call, source)
    await call('storage.download', { ...stored, ...target })
    await call('storage.remove', stored)
  }
  const features: [name: string, rounds: number, use: (call: Call) => Promise<unknown>, gateway?: Work][] = [
    ['`meta.status`', 40, (call) => call('meta.status')],
    ['Upload, download and remove 5 bytes', 15, roundTrip({ data: 'hello' }, {})],
    ['The same, 64 MiB', 3, roundTrip({ path: 'large' }, { path: 'large-again' })],
    ['Queue a message', 20, (call) => call('messaging.send', { recipient: free.address, message: 'hello' })],
    ['Pay, on the simulated chain', 10, (call) => pay(call, free.address)],
    ['A free task', 20, (call) => echo(call, free.address), hireFree],
    ['The same, 512 KiB each way', 5, (call) => echo(call, free.address, LARGE_TEXT), () => hireFree(LARGE_TEXT)],
    ['A paid task', 10, (call) => echo(call, dear.address), hireDear],
  ]
  const columns = [...Object.keys(doors), 'Gateway']
  const table = [['Median, ms', ...columns]]
  for (const [name, rounds, use, gateway] of features) {
    const measures = Object.fromEntries(Object.entries(doors).map(([door, call]) => [door, timed(() => use(call))]))
    const times = await inTurns<string>({ rounds }, { ...measures, ...(gateway && { Gateway: timed(gateway) }) })
    table.push([name, ...columns.map((door) => (times[door] === undefined ? '' : figure(median(times[door]))))])
  }
  return table
}

async function store(call: Call, source: JsonObject): Promise<JsonObject> {
  return { address: (await call('storage.upload', { label: 'bench', ...source })).address }
}

async function pay(call: Call, recipient: string): Promise<void> {
  assert.equal((await call('wallet.send', { recipient, amount: 1 })).status, 'executed')
}

async function mcpDoor(lab: Lab, home: string): Promise<Call> {
  const client = new Client({ name: 'bench', version: '1' })
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args: [entryPath('agent'), 'mcp', '--home', home] }),
  )
  lab.atEnd(() => client.close())
  return async (skill, params = {}) => {
    const { isError, content, structuredContent } = await client.callTool({
      name: toolName(skill),
      arguments: params as JsonObject,
    })
    assert.ok(!isError, isError ? JSON.stringify(content) : '')
    return structuredContent as JsonObject
  }
}
