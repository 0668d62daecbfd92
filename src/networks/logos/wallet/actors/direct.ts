import * as z from 'zod'
import { textColumn } from '../../../../base/store/rows.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import type { Json } from '../../../../base/values/json.ts'
import { type DirectPayments, type Fields, ownWalletError, type Payee } from '../../../rail.ts'
import { type Id, isHex, publicName } from '../ids.ts'
import { MAX_REMEMBERED, tagSchema } from '../rail/direct.ts'
import { parsePayee as parseOlderPayee } from '../rail/recipient.ts'
import { type ActorAction, actionSchema, initialKeySchema } from './action.ts'
import { accountOfKey } from './keys.ts'
import { referenceOf } from './marks.ts'
import type { Parts } from './parts.ts'
import { notAllowedError, shieldedPayeeError } from './privacy.ts'

export const keysSchema = z.object({ key: initialKeySchema })
export const addressesSchema = z.object({ public_account: z.string(), signer: z.string(), initial_key: z.string() })

/** Also reads an account's initial key, which the first payment to it needs. */
function parsePayee(given: Json): Payee {
  const key = initialKeySchema.safeParse(
    typeof given === 'string' && given.trim().toLowerCase().replace(/^0x/, ''),
  ).data
  if (key) return { name: publicName(accountOfKey(key)), keys: { key } }
  const payee = parseOlderPayee(given)
  if (payee.keys.account === undefined) throw shieldedPayeeError()
  return payee
}

export function assertPayable({ purse, signer }: Parts, account: Id): void {
  if (account === purse.id || account === signer.id) throw ownWalletError()
}

/** A payee is a public account. The tag is the label of the payment's mark. */
export function actorDirectPayments(parts: Parts): DirectPayments {
  const { store, sequencer, purse, signer, derive, isOn } = parts
  const ownKeys = (): Fields => ({ key: purse.initialKey })

  /** The chain would charge for a payment to an account that it does not have, and then refuse it. */
  async function knownAccount(account: Id): Promise<Id> {
    if (await sequencer.knownAccount(account)) return account
    const advice = "Check the id. For an account's first payment, give its initial key in its place: 66 hex digits."
    throw new AgentError('invalid_argument', `${publicName(account)} is not on the chain. ${advice}`)
  }

  return {
    keysSchema,
    tagSchema,
    addressesSchema,
    addresses: () => ({
      public_account: publicName(purse.id),
      signer: publicName(signer.id),
      initial_key: purse.initialKey,
    }),
    ownKeys,
    keysFor: async () => ownKeys(),
    parsePayee,
    knownKeys(agent) {
      const key = store.value(textColumn, 'SELECT key FROM actor_payees WHERE address = ?', agent)
      return key === undefined ? undefined : { keys: { key }, isDue: false }
    },
    rememberKeys(agent, keys) {
      store.insert('actor_payees', { address: agent, key: keysSchema.parse(keys).key }, 'replace')
      store.run('DELETE FROM actor_payees WHERE rowid <= (SELECT max(rowid) FROM actor_payees) - ?', MAX_REMEMBERED)
    },
    tag: (label) => ({ identifier: derive(`payment/${label}`) }),
    tagOf(given) {
      const action = actionSchema.parse(given)
      return action.kind === 'transfer' ? { identifier: action.label } : undefined
    },
    referenceOf: ({ identifier }) => (isHex(identifier, 32) ? referenceOf(purse.id, identifier, false) : undefined),
    async payment(keys, tag): Promise<ActorAction> {
      if (!isOn()) throw notAllowedError()
      const key = keys.account === undefined ? keysSchema.parse(keys).key : undefined
      const account = key ? accountOfKey(key) : await knownAccount(keys.account ?? '')
      assertPayable(parts, account)
      return { kind: 'transfer', account, ...(key && { key }), label: tagSchema.parse(tag).identifier }
    },
  }
}
