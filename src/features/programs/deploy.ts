import { readFile, stat } from 'node:fs/promises'
import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { parsedBy } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { confinePath } from '../../core/gate/paths.ts'
import { basisOf, spendKey } from '../../core/payments/skill-spends.ts'
import type { Spending } from '../../core/payments/spending.ts'
import { parseId, sha256, toHex } from '../../networks/logos/wallet/ids.ts'
import { segmentCount } from '../../networks/logos/wallet/port.ts'
import { ENVELOPE_BYTES } from './call.ts'

/** A block holds 1 MiB, and a deployment on 0.4 is one transaction. */
export const MAX_BINARY_BYTES = 1023 * 1024

const ELF_MAGIC = '7f454c46'

export function addDeploySkill(core: Core, spending: Spending): void {
  core.skills.add({
    name: 'program.deploy',
    description: 'Publishes a RISC Zero program on the chain. Its fee counts against the limits.',
    effect: 'spend',
    resumable: true,
    input: z.strictObject({
      binary_path: z.string().min(1).describe("The program's .bin file, in the files folder."),
      image_id: z
        .string()
        .transform(parsedBy(parseId))
        .optional()
        .describe('LEZ v0.2 only, which does not report the id: the image id that the build printed.'),
    }),
    aliases: { path: 'binary_path' },
    async run({ binary_path, image_id }, context) {
      const key = spendKey('deploy', context)
      const earlier = spending.journal.find(key)
      if (earlier) return spending.outcome(earlier, context)
      const binary = await readBinary(await confinePath(core, context, binary_path))
      const { dialect } = await spending.prepare()
      const transactions = 1 + segmentCount(binary)
      const size = binary.length + transactions * ENVELOPE_BYTES
      const maxFee = dialect === '0.5' ? await spending.sequencer.feeReserve(transactions, size) : 0n
      const entry = spending.submit({
        ...{ key, skill: 'program.deploy', caller: context.caller, amount: 0n, maxFee },
        basis: basisOf(context, maxFee),
        action: { kind: 'deploy', binary: toHex(binary) },
        recipient: 'the chain',
        purpose: `deploying a program of ${binary.length} bytes`,
        terms: { sha256: sha256(binary) },
        result: { program_id: image_id },
      })
      return spending.outcome(entry, context)
    },
  })
}

async function readBinary(path: string): Promise<Buffer> {
  const file = await stat(path).catch(() => undefined)
  if (!file?.isFile()) throw new AgentError('not_found', `There is no file at ${path}.`)
  if (file.size > MAX_BINARY_BYTES) {
    throw new AgentError('limit_exceeded', `The program is over the limit of ${MAX_BINARY_BYTES / 1024} KiB.`)
  }
  const binary = await readFile(path)
  if (binary.length > 0 && binary.toString('hex', 0, 4) !== ELF_MAGIC) return binary
  const what = binary.length > 0 ? 'a bare ELF' : 'empty'
  throw new AgentError('invalid_argument', `The file is ${what}. Give the .bin that \`cargo risczero build\` writes.`)
}
