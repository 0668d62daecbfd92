import * as z from 'zod'
import type { Batches } from '../../base/store/blocks.ts'
import { AgentError } from '../../base/values/errors.ts'

/** What a backup of any format may say about a file. No path leads out of the home, and no mode lets in another user. */
export const archivedFileSchema = z.object({
  /** Relative, with `/` between its parts. */
  path: z
    .string()
    .refine((path) => path.split('/').every((part) => !['', '.', '..'].includes(part) && !part.includes('\0'))),
  mode: z.int().transform((mode) => mode & 0o700),
})

export type ArchivedFile = z.output<typeof archivedFileSchema>

/** Takes one file of a backup. It must read all of the content before it resolves. */
export type SaveFile = (file: ArchivedFile, content: Batches) => Promise<unknown>

export function unreadable(): AgentError {
  return new AgentError('unsupported', 'The file is no backup of an agent, or one by a newer release of logos-agent.')
}
