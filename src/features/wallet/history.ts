import * as z from 'zod'
import { looksLikeAddress, parseAddress } from '../../base/values/address.ts'
import { periodFields } from '../../base/values/dates.ts'
import { AgentError } from '../../base/values/errors.ts'
import { flagSchema, parsedBy, wholeNumber } from '../../base/values/schemas.ts'
import { isOutsider, isPerson, speaksForOwner } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { periodOf } from '../../core/gate/periods.ts'
import { type FoundLine, History } from '../../core/payments/history.ts'
import { historyLineSchema } from '../../core/payments/journal-rows.ts'
import { outlookSchema } from '../../core/payments/outlook.ts'
import type { Spending } from '../../core/payments/spending.ts'
import { unlessLez } from '../../core/payments/wallets.ts'
import { type Memos, memoIn } from './memos.ts'

const TASK_SKILL = /^(?:a refund for )?task \S+ \((.+)\)/

const lineSchema = () =>
  historyLineSchema.extend({
    queue: outlookSchema.optional(),
    /** Given with `asset`. */
    decimals: z.number().optional(),
    contact: z.string().optional(),
    /** The skill of the task that it paid for. */
    skill: z.string().optional(),
    memo: z.string().optional(),
    outside_text: z.literal(true).optional(),
  })

const totalsSchema = () =>
  z.object({
    asset: z.string(),
    decimals: z.number().optional(),
    received: z.string(),
    paid: z.string(),
    fees: z.string(),
  })

type Parts = { spending: Spending; memos: Memos; warningOnCatchUp(): Promise<string | undefined> }

export function addHistorySkill(core: Core, { spending, memos, warningOnCatchUp }: Parts): void {
  const history = new History(core.store)
  const decimalsOf = (asset: string | undefined): number | undefined =>
    asset === undefined ? undefined : spending.wallets.asset(asset)?.decimals

  function describe(
    { line, order, reference }: FoundLine,
    showsNames: boolean,
  ): z.infer<ReturnType<typeof lineSchema>> {
    const party = line.from ?? line.to
    const memo = order ? memoIn(order) : reference && party ? memos.of(reference, party) : undefined
    const isOwnMemo = order !== undefined && (isPerson(order.caller) || speaksForOwner(order.caller))
    return {
      ...line,
      queue: order && (line.state === 'queued' || line.state === 'sending') ? spending.outlook(order.key) : undefined,
      decimals: decimalsOf(line.asset),
      contact: party && showsNames ? core.names.book.labelOf(party) : undefined,
      skill: TASK_SKILL.exec(line.purpose)?.[1],
      memo,
      outside_text: memo !== undefined && !isOwnMemo ? true : undefined,
    }
  }

  core.skills.add({
    name: 'wallet.history',
    description: 'Lists payments in and out, newest first: all, or those of a period, a contact or a skill.',
    effect: 'read',
    input: z.strictObject({
      limit: wholeNumber(1, 1000).default(50).describe('How many to list.'),
      before: wholeNumber(1, Number.MAX_SAFE_INTEGER).optional().describe('The `next` of the previous page.'),
      ...periodFields,
      contact: z.string().transform(parsedBy(parseParty)).optional().describe('Only with this contact or address.'),
      skill: z.string().trim().toLowerCase().optional().describe('Only for tasks of this skill, or made by it.'),
      totals: flagSchema.default(false).describe('Also add up all that match, for each asset.'),
    }),
    output: () =>
      z.object({
        transactions: z.array(lineSchema()),
        totals: z.array(totalsSchema()).optional(),
        next: z.number().nullable(),
        warning: z.string().optional(),
      }),
    async run({ limit, before, since, until, contact, skill, totals }, { caller }) {
      const period = since || until ? await periodOf(core, { since, until }) : undefined
      const warning = await warningOnCatchUp()
      const filter = { period, party: contact, skill }
      const found = history.page(filter, limit + 1, before)
      const sums = (totals ? history.totals(filter) : undefined)?.map(({ asset, received, paid, fees }) => ({
        asset,
        decimals: decimalsOf(unlessLez(asset)),
        received: String(received),
        paid: String(paid),
        fees: String(fees),
      }))
      return {
        transactions: found.slice(0, limit).map((line) => describe(line, !isOutsider(caller))),
        totals: sums,
        next: found.length > limit ? (found[limit - 1]?.line.id ?? null) : null,
        warning,
      }
    },
  })
}

/** A mistyped name must not look like a contact with no payments. */
function parseParty(given: string): string {
  if (looksLikeAddress(given)) return parseAddress(given)
  if (/^((Public|Shielded)\/\w+|0x[0-9a-fA-F]{40})$/.test(given.trim())) return given.trim()
  throw new AgentError('invalid_argument', `"${given.slice(0, 80)}" is neither a contact nor an address.`)
}
