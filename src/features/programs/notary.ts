import { createHash } from 'node:crypto'
import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject } from '../../base/values/json.ts'
import { jsonText } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { confinePath } from '../../core/gate/paths.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import {
  allowedByFor,
  aroundSpend,
  executedSpendSchema,
  heldSpendSchema,
  spendKey,
} from '../../core/payments/skill-spends.ts'
import { hexOfLength, type Notary, type StampReceipt } from '../../networks/programs.ts'
import type { ProgramPorts } from './call.ts'

const contentFields = {
  path: z.string().min(1).optional().describe('A file in the files folder.'),
  data: z.string().optional().describe('Text, in place of a file.'),
  digest: hexOfLength(32).optional().describe("The content's SHA-256 in hex, in place of the content."),
}

type Content = { path?: string; data?: string; digest?: string }

/** `block` is the last one that can hold the stamp. */
const outcomeSchema = z.discriminatedUnion('status', [
  executedSpendSchema.extend({ block: z.number() }),
  heldSpendSchema,
])

const verificationSchema = z.discriminatedUnion('valid', [
  z.object({
    valid: z.literal(true),
    digest: z.string(),
    content_checked: z.boolean(),
    block: z.number(),
    time: z.string(),
  }),
  z.object({ valid: z.literal(false), reason: z.string() }),
  /** It can be checked only against another chain. */
  z.object({ valid: z.null(), reason: z.string() }),
])

const sha256 = (text: string): string => createHash('sha256').update(text).digest('hex')

/** A stamp goes through the journal like any spend, but keeps its money. Unless it has a fee, it is exempt from the limits. */
export function addNotarySkills(core: Core, { spending, programs: { notary } }: ProgramPorts): void {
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
    output: () =>
      z.union([
        z.object({
          digest: z.string(),
          block: z.number(),
          time: z.string(),
          tx_hash: z.string().optional(),
          receipt: notary.receiptSchema,
        }),
        heldSpendSchema,
      ]),
    async run(content, context) {
      const key = spendKey('stamp', context)
      const result = await aroundSpend(spending.journal, key, async () => {
        const digest = await digestOf(content, context)
        if (!digest) throw new AgentError('invalid_argument', 'Give the content to stamp, as path, data or digest.')
        if (!spending.journal.find(key)) await spending.prepare()
        const salt = Buffer.from(core.identity.derive(`notary/${sha256(key)}`)).toString('hex')
        const { action, amount, claim } = notary.stamp(digest, salt, spending.journal.find(key)?.order.action)
        const { maxFee } = spending.rail.estimate(action)
        const entry = spending.submit({
          key,
          action,
          amount,
          maxFee,
          recipient: 'the notary',
          purpose: `a stamp of ${digest.slice(0, 16)}`,
          caller: context.caller,
          allowedBy: maxFee === 0n ? 'exempt' : allowedByFor(context, maxFee),
          skill: 'notary.stamp',
          // If it waits for the owner, its outcome is all that the caller gets, and must serve as the receipt.
          result: maxFee === 0n ? undefined : { ...claim, chain: await notary.chain() },
        })
        const seen = await spending.outcome(entry, context, outcomeSchema)
        if (seen.status !== 'executed') return seen
        const block = await notary.find(claim, 1, seen.block)
        if (!block) return undefined
        const time = isoTime(block.timeMs)
        const receipt = { ...claim, block: block.height, chain: await notary.chain() }
        return { digest, block: block.height, time, tx_hash: seen.tx_hash, receipt }
      })
      if (result) return result
      throw new AgentError('unavailable', 'The stamp is in no block that the sequencer has. Stamp it again.')
    },
  })

  core.skills.add({
    name: 'notary.verify',
    description: 'Checks a receipt against the chain, and against the content if it is given. It needs no wallet.',
    effect: 'read',
    trustedResult: true,
    input: z.strictObject({
      receipt: jsonText(z.preprocess(unwrap, notary.receiptSchema)).describe('The receipt from notary.stamp.'),
      ...contentFields,
    }),
    output: () => verificationSchema,
    run: async ({ receipt, ...content }, context) => verify(notary, receipt, await digestOf(content, context)),
  })
}

async function verify(
  notary: Notary,
  receipt: StampReceipt,
  digest: string | undefined,
): Promise<z.infer<typeof verificationSchema>> {
  if (digest !== undefined && digest !== receipt.digest) {
    return { valid: false, reason: 'The content is not what the receipt is for.' }
  }
  const block = await notary.find(receipt, receipt.block, receipt.block)
  if (!block) return whyNotFound(receipt, await notary.chain())
  const time = isoTime(block.timeMs)
  return { valid: true, digest: receipt.digest, content_checked: digest !== undefined, block: block.height, time }
}

function whyNotFound(receipt: StampReceipt, chain: string | undefined): z.infer<typeof verificationSchema> {
  const absent = `Block ${receipt.block} of this chain does not hold the stamp.`
  if (receipt.chain !== undefined && receipt.chain === chain) return { valid: false, reason: absent }
  const doubt = receipt.chain
    ? 'The receipt is of another chain, or of this one before a reset.'
    : `${absent} The receipt names no chain, so it may be of another.`
  return { valid: null, reason: `${doubt} Check it with an agent whose --sequencer serves its own chain.` }
}

/** People save the whole reply of `notary.stamp`, or its result, as often as the receipt alone. */
function unwrap(given: unknown): unknown {
  const result = isObject(given) ? (given.result ?? given) : given
  return isObject(result) ? (result.receipt ?? result) : result
}
