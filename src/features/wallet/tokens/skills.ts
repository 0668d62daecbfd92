import * as z from 'zod'
import { type Address, looksLikeAddress, parseAddress } from '../../../base/values/address.ts'
import { parseAmount, unitIn } from '../../../base/values/amount.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { parsedBy } from '../../../base/values/schemas.ts'
import type { Core, Finding } from '../../../core/gate/core.ts'
import { noParams } from '../../../core/gate/meta.ts'
import { limitsViewSchema } from '../../../core/payments/limits.ts'
import {
  allowedByFor,
  aroundSpend,
  executedSpendSchema,
  heldSpendSchema,
  idempotencyKeySchema,
  spendKey,
} from '../../../core/payments/skill-spends.ts'
import type { Spending } from '../../../core/payments/spending.ts'
import type { Action } from '../../../networks/rail.ts'
import type { TokenProgram, TokenRail } from '../../../networks/tokens.ts'
import type { TokenPayees } from './payees.ts'

type Parts = { spending: Spending; program: TokenProgram; payees: TokenPayees; listed(): TokenRail[] }
type Recipient = { name: string; agent: Address } | { name: string; holding: string }

const outcomeSchema = z.discriminatedUnion('status', [executedSpendSchema, heldSpendSchema])
const tokenFields = { asset: z.string(), decimals: z.number() }
const resultSchema = () =>
  z.discriminatedUnion('status', [executedSpendSchema.extend(tokenFields), heldSpendSchema.extend(tokenFields)])

const balanceSchema = () =>
  z.object({
    asset: z.string(),
    decimals: z.number(),
    definition: z.string(),
    /** Both are `null` if the token has never been read. */
    holding: z.string().nullable(),
    balance: z.string().nullable(),
    available: z.string(),
    pending: z.string(),
    set_aside: z.string(),
    ...limitsViewSchema().shape,
    warning: z.string().optional(),
  })

/** `token.balance`, `token.send`, and the tokens' part of `meta.status` and `agent doctor`. */
export function addTokenSkills(core: Core, parts: Parts): void {
  const { spending, program, listed } = parts
  const problemOf = ({ asset }: TokenRail): Promise<string | undefined> =>
    spending.catchUp(asset).then(() => undefined, messageOf)

  async function balanceOf(rail: TokenRail): Promise<z.infer<ReturnType<typeof balanceSchema>>> {
    const warning = await problemOf(rail)
    const { symbol: asset, decimals, definition } = rail.token
    const [{ total, setAside }, inFlight] = [rail.funds(), spending.journal.inFlight(asset)]
    return {
      asset,
      decimals,
      definition: program.showAccount(definition),
      holding: rail.isReady() ? program.showAccount(rail.holding) : null,
      balance: rail.isReady() ? String(total) : null,
      available: String(spending.availableIn(asset)),
      pending: String(inFlight.all),
      set_aside: String(setAside),
      ...spending.limits.describe(inFlight.counted, asset),
      warning,
    }
  }

  core.skills.add({
    name: 'token.balance',
    description: 'Shows each listed LEZ token: how much the agent has, its limits, and the holding where it is paid.',
    effect: 'read',
    trustedResult: true,
    input: noParams,
    output: () => z.object({ balances: z.array(balanceSchema()) }),
    run: async () => ({ balances: await Promise.all(listed().map(balanceOf)) }),
  })

  addSendSkill(core, parts)
  core.status.push(() => ({
    tokens: listed().map((rail) => ({
      asset: rail.asset,
      decimals: rail.token.decimals,
      balance: rail.isReady() ? String(rail.funds().total) : null,
    })),
  }))

  async function findingOf(rail: TokenRail): Promise<Finding> {
    const detail = await problemOf(rail)
    if (detail) return { check: 'tokens', state: 'failed', detail, mend: 'Check lez_tokens and the sequencer.' }
    return { check: 'tokens', state: 'ok', detail: rail.describe() }
  }
  core.checks.push(() => Promise.all(listed().map(findingOf)))
}

function addSendSkill(core: Core, { spending, program, payees, listed }: Parts): void {
  function railFor(symbol: string | undefined): TokenRail {
    const rail = listed().find(({ asset }) => asset === symbol?.trim().toUpperCase())
    if (rail) return rail
    const problem = symbol ? `${symbol.slice(0, 32)} is not in lez_tokens` : 'The amount names no token'
    const symbols = listed().map(({ asset }) => asset)
    throw new AgentError('invalid_argument', `${problem}. The listed tokens are: ${symbols.join(', ') || 'none'}.`)
  }

  async function paymentTo(recipient: Recipient, rail: TokenRail, key: string, signal: AbortSignal): Promise<Action> {
    await spending.prepare(rail.asset)
    const tag = rail.direct.tag(key)
    if ('holding' in recipient) {
      await rail.assertIsHolding(recipient.holding)
      return rail.direct.payment({ holding: recipient.holding }, tag)
    }
    const isSelf = recipient.agent === core.identity.address
    const holding = isSelf ? rail.holding : await payees.holdingOf(recipient.agent, rail, signal)
    return rail.direct.payment({ holding }, tag)
  }

  core.skills.add({
    name: 'token.send',
    description: 'Sends a listed LEZ token, in public. An amount over its limits waits for the owner.',
    effect: 'spend',
    resumable: true,
    trustedResult: true,
    input: z.strictObject({
      recipient: z
        .string()
        .trim()
        .transform(parsedBy((given: string) => parseRecipient(program, given)))
        .describe('A contact, an address, or a holding of the token as Public/<id>.'),
      amount: z.union([z.string(), z.number()], 'Expected an amount.').describe('With its symbol, such as "2 ACORN".'),
      asset: z.string().optional().describe('The token, if the amount is a bare number of base units.'),
      idempotency_key: idempotencyKeySchema,
    }),
    output: resultSchema,
    aliases: { to: 'recipient', token: 'asset' },
    async run({ recipient, amount: given, asset, idempotency_key }, context) {
      const key = spendKey('token', context, idempotency_key)
      return aroundSpend(spending.journal, key, async () => {
        const rail = railFor(asset ?? unitIn(given))
        const amount = parseAmount(given, rail.token)
        const action =
          spending.journal.find(key)?.order.action ?? (await paymentTo(recipient, rail, key, context.signal))
        const entry = spending.submit({
          key,
          action,
          amount,
          asset: rail.asset,
          maxFee: 0n,
          recipient: recipient.name,
          purpose: 'a direct payment',
          caller: context.caller,
          allowedBy: allowedByFor(context, 0n),
          skill: 'token.send',
        })
        return {
          ...(await spending.outcome(entry, context, outcomeSchema)),
          asset: rail.asset,
          decimals: rail.token.decimals,
        }
      })
    },
  })
}

function parseRecipient(program: TokenProgram, given: string): Recipient {
  if (!looksLikeAddress(given)) {
    const holding = program.parseAccount(given)
    return { name: program.showAccount(holding), holding }
  }
  const agent = parseAddress(given)
  return { name: agent, agent }
}
