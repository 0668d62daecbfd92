import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { VERSION } from '../../base/package.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import type { Core } from '../../core/gate/core.ts'
import { type ServerCommand, toolServerLaunch } from '../plugins/sandbox/tool-server.ts'

type ServerConfig = ServerCommand | { url: string; headers?: Record<string, string> }

export type McpTool = { name: string; description?: string; inputSchema: JsonObject }

export interface Connection {
  tools(): Promise<McpTool[]>
  call(tool: string, params: JsonObject, signal: AbortSignal): Promise<Json>
  close(): Promise<void>
}

type Listeners = { signal: AbortSignal; onToolsChanged(): void; onClose(): void }

/** This is the only file that loads the MCP client. A command runs in the sandbox. */
export async function connect(
  core: Core,
  server: ServerConfig,
  { signal, onToolsChanged, onClose }: Listeners,
): Promise<Connection> {
  const client = new Client({ name: 'logos-agent', version: VERSION })
  const transport =
    'url' in server
      ? new StreamableHTTPClientTransport(new URL(server.url), {
          requestInit: { headers: server.headers },
          // Following a redirect would carry the headers to another URL.
          fetch: (url, init) => fetch(url, { ...init, redirect: 'error' }),
        })
      : await stdioTransport(core, server)
  client.setNotificationHandler('notifications/tools/list_changed', onToolsChanged)
  try {
    await client.connect(transport, { signal })
  } catch (error) {
    await client.close()
    throw error
  }
  client.onclose = onClose

  return {
    tools: async () => (await client.listTools(undefined, { signal })).tools as McpTool[],
    async call(name, params, signal) {
      const result = await client.callTool({ name, arguments: params }, { signal }).catch((error: unknown) => {
        // An HTTP server that has restarted has forgotten the session, and only a new connection mends that.
        if ('url' in server && !signal.aborted) void client.close()
        throw new AgentError('unavailable', `The MCP server did not answer: ${messageOf(error)}`)
      })
      const text = result.content
        .map((part) => (part.type === 'text' ? part.text : `(${part.type} left out)`))
        .join('\n')
      if (result.isError) throw new AgentError('skill_failed', text)
      return { text, data: result.structuredContent as Json | undefined }
    },
    close: () => client.close(),
  }
}

/** The server gets no environment but the basics and its own `env`. */
async function stdioTransport(core: Core, server: ServerCommand): Promise<StdioClientTransport> {
  const { command, cwd, env } = await toolServerLaunch(core, server)
  const [program = '', ...args] = command
  return new StdioClientTransport({ command: program, args, cwd, env, stderr: 'ignore' })
}
