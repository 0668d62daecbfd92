import * as z from 'zod'
import { secondsSchema } from '../../base/values/duration.ts'
import { amountSchema, jsonText, listOf, wholeNumber } from '../../base/values/schemas.ts'
import type { Settings } from '../../core/gate/settings.ts'

const DEFAULT_TOPIC = 'public'

/** A topic or a tag. */
export const labelSchema = z.string().trim().toLowerCase().min(1).max(128)

export const urlSchema = z
  .string()
  .trim()
  .pipe(z.url({ protocol: /^https?$/, error: 'Expected an http or https URL.' }))
  .transform((text) => new URL(text))
  .refine((url) => !url.username && !url.password && !url.search, 'Leave credentials and queries out of the URL.')
  .transform((url) => `${url.origin}${url.pathname.replace(/\/+$/, '')}`)

const isSubset = (next: string[], current: string[]): boolean => next.every((item) => current.includes(item))
const isLower = (next: number, current: number): boolean => next < current

export type TaskSettings = ReturnType<typeof defineTaskSettings>

export function defineTaskSettings(settings: Settings) {
  return {
    description: settings.define({
      key: 'description',
      description: 'What the agent says of itself on its card.',
      schema: z.string().trim().min(1).max(1000),
      initial: 'An agent on Logos.',
    }),
    tags: settings.define({
      key: 'tags',
      description: 'Words by which others find the skills on offer, such as `translation,french`.',
      schema: listOf(labelSchema, 16),
      initial: [],
      tightens: isSubset,
    }),
    topics: settings.define({
      key: 'discovery_topics',
      description: 'Where the agent announces its offers and hears of others. With none, it is found by address only.',
      schema: listOf(labelSchema, 8),
      initial: [DEFAULT_TOPIC],
      tightens: isSubset,
    }),
    concurrency: settings.define({
      key: 'task_concurrency',
      description: 'How many tasks the agent works on at once. The rest wait their turn.',
      schema: wholeNumber(1, 1024),
      initial: 32,
      tightens: isLower,
    }),
    taskSeconds: settings.define({
      key: 'task_seconds',
      description: 'How long a task that the agent serves may take, once paid for, before it fails and is refunded.',
      schema: secondsSchema(1, 7 * 86_400),
      initial: 3600,
      tightens: isLower,
    }),
    tabBudget: settings.define({
      key: 'tab_budget',
      description:
        'The most that may lie unspent in tabs that the agent opens by itself, with sellers whose record is good.',
      schema: amountSchema,
      initial: 0n,
      tightens: (next, current) => next <= current,
    }),
    tabIdleSeconds: settings.define({
      key: 'tab_idle_seconds',
      description: 'How long a tab may go unused before the agent closes it. As a seller it waits twice as long.',
      schema: secondsSchema(1, 365 * 86_400),
      initial: 86_400,
      tightens: isLower,
    }),
    urls: settings.define({
      key: 'a2a_urls',
      description: 'The URLs of the HTTP A2A agents that agent.task may call.',
      schema: listOf(urlSchema, 100),
      initial: [],
      tightens: isSubset,
    }),
    tokens: settings.define<Record<string, string> | null>({
      key: 'a2a_tokens',
      description: 'Bearer tokens for those agents: `{"https://example.org/agent":"TOKEN"}`.',
      schema: jsonText(z.record(urlSchema, z.string().regex(/^[!-~]+$/)).nullable()),
      initial: null,
      secret: true,
    }),
  }
}
