// One way to call an agent for each of its interfaces.
import assert from 'node:assert/strict'
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { entryPath } from '../../src/base/package.ts'
import type { JsonObject } from '../../src/base/values/json.ts'
import { type Reply, resultOf } from '../../src/base/values/reply.ts'
import { toolName } from '../../src/core/gate/skill.ts'
import { launchModuleHost } from '../module-host.ts'
import { officialEcho } from './a2a-client.ts'
import type { Call, Lab } from './lab.ts'

export const DOOR_NAMES = ['Library', 'Module', 'MCP', 'Owner channel', 'CLI'] as const
export const FUNDS = '1000000'

export interface Doors {
  calls: Record<(typeof DOOR_NAMES)[number], Call>
  /** The three agents behind them, each called by someone who may change its settings. */
  agents: Call[]
  /** The files folder of all three. */
  files: string
  /** The official A2A client, hiring a seller through the gateway. */
  throughGateway(seller: string): ReturnType<typeof officialEcho>
}

export async function openDoors(lab: Lab, passphrase?: string): Promise<Doors> {
  const files = join(lab.dir, 'files')
  mkdirSync(files)
  const owner = await lab.owner()
  const flags = ['--owner', owner.address, '--fund', FUNDS, '--per-tx-limit', FUNDS, '--files-dir', files]
  const { address, home } = await lab.up('agent', passphrase ? [...flags, '--passphrase', passphrase] : flags)
  await owner.use(address)
  const settings = { per_tx_limit: FUNDS, files_dir: files }
  const calls: Doors['calls'] = {
    Library: (await lab.agent('library', { fund: FUNDS, settings, passphrase })).call,
    Module: await moduleDoor(lab, {
      AGENT_HOME: join(lab.dir, 'module'),
      AGENT_FUND: FUNDS,
      AGENT_PER_TX_LIMIT: FUNDS,
      AGENT_FILES_DIR: files,
      AGENT_PASSPHRASE: passphrase,
    }),
    MCP: await mcpDoor(lab, home),
    'Owner channel': async (skill, params) => resultOf(await owner.call(skill, params)) as JsonObject,
    async CLI(skill, params = {}) {
      const path = join(lab.dir, 'params.json')
      writeFileSync(path, JSON.stringify(params))
      return resultOf((await lab.cli(home, 'call', skill, `@${path}`)) as Reply) as JsonObject
    },
  }
  const gateway = await lab.start([entryPath('agent'), 'gateway', '--port', '0', '--json', '--home', home])
  const { url, token_file } = JSON.parse(gateway.line)
  return {
    calls,
    agents: [calls.Library, calls.Module, calls['Owner channel']],
    files,
    throughGateway: (seller) => officialEcho(`${url}/${seller}/`, readFileSync(token_file, 'utf8').trim()),
  }
}

async function moduleDoor(lab: Lab, env: NodeJS.ProcessEnv): Promise<Call> {
  const host = await launchModuleHost({
    dir: mkdtempSync(join(lab.dir, 'host-')),
    env: { ...lab.env, AGENT_NETWORK: 'local', ...env },
    atEnd: (stop) => lab.atEnd(stop),
  })
  await host.load('agent')
  resultOf(JSON.parse(String(await host.call('agent', 'startSessionJson'))))
  return async (skill, params = {}) => {
    const reply = await host.call('agent', 'invokeSkillJson', [skill, JSON.stringify(params)])
    return resultOf(JSON.parse(String(reply))) as JsonObject
  }
}

/** A long result is read page by page, to its end. */
async function mcpDoor(lab: Lab, home: string): Promise<Call> {
  const client = new Client({ name: 'bench', version: '1' })
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args: [entryPath('agent'), 'mcp', '--home', home] }),
  )
  lab.atEnd(() => client.close())
  const use = async (name: string, args: JsonObject): Promise<JsonObject> => {
    const { isError, content, structuredContent } = await client.callTool({ name, arguments: args })
    assert.ok(!isError, isError ? JSON.stringify(content) : '')
    return structuredContent as JsonObject
  }
  return async (skill, params = {}) => {
    const first = await use(toolName(skill), params as JsonObject)
    if (first.status !== 'paged') return first
    let text = String(first.text)
    for (let page = 2; page <= Number(first.pages); page++) {
      text += (await use('result_page', { result_id: first.result_id, page })).text
    }
    return JSON.parse(text)
  }
}
