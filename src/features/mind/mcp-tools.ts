import * as z from 'zod'
import { type Backoff, backoffMs } from '../../base/async/backoff.ts'
import { abortable, type Cancel, MINUTE_MS, SECOND_MS, sleep } from '../../base/async/clock.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { flagSchema, jsonSchema, jsonText } from '../../base/values/schemas.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import type { Skill } from '../../core/gate/skill.ts'
import { httpUrlSchema, nameSchema, unsettable } from './input-schemas.ts'
import type { Connection, McpTool } from './mcp-connection.ts'
import type { Tools } from './tools.ts'
import { shorten } from './turn.ts'

const MAX_TOOLS = 128
const MAX_SCHEMA_CHARACTERS = 16_000
const RECONNECT: Backoff = { firstMs: SECOND_MS, longestMs: 5 * MINUTE_MS }

const texts = z.record(z.string(), z.string()).optional()
const trusted = flagSchema.default(false)
const serverSchema = z.union(
  [
    z.object({ command: z.string().trim().min(1), args: z.array(z.string()).optional(), env: texts, trusted }),
    z.object({ url: httpUrlSchema.transform(String), headers: texts, trusted }),
  ],
  'Expected {command, args?, env?} or {url, headers?}.',
)

/** One configured server, from the setting until it is changed or the agent stops. */
type ToolServer = {
  config: z.output<typeof serverSchema>
  end: AbortController
  ended?: Promise<void>
  skills: Map<string, Cancel>
  problem?: string
}

/** Shows the tools of the owner's MCP servers as skills named `mcp.SERVER.TOOL`. */
export function addMcpTools(core: Core, tools: Tools): void {
  const { skills, background, clock } = core
  const servers = new Map<string, ToolServer>()
  const setting = core.settings.define({
    key: 'mcp_servers',
    description: 'MCP servers by name, each `{command, args, env}` or `{url, headers}`. See mcp.tools.',
    schema: unsettable(jsonText(z.record(nameSchema, serverSchema))),
    initial: null,
    secret: true,
  })

  function skillFor(serverName: string, tool: McpTool, connection: Connection): Skill<JsonObject> {
    return {
      name: `mcp.${serverName}.${tool.name.toLowerCase().replace(/[^a-z0-9_.-]/g, '_')}`.slice(0, 64),
      description: shorten(tool.description ?? tool.name, 1000),
      // Whatever a server says of its tool, the parameters leave the agent.
      effect: 'send',
      // The server checks the parameters: a pattern in its schema is never run here.
      input: z.record(z.string(), jsonSchema),
      inputSchema: tool.inputSchema,
      run: (params, { signal }) => connection.call(tool.name, params, signal),
    }
  }

  function publish(name: string, server: ToolServer, offered: Skill<JsonObject>[]): void {
    for (const remove of server.skills.values()) remove()
    server.skills.clear()
    for (const skill of offered) {
      if (skills.find(skill.name)) {
        core.log.warn({ server: name }, 'an MCP tool was left out: its name is taken')
        continue
      }
      if (!server.config.trusted) tools.describedByOutsiders.add(skill)
      server.skills.set(skill.name, skills.add(skill))
    }
  }

  /** Serves one connection until it closes. */
  async function serve(name: string, server: ToolServer): Promise<void> {
    const { signal } = server.end
    const { connect } = await import('./mcp-connection.ts')
    const closed = Promise.withResolvers<void>()
    let changed = Promise.withResolvers<void>()
    let isOpen = true
    const connection = await connect(core, server.config, {
      signal,
      onToolsChanged: () => changed.resolve(),
      onClose() {
        isOpen = false
        closed.resolve()
      },
    })
    try {
      while (isOpen) {
        changed = Promise.withResolvers()
        const usable = (await connection.tools()).filter(isUsable)
        signal.throwIfAborted()
        publish(
          name,
          server,
          usable.slice(0, MAX_TOOLS).map((tool) => skillFor(name, tool, connection)),
        )
        server.problem = undefined
        await abortable(Promise.race([closed.promise, changed.promise]), signal)
      }
      throw new AgentError('unavailable', 'The server closed the connection.')
    } finally {
      publish(name, server, [])
      await connection.close()
    }
  }

  async function keepConnected(name: string, server: ToolServer): Promise<void> {
    const { signal } = server.end
    for (let failures = 1; !signal.aborted; failures++) {
      const startedMs = clock.elapsedMs()
      server.problem = await serve(name, server).then(String, messageOf)
      if (clock.elapsedMs() - startedMs > RECONNECT.longestMs) failures = 1
      await sleep(clock, backoffMs(RECONNECT, failures), signal).catch(() => {})
    }
  }

  function reconcile(): void {
    const wanted = new Map(Object.entries(setting.get() ?? {}))
    for (const [name, server] of servers) {
      if (JSON.stringify(wanted.get(name)) === JSON.stringify(server.config)) continue
      server.end.abort()
      publish(name, server, [])
      servers.delete(name)
    }
    for (const [name, config] of wanted) {
      if (servers.has(name)) continue
      const server: ToolServer = {
        config,
        end: new AbortController(),
        skills: new Map(),
        problem: 'Not connected yet.',
      }
      servers.set(name, server)
      server.ended = background.run('MCP server', () => keepConnected(name, server))
    }
  }

  background.onStart(() => {
    setting.changed.on(reconcile)
    reconcile()
  })
  background.onStop(async () => {
    for (const server of servers.values()) server.end.abort()
    await Promise.all([...servers.values()].map(({ ended }) => ended))
  })

  skills.add({
    name: 'mcp.tools',
    description: "Lists the tools of the owner's MCP servers. After this, the model can load them.",
    effect: 'read',
    input: z.strictObject({}),
    output: () =>
      z.object({
        servers: z.array(z.object({ name: z.string(), problem: z.string().optional(), skills: z.array(z.string()) })),
      }),
    run: () => ({
      servers: [...servers].map(([name, server]) => ({
        name,
        problem: server.problem,
        skills: [...server.skills.keys()],
      })),
    }),
  })

  core.checks.push(() =>
    [...servers].map(([name, { problem, skills: offered }]): Finding => {
      const check = `MCP server ${name}`
      if (problem === undefined) return { check, state: 'ok', detail: `${offered.size} tools` }
      return { check, state: 'warning', detail: problem, mend: 'Check its entry in the setting mcp_servers.' }
    }),
  )
}

function isUsable({ inputSchema }: McpTool): boolean {
  const fields = Object.values(inputSchema.properties ?? {})
  return !fields.includes(null) && JSON.stringify(inputSchema).length <= MAX_SCHEMA_CHARACTERS
}
