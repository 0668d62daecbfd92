// Parameters and results that several of the vault's skills have.
import * as z from 'zod'
import { periodFields } from '../../base/values/dates.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { NewFileRecord } from './catalogue.ts'
import type { Remarks } from './folders/remarks.ts'
import { keepRuleSchema } from './keep-rule.ts'

export const ADDRESS_ALIASES = { cid: 'address' }

export const labelSchema = z.string().max(1024)
export const nameField = labelSchema
  .regex(/\S/, 'Expected an address or a label.')
  .describe('An address, or a label for its newest version.')
export const onlyField = z.string().max(4096).optional().describe('One path in the folder.')
export const keepField = keepRuleSchema
  .optional()
  .describe('Delete all versions but these: a number, or such as `last=3,daily=7`.')

const patternsSchema = z.array(z.string().max(1024)).max(1000)
export const excludeField = z
  .union([
    z
      .string()
      .max(1024)
      .transform((one) => [one]),
    patternsSchema,
  ])
  .optional()
  .describe('What to leave out of a folder, as lines of `.gitignore`.')

export const atField = periodFields.until.describe('With a label: its version as of this date, such as 2030-01-31.')

/** `cid` repeats the address, under the name that other agents use. Only a folder has `files`. */
export const storedSchema = z.object({
  address: z.string(),
  cid: z.string(),
  label: z.string(),
  size: z.int(),
  files: z.int().optional(),
})

/** `problems` counts the files that are missing or in doubt. `remarks` lists the first 100 of those, and of the others. */
export const remarksSchema = z.object({
  problems: z.int().optional(),
  remarks: z.array(z.object({ path: z.string(), reason: z.string(), problem: z.boolean() })).optional(),
})

export const uploadedSchema = storedSchema.extend({
  unchanged: z.boolean().optional(),
  added_bytes: z.int().optional(),
  ...remarksSchema.shape,
  removed: z.array(z.string()).optional(),
})

/** Two things of one name, from different places, would otherwise delete each other. */
export function ruleNeedsLabel(): AgentError {
  return new AgentError('invalid_argument', 'A rule deletes versions of a label, so give the label too.')
}

export function stored({ address, label, size, folder }: NewFileRecord): z.infer<typeof storedSchema> {
  return { address, cid: address, label, size: folder?.bytes ?? size, files: folder?.files }
}

export function remarked({ problems, listed }: Remarks): z.infer<typeof remarksSchema> {
  return { problems, remarks: listed }
}
