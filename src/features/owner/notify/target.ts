// Where the setting `notify` sends word that the owner is needed.
import * as z from 'zod'
import { AgentError } from '../../../base/values/errors.ts'
import { parseArguments } from '../../../base/values/json.ts'
import { parsedBy } from '../../../base/values/schemas.ts'

const headerValue = z.string().regex(/^[ -~]*$/, 'A header holds only printable ASCII.')

const urlTarget = z.strictObject({
  url: z.url({ protocol: /^https?$/, error: 'Expected an http or https URL.' }),
  /** By default `text` for a host whose name starts with `ntfy.`, and otherwise `json`. */
  format: z.enum(['json', 'text']).optional(),
  headers: z.record(z.string().regex(/^[\w-]+$/), headerValue).optional(),
})

const commandTarget = z.strictObject({
  command: z.string().min(1),
  args: z.array(z.string()).optional(),
  env: z.record(z.string(), z.string()).optional(),
  trusted: z.boolean().default(false),
})

export type UrlTarget = z.infer<typeof urlTarget>
export type CommandTarget = z.infer<typeof commandTarget>
export type Target = UrlTarget | CommandTarget

/** A URL, a command with plain arguments, or either as an object. `null` and empty text mean nowhere. */
export const targetSchema: z.ZodType<Target | null> = z.unknown().transform(
  parsedBy((given) => {
    const value = typeof given === 'string' ? fromText(given.trim()) : given
    if (value === null) return null
    const parsed = (typeof value === 'object' && 'url' in value ? urlTarget : commandTarget).safeParse(value)
    if (!parsed.success) throw new AgentError('invalid_argument', z.prettifyError(parsed.error).replace(/\s+/g, ' '))
    if ('url' in parsed.data && new URL(parsed.data.url).username !== '') {
      throw new AgentError('invalid_argument', 'Give a password as {"url":"…","headers":{"Authorization":"…"}}.')
    }
    return parsed.data
  }),
)

function fromText(text: string): unknown {
  if (text === '' || text === 'null') return null
  if (text.startsWith('{')) return parseArguments(text)
  if (/^[a-z]+:\/\//i.test(text)) return { url: text }
  if (/["'\\|&;<>$`]/.test(text)) {
    throw new AgentError(
      'invalid_argument',
      'No shell reads the command, so quotes and pipes would not work. Name a script, or give {"command":"…","args":["…"]}.',
    )
  }
  const [command, ...args] = text.split(/\s+/)
  return { command, args }
}
