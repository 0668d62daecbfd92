import { expect, test, vi } from 'vitest'
import { testNetwork } from '../../support/agents.ts'
import { ownerOf } from '../../support/mind.ts'

const loaded = vi.hoisted(() => [])
vi.mock('ai', () => ({ name: loaded.push('ai') }))
vi.mock('@modelcontextprotocol/client', () => ({ name: loaded.push('mcp') }))

test('an agent with no model and no MCP server loads neither library', async () => {
  const owner = ownerOf((await testNetwork().agent()).core)
  for (const message of ['hello', '/status', '/mcp.tools']) await owner.say(message)
  expect(loaded).toEqual([])
  await import('../../../src/features/mind/inference.ts')
  expect(loaded).toEqual(['ai'])
})
