import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { amountSchema, jsonSchema, parsedBy } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { Action } from '../../core/payments/entry.ts'
import { basisOf, idempotencyKeySchema, spendKey } from '../../core/payments/skill-spends.ts'
import type { Spending } from '../../core/payments/spending.ts'
import { identifierFor } from '../../core/payments/step.ts'
import { publicName, ZERO_ID } from '../../networks/logos/wallet/ids.ts'
import type { Payees } from './payees.ts'
import { parseRecipient, type Recipient } from './recipient.ts'

export function addSendSkill(core: Core, spending: Spending, payees: Payees): void {
  async function actionFor(recipient: Recipient, key: string, context: SkillContext): Promise<Action> {
    const profile = spending.profile()
    const toSelf = new AgentError('invalid_argument', "That is the agent's own wallet. Give another recipient.")
    if (recipient.kind === 'public') {
      const { account } = recipient
      if (spending.books.get(account)) throw toSelf
      if ((await spending.sequencer.account(account)).owner === ZERO_ID) {
        const problem = `${publicName(account)} is not registered, and this chain drops payments to such an account`
        throw new AgentError('invalid_argument', `${problem}. Check the id, or have its owner register it.`)
      }
      return { kind: 'public', account }
    }
    if (recipient.kind === 'agent' && recipient.address === core.identity.address) throw toSelf
    const identifier = identifierFor(core.identity, profile, `${key}/${nameOf(recipient)}`)
    const keys =
      recipient.kind === 'agent' ? await payees.keysOf(recipient.address, identifier, context.signal) : recipient.keys
    if (keys.npk === profile.npk) throw toSelf
    return { kind: 'shielded', invoice: { ...keys, identifier } }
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
        .describe("An agent's address (logos1…), Public/<id>, or shielded keys as NPK:VPK."),
      amount: amountSchema.refine((amount) => amount > 0n, 'It must be at least 1.').describe('Whole base units.'),
      idempotency_key: idempotencyKeySchema,
    }),
    aliases: { to: 'recipient' },
    async run({ recipient, amount, idempotency_key }, context) {
      const key = spendKey('send', context, idempotency_key)
      const earlier = spending.journal.find(key)
      if (!earlier) await spending.prepare()
      const action = earlier?.action ?? (await actionFor(recipient, key, context))
      const entry = spending.submit({
        ...{ key, action, amount, caller: context.caller, basis: basisOf(context), skill: 'wallet.send' },
        recipient: nameOf(recipient),
        purpose: 'a direct payment',
      })
      return spending.outcome(entry, context)
    },
  })
}

function nameOf(recipient: Recipient): string {
  if (recipient.kind === 'agent') return recipient.address
  return recipient.kind === 'public' ? publicName(recipient.account) : `Shielded/${recipient.keys.npk}`
}
