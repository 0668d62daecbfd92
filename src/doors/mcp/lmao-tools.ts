import type { Tool } from '@modelcontextprotocol/server'
import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'

type CallSkill = (skill: string, params: JsonObject) => Promise<Json>

const agentSchema = z.object({
  agent_id: z.string(),
  name: z.string(),
  capabilities: z.array(z.string()),
  online: z.boolean(),
})
type LmaoAgent = z.infer<typeof agentSchema>

/** The tools of LMAO's own MCP bridge, under the same names and with plain-text replies, on our LMAO bridge. */
export const LMAO_TOOLS: readonly { tool: Tool; run(call: CallSkill, params: JsonObject): Promise<string> }[] = [
  {
    tool: tool('discover_agents', 'Looks for LMAO agents on the network.'),
    run: async (call) => describe(await agents(call)),
  },
  {
    tool: tool('discover_agents_presence', 'Lists the LMAO agents whose signed presence is live.'),
    run: async (call) => describe((await agents(call)).filter((agent) => agent.online)),
  },
  {
    tool: tool('list_cached_agents', 'Lists the LMAO agents already known, without waiting.'),
    run: async (call) => describe(await agents(call, { wait_seconds: 0 })),
  },
  {
    tool: tool('get_agent_status', 'Says whether one LMAO agent is online.', ['agent_id']),
    async run(call, { agent_id }) {
      const wanted = String(agent_id).trim().toLowerCase()
      const found = (await agents(call, { wait_seconds: 0 })).filter((agent) => agent.agent_id === wanted)
      if (found.length === 0)
        throw new AgentError('not_found', 'No LMAO agent with that id is known. Run discover_agents.')
      return describe(found)
    },
  },
  {
    tool: tool(
      'send_to_agent',
      'Gives an LMAO agent a task, and waits for its answer.',
      ['agent_name', 'message'],
      false,
    ),
    async run(call, { agent_name, message }) {
      const { state, result } = (await call('lmao.task', { agent: agent_name, message })) as JsonObject
      return state === 'completed' ? String(result) : `The task ended as ${state}: ${result ?? 'no reason given'}`
    },
  },
]

function tool(name: string, description: string, required: string[] = [], readOnlyHint = true): Tool {
  const properties = Object.fromEntries(required.map((field) => [field, { type: 'string' }]))
  const annotations = { readOnlyHint, destructiveHint: !readOnlyHint, openWorldHint: true }
  return { name, description, inputSchema: { type: 'object', properties, required }, annotations }
}

async function agents(call: CallSkill, params: JsonObject = {}): Promise<LmaoAgent[]> {
  return z.object({ agents: z.array(agentSchema) }).parse(await call('lmao.discover', params)).agents
}

function describe(found: LmaoAgent[]): string {
  const lines = found.map(
    ({ agent_id, name, capabilities, online }) =>
      `${JSON.stringify(name)} (${agent_id}), ${online ? 'online' : 'offline'}, offers ${JSON.stringify(capabilities)}`,
  )
  return lines.join('\n') || 'No agents.'
}
