import * as z from 'zod'
import { abortable, type Cancel, MINUTE_MS, SECOND_MS, sleep } from '../../base/async/clock.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { flagSchema, jsonSchema, jsonText } from '../../base/values/schemas.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import type { Skill } from '../../core/gate/skill.ts'
import { nameSchema } from '../automation/routines.ts'
import type { Connection, McpTool } from './mcp-connection.ts'
import { httpUrlSchema, unsettable } from './model-settings.ts'
import type { Tools } from './tools.ts'
import { shorten } from './turn.ts'

const MAX_TOOLS = 128
const MAX_SCHEMA_CHARACTERS = 16_000
const LONGEST_RETRY_WAIT_MS = 5 * MINUTE_MS

const texts = z.record(z.string(), z.string()).optional()
const trusted = flagSchema.default(false)
const serverSchema = z.union(
  [
    z.object({ command: z.string().trim().min(1), args: z.array(z.string()).optional(), env: texts, trusted }),
    z.object({ url: httpUrlSchema.transform(String), headers: texts, trusted }),
  ],
  'Expected {command, args?, env?} or {url, headers?}.',
)
type Server = z.output<typeof serverSchema>

/** One configured server, from the setting until it is changed or the agent stops. */
type Link = {
  server: Server
  end: AbortController
  ended?: Promise<void>
  skills: Map<string, Cancel>
  problem?: string
}

/** Shows the tools of the owner's MCP servers as skills named `mcp.SERVER.TOOL`. */
export function addMcpTools(core: Core, tools: Tools): void {
  const { skills, background, clock } = core
  const links = new Map<string, Link>()
  const servers = core.settings.define({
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

  function publish(name: string, link: Link, offered: Skill<JsonObject>[]): void {
    for (const remove of link.skills.values()) remove()
    link.skills.clear()
    for (const skill of offered) {
      if (skills.find(skill.name)) {
        core.log.warn({ server: name }, 'an MCP tool was left out: its name is taken')
        continue
      }
      if (!link.server.trusted) tools.foreign.add(skill)
      link.skills.set(skill.name, skills.add(skill))
    }
  }

  /** Serves one connection until it closes. */
  async function serve(name: string, link: Link): Promise<void> {
    const { signal } = link.end
    const { connect } = await import('./mcp-connection.ts')
    const closed = Promise.withResolvers<void>()
    let changed = Promise.withResolvers<void>()
    let isOpen = true
    const connection = await connect(link.server, {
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
          link,
          usable.slice(0, MAX_TOOLS).map((tool) => skillFor(name, tool, connection)),
        )
        link.problem = undefined
        await abortable(Promise.race([closed.promise, changed.promise]), signal)
      }
      throw new AgentError('unavailable', 'The server closed the connection.')
    } finally {
      publish(name, link, [])
      await connection.close()
    }
  }

  async function keepConnected(name: string, link: Link): Promise<void> {
    const { signal } = link.end
    for (let waitMs = SECOND_MS; !signal.aborted; waitMs = Math.min(waitMs * 2, LONGEST_RETRY_WAIT_MS)) {
      const startedMs = clock.elapsedMs()
      link.problem = await serve(name, link).then(String, messageOf)
      if (clock.elapsedMs() - startedMs > LONGEST_RETRY_WAIT_MS) waitMs = SECOND_MS
      await sleep(clock, waitMs, signal).catch(() => {})
    }
  }

  function reconcile(): void {
    const wanted = new Map(Object.entries(servers.get() ?? {}))
    for (const [name, link] of links) {
      if (JSON.stringify(wanted.get(name)) === JSON.stringify(link.server)) continue
      link.end.abort()
      publish(name, link, [])
      links.delete(name)
    }
    for (const [name, server] of wanted) {
      if (links.has(name)) continue
      const link: Link = { server, end: new AbortController(), skills: new Map(), problem: 'Not connected yet.' }
      links.set(name, link)
      link.ended = background.run('MCP server', () => keepConnected(name, link))
    }
  }

  background.onStart(() => {
    servers.changed.on(reconcile)
    reconcile()
  })
  background.onStop(async () => {
    for (const link of links.values()) link.end.abort()
    await Promise.all([...links.values()].map(({ ended }) => ended))
  })

  skills.add({
    name: 'mcp.tools',
    description: "Lists the tools of the owner's MCP servers. After this, the model can call them all.",
    effect: 'read',
    input: z.strictObject({}),
    run: () => ({
      servers: [...links].map(([name, link]) => ({ name, problem: link.problem, skills: [...link.skills.keys()] })),
    }),
  })

  core.checks.push(() =>
    [...links].map(([name, { problem, skills: offered }]): Finding => {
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
