import type { CallToolResult, Tool } from '@modelcontextprotocol/server'
import { isObject, type Json } from '../../base/values/json.ts'
import type { Reply } from '../../base/values/reply.ts'
import type { SkillDescription } from '../../core/gate/registry.ts'
import { toolName } from '../../core/gate/skill.ts'
import { PAGE_SCHEMA } from './pages.ts'

export function toolOf(
  { name, description, effect, input_schema }: SkillDescription,
  outputSchema: Json | undefined,
): Tool {
  return {
    name: toolName(name),
    title: name,
    description,
    inputSchema: { ...input_schema, type: 'object' } as Tool['inputSchema'],
    outputSchema: orPage(outputSchema) as Tool['outputSchema'],
    annotations: {
      readOnlyHint: effect === 'read',
      // A spend, a message or a share cannot be taken back.
      destructiveHint: effect !== 'read' && effect !== 'note',
      openWorldHint: effect === 'send' || effect === 'spend',
    },
  }
}

/** The agent's schemas list the forms that a result can have. Any result can also come in pages. */
function orPage(schema: Json | undefined): Json | undefined {
  return isObject(schema) && Array.isArray(schema.anyOf) ? { ...schema, anyOf: [...schema.anyOf, PAGE_SCHEMA] } : schema
}

export function toolResultOf(reply: Reply): CallToolResult {
  if (!reply.ok) return { isError: true, content: [{ type: 'text', text: `${reply.error} (${reply.code})` }] }
  const { result } = reply
  return {
    content: [{ type: 'text', text: typeof result === 'string' ? result : JSON.stringify(result) }],
    structuredContent: isObject(result) ? result : undefined,
  }
}
