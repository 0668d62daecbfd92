import type { CallToolResult, Tool } from '@modelcontextprotocol/server'
import { isObject, type Json } from '../../base/values/json.ts'
import type { Reply } from '../../base/values/reply.ts'
import type { SkillDescription } from '../../core/gate/registry.ts'
import { toolName } from '../../core/gate/skill.ts'

export function toolOf(
  { name, description, effect, input_schema }: SkillDescription,
  outputSchema: Json | undefined,
): Tool {
  return {
    name: toolName(name),
    title: name,
    description,
    inputSchema: { ...input_schema, type: 'object' } as Tool['inputSchema'],
    outputSchema: outputSchema as Tool['outputSchema'],
    annotations: {
      readOnlyHint: effect === 'read',
      // A spend, a message or a share cannot be taken back.
      destructiveHint: effect !== 'read' && effect !== 'note',
      openWorldHint: effect === 'send' || effect === 'spend',
    },
  }
}

export function toolResultOf(reply: Reply): CallToolResult {
  if (!reply.ok) return { isError: true, content: [{ type: 'text', text: `${reply.error} (${reply.code})` }] }
  const { result } = reply
  return {
    content: [{ type: 'text', text: typeof result === 'string' ? result : JSON.stringify(result) }],
    structuredContent: isObject(result) ? result : undefined,
  }
}
