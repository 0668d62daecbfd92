import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { VERSION } from '../../base/package.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'

type ServerConfig =
  { command: string; args?: string[]; env?: Record<string, string> } | { url: string; headers?: Record<string, string> }

export type McpTool = { name: string; description?: string; inputSchema: JsonObject }

export interface Connection {
  tools(): Promise<McpTool[]>
  call(tool: string, params: JsonObject, signal: AbortSignal): Promise<Json>
  close(): Promise<void>
}

type Listeners = { signal: AbortSignal; onToolsChanged(): void; onClose(): void }

/** This is the only file that loads the MCP client. A command gets no environment but the basics and its own `env`. */
export async function connect(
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
      : new StdioClientTransport({ command: server.command, args: server.args, env: server.env, stderr: 'ignore' })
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
