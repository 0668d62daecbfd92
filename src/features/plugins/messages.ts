import * as z from 'zod'
import type { Json } from '../../base/values/json.ts'
import type { Reply } from '../../base/values/reply.ts'
import { jsonSchema } from '../../base/values/schemas.ts'
import type { PluginContext, PriceContext } from './define.ts'

// The agent and a skill's process exchange lines of JSON on descriptor 3. A process runs one call at a time.

export type ToSkill =
  | {
      type: 'run' | 'price'
      params: Json
      caller: PluginContext['caller']
      files: PriceContext['files']
      outputFolder?: string
    }
  | { type: 'answer'; id: number; reply: Reply }

export const descriptionSchema = z.object({
  name: z.string(),
  description: z.string().trim().min(1).max(2000),
  input: z.record(z.string(), jsonSchema).default({ type: 'object' }),
})

export const scriptDescriptionSchema = descriptionSchema.extend({
  hasPrice: z.boolean().default(false),
  takesFiles: z.boolean().optional(),
  givesFiles: z.boolean().optional(),
})

export const fromSkillSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('loaded'), skill: jsonSchema }),
  z.object({ type: z.literal('chunk'), chunk: jsonSchema }),
  z.object({
    type: z.literal('progress'),
    stage: z.string(),
    done: z.number().optional(),
    total: z.number().optional(),
  }),
  z.object({ type: z.literal('charge'), amount: z.string() }),
  z.object({ type: z.literal('ask'), id: z.number(), question: z.string() }),
  z.object({ type: z.literal('call'), id: z.number(), skill: z.string(), params: jsonSchema }),
  z.object({ type: z.literal('done'), result: jsonSchema.default(null) }),
  z.object({ type: z.literal('failed'), message: z.string(), badInput: z.boolean(), trace: z.string().optional() }),
])

export type FromSkill = z.input<typeof fromSkillSchema>
