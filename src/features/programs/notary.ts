import { createHash } from 'node:crypto'
import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type JsonObject } from '../../base/values/json.ts'
import { jsonText } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { confinePath } from '../../core/gate/paths.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import { spendKey } from '../../core/payments/skill-spends.ts'
import type { Spending } from '../../core/payments/spending.ts'
import {
  creationNullifier,
  fromHex,
  noteId,
  padded,
  sha256,
  toHex,
  VIEWING_KEY_BYTES,
} from '../../networks/logos/wallet/ids.ts'
import { IDENTIFIER_BYTES } from '../../networks/logos/wallet/port.ts'
import type { BlockHeader, Sequencer } from '../../networks/logos/wallet/sequencer.ts'

const hexOf = (bytes: number): z.ZodType<string> =>
  z
    .string()
    .trim()
    .toLowerCase()
    .regex(new RegExp(`^[0-9a-f]{${bytes * 2}}$`), `Expected ${bytes * 2} hex digits.`)

const receiptSchema = z.object({
  version: z.literal(1),
  digest: hexOf(32),
  salt: hexOf(32),
  npk: hexOf(32),
  vpk: hexOf(VIEWING_KEY_BYTES),
  identifier_bytes: z.literal([16, 32]),
  block: z.int().min(1),
})

type Receipt = z.infer<typeof receiptSchema>

const contentFields = {
  path: z.string().min(1).optional().describe('A file in the files folder.'),
  data: z.string().optional().describe('Text, in place of a file.'),
  digest: hexOf(32).optional().describe("The content's SHA-256 in hex, in place of the content."),
}

type Content = { path?: string; data?: string; digest?: string }

/**
 * A stamp is a payment of 1 to our own keys, whose identifier commits to the content. The chain publishes a hash of
 * that, and the salt keeps it from telling anyone anything until they are shown the receipt.
 */
export function addNotarySkills(core: Core, spending: Spending): void {
  async function digestOf({ path, data, digest }: Content, context: SkillContext): Promise<string | undefined> {
    if ([path, data, digest].filter((given) => given !== undefined).length > 1) {
      throw new AgentError('invalid_argument', 'Give only one of path, data and digest.')
    }
    if (path === undefined) return data === undefined ? digest : sha256(data)
    const file = await confinePath(core, context, path)
    if (!(await stat(file).catch(() => undefined))?.isFile())
      throw new AgentError('not_found', `There is no file at ${file}.`)
    const hash = createHash('sha256')
    for await (const chunk of createReadStream(file, { signal: context.signal })) hash.update(chunk)
    return hash.digest('hex')
  }

  core.skills.add({
    name: 'notary.stamp',
    description: 'Proves that some content exists now, without revealing it. Returns a receipt that anyone can verify.',
    effect: 'spend',
    resumable: true,
    trustedResult: true,
    input: z.strictObject(contentFields),
    async run(content, context) {
      const digest = await digestOf(content, context)
      if (!digest) throw new AgentError('invalid_argument', 'Give the content to stamp, as path, data or digest.')
      const key = spendKey('stamp', context)
      const { npk, vpk, dialect } = spending.journal.find(key) ? spending.profile() : await spending.prepare()
      const salt = toHex(core.identity.derive(`notary/${sha256(key)}`))
      const claim = { version: 1, digest, salt, npk, vpk, identifier_bytes: IDENTIFIER_BYTES[dialect] }
      const entry = spending.submit({
        ...{ key, skill: 'notary.stamp', caller: context.caller, basis: 'exempt', amount: 1n },
        action: { kind: 'stamp', invoice: invoiceFor(claim) },
        recipient: 'the notary',
        purpose: `a stamp of ${digest.slice(0, 16)}`,
      })
      const seen = (await spending.outcome(entry, context)) as { block: number; tx_hash?: string }
      const block = await blockOf(spending.sequencer, claim, 1, seen.block)
      if (!block)
        throw new AgentError('unavailable', 'The stamp is in no block that the sequencer has. Stamp it again.')
      const time = isoTime(block.timeMs)
      return { digest, block: block.height, time, tx_hash: seen.tx_hash, receipt: { ...claim, block: block.height } }
    },
  })

  core.skills.add({
    name: 'notary.verify',
    description: 'Checks a receipt against the chain, and against the content if it is given. It needs no wallet.',
    effect: 'read',
    trustedResult: true,
    input: z.strictObject({
      receipt: jsonText(z.preprocess(unwrap, receiptSchema)).describe('The receipt from notary.stamp.'),
      ...contentFields,
    }),
    run: async ({ receipt, ...content }, context) =>
      verify(spending.sequencer, receipt, await digestOf(content, context)),
  })
}

async function verify(sequencer: Sequencer, receipt: Receipt, digest: string | undefined): Promise<JsonObject> {
  if (digest !== undefined && digest !== receipt.digest) {
    return { valid: false, reason: 'The content is not what the receipt is for.' }
  }
  const exists = receipt.block <= (await sequencer.height())
  const block = exists && (await blockOf(sequencer, receipt, receipt.block, receipt.block))
  if (!block) return { valid: false, reason: `Block ${receipt.block} of this chain does not hold the stamp.` }
  const time = isoTime(block.timeMs)
  return { valid: true, digest: receipt.digest, content_checked: digest !== undefined, block: block.height, time }
}

type Claim = Pick<Receipt, 'digest' | 'salt' | 'npk' | 'vpk'> & { identifier_bytes: number }

function invoiceFor({ digest, salt, npk, vpk, identifier_bytes }: Claim): {
  npk: string
  vpk: string
  identifier: string
} {
  const commitment = sha256(padded('logos-agent/1/notary'), fromHex(salt + digest))
  return { npk, vpk, identifier: commitment.slice(0, identifier_bytes * 2) }
}

function blockOf(sequencer: Sequencer, claim: Claim, first: number, last: number): Promise<BlockHeader | undefined> {
  return sequencer.find(creationNullifier(noteId(invoiceFor(claim))), first, last)
}

/** People save the whole reply of `notary.stamp`, or its result, as often as the receipt alone. */
function unwrap(given: unknown): unknown {
  const result = isObject(given) ? (given.result ?? given) : given
  return isObject(result) ? (result.receipt ?? result) : result
}
