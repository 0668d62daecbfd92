import { createHash } from 'node:crypto'
import { readFile, stat } from 'node:fs/promises'
import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { parsedBy } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { confinePath } from '../../core/gate/paths.ts'
import { allowedByFor, executedSpendSchema, heldSpendSchema, spendKey } from '../../core/payments/skill-spends.ts'
import type { ProgramPorts } from './call.ts'

/** A block holds 1 MiB, and a deployment may be one transaction. */
export const MAX_BINARY_BYTES = 1023 * 1024

/** `program_id` is `null` if the chain reports none, and no `image_id` was given. */
const resultSchema = z.discriminatedUnion('status', [
  executedSpendSchema.extend({ program_id: z.string().nullable() }),
  heldSpendSchema,
])

export function addDeploySkill(core: Core, { spending, programs }: ProgramPorts): void {
  core.skills.add({
    name: 'program.deploy',
    description: 'Publishes a RISC Zero program on the chain. Its fee counts against the limits.',
    effect: 'spend',
    resumable: true,
    input: z.strictObject({
      binary_path: z.string().min(1).describe("The program's .bin file, in the files folder."),
      image_id: z
        .string()
        .transform(parsedBy(programs.parseId))
        .optional()
        .describe('LEZ v0.2 only, which does not report the id: the image id that the build printed.'),
    }),
    output: () => resultSchema,
    aliases: { path: 'binary_path' },
    async run({ binary_path, image_id }, context) {
      const key = spendKey('deploy', context)
      const earlier = spending.journal.find(key)
      if (earlier) return spending.outcome(earlier, context, resultSchema)
      const binary = await readBinary(await confinePath(core, context, binary_path))
      const action = programs.deployment(binary)
      await spending.prepare()
      const maxFee = await programs.maxFee(action)
      const entry = spending.submit({
        key,
        action,
        amount: 0n,
        maxFee,
        recipient: 'the chain',
        purpose: `deploying a program of ${binary.length} bytes`,
        caller: context.caller,
        allowedBy: allowedByFor(context, maxFee),
        skill: 'program.deploy',
        terms: { sha256: createHash('sha256').update(binary).digest('hex') },
        result: { program_id: image_id },
      })
      return spending.outcome(entry, context, resultSchema)
    },
  })
}

async function readBinary(path: string): Promise<Buffer> {
  const file = await stat(path).catch(() => undefined)
  if (!file?.isFile()) throw new AgentError('not_found', `There is no file at ${path}.`)
  if (file.size > MAX_BINARY_BYTES) {
    throw new AgentError('limit_exceeded', `The program is over the limit of ${MAX_BINARY_BYTES / 1024} KiB.`)
  }
  return readFile(path)
}
