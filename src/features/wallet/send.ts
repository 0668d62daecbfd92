import * as z from 'zod'
import { type Address, looksLikeAddress, parseAddress } from '../../base/values/address.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { amountSchema, jsonSchema, parsedBy } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import {
  allowedByFor,
  executedSpendSchema,
  heldSpendSchema,
  idempotencyKeySchema,
  paidEarlierSchema,
  spendKey,
} from '../../core/payments/skill-spends.ts'
import type { Spending } from '../../core/payments/spending.ts'
import { type Action, ownWalletError, type Payee } from '../../networks/rail.ts'
import { memoIn, memoSchema } from './memos.ts'
import type { Payees } from './payees.ts'

/** An agent, which is asked for its keys, or a payee whose keys were given. */
type Recipient = { name: string; agent: Address } | Payee

const resultSchema = z.discriminatedUnion('status', [executedSpendSchema, paidEarlierSchema, heldSpendSchema])

export function addSendSkill(core: Core, spending: Spending, payees: Payees): void {
  const { rail } = spending

  function parseRecipient(given: Json): Recipient {
    if (typeof given !== 'string' || !looksLikeAddress(given.trim())) return rail.direct.parsePayee(given)
    const agent = parseAddress(given.trim())
    return { name: agent, agent }
  }

  async function paymentTo(recipient: Recipient, key: string, signal: AbortSignal): Promise<Action> {
    const tag = rail.direct.tag(`${key}/${recipient.name}`)
    if ('keys' in recipient) return rail.direct.payment(recipient.keys, tag)
    if (recipient.agent === core.identity.address) throw ownWalletError()
    return rail.direct.payment(await payees.keysOf(recipient.agent, tag, signal), tag)
  }

  core.skills.add({
    name: 'wallet.send',
    description: "Pays from the agent's shielded wallet. A sum over the limits waits for the owner.",
    effect: 'spend',
    resumable: true,
    trustedResult: true,
    input: z.strictObject({
      recipient: jsonSchema
        .refine((given) => given !== undefined, 'Required.')
        .transform(parsedBy(parseRecipient))
        .describe('A contact, an address, Public/<id> or NPK:VPK.'),
      amount: amountSchema.refine((amount) => amount > 0n, 'It must be at least 1.').describe('Such as 1.5 LEZ.'),
      idempotency_key: idempotencyKeySchema,
      memo: memoSchema.optional().describe('A note for the payee.'),
    }),
    output: () => resultSchema,
    aliases: { to: 'recipient' },
    async run({ recipient, amount, idempotency_key, memo }, context) {
      const key = spendKey('send', context, idempotency_key)
      const earlier = spending.journal.find(key)
      if (earlier && memoIn(earlier.order) !== (memo || undefined)) {
        throw new AgentError('conflict', 'That key belongs to a payment with another memo. Use a new one.')
      }
      if (!earlier) await spending.prepare()
      const action = earlier?.order.action ?? (await paymentTo(recipient, key, context.signal))
      const { maxFee } = rail.estimate(action)
      const entry = spending.submit({
        key,
        action,
        amount,
        maxFee,
        recipient: recipient.name,
        purpose: 'a direct payment',
        caller: context.caller,
        allowedBy: allowedByFor(context, maxFee),
        skill: 'wallet.send',
        terms: memo ? { memo } : undefined,
      })
      return spending.outcome(entry, context, resultSchema)
    },
  })
}
