import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { expect, it, onTestFinished } from 'vitest'
import * as z from 'zod'
import { entryPath } from '../../../src/base/package.ts'
import { agentMethods } from '../../../src/doors/control/methods.ts'
import { serveControl } from '../../../src/doors/control/server.ts'
import { testNetwork } from '../../support/agents.ts'
import { newIdentity } from '../../support/core.ts'
import { testMachine } from '../../support/processes.ts'

async function connectMcp(machine, home) {
  const client = new Client({ name: 'test', version: '1' })
  const args = [entryPath('agent'), 'mcp', '--home', home.path]
  await client.connect(new StdioClientTransport({ command: process.execPath, args, env: machine.env }))
  onTestFinished(() => client.close())
  const call = async (name, given = {}, options = {}) => {
    const { structuredContent, content, isError } = await client.callTool({ name, arguments: given }, options)
    return isError ? { error: content[0].text } : (structuredContent ?? content[0].text)
  }
  return { client, call }
}

it('the official client stores a file, hires a peer, and sees a large spend held', async () => {
  const machine = testMachine()
  const home = machine.home('buyer')
  const [seller] = await Promise.all([
    machine.home('seller').up(['--offer', 'agent.echo=5']),
    home.up(['--fund', '100', '--per-tx-limit', '10', '--owner', newIdentity().address]),
  ])
  const { client, call } = await connectMcp(machine, home)

  const tools = Object.fromEntries((await client.listTools()).tools.map((tool) => [tool.name, tool]))
  expect(tools.wallet_balance.annotations).toMatchObject({ readOnlyHint: true, destructiveHint: false })
  expect(tools.wallet_send).toMatchObject({
    annotations: { destructiveHint: true },
    inputSchema: { required: ['recipient', 'amount'] },
  })
  expect(Object.keys(tools)).toEqual(expect.arrayContaining(['discover_agents', 'send_to_agent', 'get_agent_status']))
  expect(Object.keys(tools).filter((name) => /approve|deny/.test(name))).toEqual([])

  const { address } = await call('storage_upload', { label: 'note', data: 'hello' })
  expect(await call('storage_download', { address })).toMatchObject({ data: 'hello' })
  const task = { agent_address: seller.address, skill: 'agent.echo', params: { text: 'hi' } }
  expect(await call('agent_task', task)).toMatchObject({ state: 'completed', paid: '5' })
  expect(await call('wallet_send', { recipient: seller.address, amount: 80 })).toMatchObject({
    status: 'needs_owner_approval',
  })
  expect(await call('meta_configure', { key: 'per_tx_limit', value: 1000 })).toMatchObject({
    status: 'needs_owner_approval',
  })
  expect(await call('wallet_balance')).toMatchObject({ balance: '95' })
})

it('reports progress, follows new skills, outlives a restart, and cannot take an agent that has no owner', async () => {
  const machine = testMachine()
  const home = machine.home('agent')
  const agent = await home.up()
  const { client, call } = await connectMcp(machine, home)
  expect((await call('meta_configure', { key: 'owner', value: newIdentity().address })).error).toContain('forbidden')
  expect((await call('owner_pairing_code')).error).toContain('forbidden')

  let changes = 0
  client.setNotificationHandler('notifications/tools/list_changed', () => void changes++)
  const body = `async run(_, context) { context.progress('baking', 1, 2); await new Promise((r) => setTimeout(r, 200)); return 'cake' }`
  writeFileSync(
    join(home.path, 'skills/bake.mjs'),
    `export default { name: 'oven.bake', description: 'Bakes.', ${body} }`,
  )
  await expect.poll(() => changes).toBeGreaterThan(0)
  const steps = []
  expect(await call('oven_bake', {}, { onprogress: ({ message }) => steps.push(message) })).toBe('cake')
  expect(steps).toEqual(['baking: 1 of 2'])

  await agent.kill()
  expect((await call('meta_status')).error).toMatch(/not_running|interrupted/)
  await home.up()
  expect(await call('meta_status')).toMatchObject({ address: agent.address })
})

it('gives a long result in pages, takes null for an unset parameter, and outlives a request of 12 MB', async () => {
  const machine = testMachine()
  const home = machine.home('agent')
  await home.up()
  const { client, call } = await connectMcp(machine, home)
  await client.listTools()
  const data = 'Grüße 😀 '.repeat(70_000)
  const { address } = await call('storage_upload', { data, label: null })
  const first = await call('storage_read', { address })
  expect(JSON.stringify(first).length).toBeLessThan(17_000)
  let { text } = first
  for (let page = 2; page <= first.pages; page++)
    text += (await call('result_page', { result_id: first.result_id, page })).text
  expect(JSON.parse(text).data === data).toBe(true)

  await expect(call('storage_upload', { data: 'a'.repeat(12_000_000) })).rejects.toThrow('Pass large data as a file')
  expect((await call('storage_list', { limit: null })).objects).toHaveLength(1)
})

it('gives an output schema that the client accepts for a result and for a held call', async () => {
  const agent = await testNetwork().agent({ settings: { owner: newIdentity().address } })
  const add = (name, output, result) =>
    agent.core.skills.add({
      name,
      description: name,
      effect: 'settings',
      input: z.strictObject({ risky: z.boolean().optional() }),
      output: () => output,
      tightens: ({ risky }) => !risky,
      loosens: ({ risky }) => (risky ? 'It is risky.' : undefined),
      run: () => result,
    })
  const loaf = z.object({ grams: z.number() })
  add('oven.loaf', loaf, { grams: 500, crust: 'dark' })
  add('oven.either', z.union([loaf, z.object({ burnt: z.boolean() })]), { burnt: true })
  add('oven.list', z.array(loaf), [])
  add('oven.wrong', loaf, { grams: 'many' })
  const methods = agentMethods(agent, () => {})
  const control = await serveControl(agent.home, methods)
  onTestFinished(() => control.close())
  const { client, call } = await connectMcp(testMachine(), { path: agent.home })

  const schemas = Object.fromEntries((await client.listTools()).tools.map((tool) => [tool.name, tool.outputSchema]))
  expect(schemas.memory_recall).toMatchObject({ anyOf: [{ required: ['memories'] }, {}, {}] })
  expect(schemas.oven_either).toMatchObject({ type: 'object' })
  expect(schemas.oven_list).toBeUndefined()
  expect(await call('oven_loaf')).toEqual({ grams: 500, crust: 'dark' })
  expect(await call('oven_either')).toEqual({ burnt: true })
  expect(await call('oven_list')).toBe('[]')
  expect(await call('oven_loaf', { risky: true })).toMatchObject({ status: 'needs_owner_approval' })
  await expect(call('oven_wrong')).rejects.toThrow('output schema')
})
