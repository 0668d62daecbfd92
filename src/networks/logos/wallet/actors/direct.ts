import * as z from 'zod'
import { textColumn } from '../../../../base/store/rows.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import type { Json } from '../../../../base/values/json.ts'
import { type DirectPayments, type Fields, ownWalletError, type Payee } from '../../../rail.ts'
import { fromHex, type Id, isHex, publicName, sha256 } from '../ids.ts'
import { idSchema } from '../port.ts'
import { MAX_REMEMBERED, tagSchema } from '../rail/direct.ts'
import { parsePayee as parseOlderPayee } from '../rail/recipient.ts'
import { type ActorAction, actionSchema, initialKeySchema } from './action.ts'
import { accountOfKey } from './keys.ts'
import { referenceOf } from './marks.ts'
import type { Parts } from './parts.ts'
import { notAllowedError, shieldedPayeeError } from './privacy.ts'

export const keysSchema = z.object({ chain: idSchema, key: initialKeySchema })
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

/** An agent has other accounts on each chain, and would never see money that went to those of another. */
export function assertSameChain(parts: Parts, chain: string, subject: string): void {
  if (chain === parts.chain) return
  const advice = 'Both agents must use the same one, and after a reset each must run `agent call wallet.rescan`.'
  throw new AgentError('invalid_argument', `${subject} is for another chain. ${advice}`)
}

/** Anyone can read a label on the chain. Only the payer knows its identifier, so nobody else can claim the payment. */
const labelOf = (identifier: Id): Id => sha256('logos-agent/1/payment-label', fromHex(identifier))

/** A payee is a public account. */
export function actorDirectPayments(parts: Parts): DirectPayments {
  const { store, books, sequencer, derive, isOn } = parts
  const ownKeys = (): Fields => ({ chain: parts.chain, key: parts.purse.initialKey })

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
      public_account: publicName(parts.purse.id),
      signer: publicName(parts.signer.id),
      initial_key: parts.purse.initialKey,
    }),
    ownKeys,
    keysFor: async () => ownKeys(),
    parsePayee,
    knownKeys(agent) {
      const key = store.value(textColumn, 'SELECT key FROM actor_payees WHERE address = ?', agent)
      return key === undefined ? undefined : { keys: { key }, isDue: false }
    },
    rememberKeys(agent, keys) {
      const { chain, key } = keysSchema.parse(keys)
      assertSameChain(parts, chain, `The account of ${agent}`)
      store.insert('actor_payees', { address: agent, key }, 'replace')
      store.run('DELETE FROM actor_payees WHERE rowid <= (SELECT max(rowid) FROM actor_payees) - ?', MAX_REMEMBERED)
    },
    tag: (label) => ({ identifier: derive(`payment/${label}`) }),
    tagOf(given) {
      const action = actionSchema.parse(given)
      return action.kind === 'transfer' && action.identifier ? { identifier: action.identifier } : undefined
    },
    referenceOf: ({ identifier }) =>
      books.chain.get() && isHex(identifier, 32) ? referenceOf(parts.purse.id, labelOf(identifier), false) : undefined,
    async payment(keys, tag): Promise<ActorAction> {
      if (!isOn()) throw notAllowedError()
      const key = keys.account === undefined ? initialKeySchema.parse(keys.key) : undefined
      const account = key ? accountOfKey(key) : await knownAccount(keys.account ?? '')
      assertPayable(parts, account)
      const { identifier } = tagSchema.parse(tag)
      return { kind: 'transfer', account, ...(key && { key }), label: labelOf(identifier), identifier }
    },
  }
}
