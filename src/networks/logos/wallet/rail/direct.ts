import * as z from 'zod'
import type { Emitter } from '../../../../base/async/emitter.ts'
import type { Store } from '../../../../base/store/store.ts'
import type { Address } from '../../../../base/values/address.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import { type DirectPayments, type Fields, ownWalletError, type RailEvent } from '../../../rail.ts'
import {
  creationNullifier,
  type Id,
  type Invoice,
  noteId,
  publicName,
  type ShieldedKeys,
  VIEWING_KEY_BYTES,
  ZERO_ID,
} from '../ids.ts'
import type { Profile } from '../port.ts'
import type { Sequencer } from '../sequencer.ts'
import { actionSchema, type LezAction } from './action.ts'
import type { Books } from './books.ts'
import type { OwnKeys } from './own-keys.ts'
import { parsePayee } from './recipient.ts'

export const MAX_REMEMBERED = 10_000

/** After so many payments a payee is asked for its keys again, so that its wallet does not fill up under one pair. */
const PAYMENTS_A_QUESTION = 8

/** `sole_at_block` is our head when the payee last said that it has only ever handed out these keys. */
const MIGRATIONS = [
  'CREATE TABLE payees (address TEXT PRIMARY KEY, npk TEXT NOT NULL, vpk TEXT NOT NULL) STRICT',
  `ALTER TABLE payees ADD COLUMN payments INTEGER NOT NULL DEFAULT 0;
   ALTER TABLE payees ADD COLUMN sole_at_block INTEGER NOT NULL DEFAULT 0`,
]

/** Once the payment is made, `npk` tells the payee which of its keys it went to. */
export const tagSchema = z.union([
  z.object({ identifier: z.hex().max(64), npk: z.hex().length(64) }),
  z.object({ identifier: z.hex().max(64) }),
])
const pairSchema = z.object({ npk: z.hex().length(64), vpk: z.hex().length(VIEWING_KEY_BYTES * 2) })
/** A payee that has handed out more than one key pair says so. */
const keysSchema = z.union([pairSchema.extend({ pairs: z.literal('several') }), pairSchema])
const payeeRow = pairSchema.extend({ payments: z.int(), sole_at_block: z.int() })

type Parts = {
  store: Store
  ownKeys: OwnKeys
  sequencer: Sequencer
  books: Books
  events: Emitter<RailEvent>
  profile(): Profile
}

/** A payee is a pair of shielded keys or a public account. The tag is the identifier, which the payer chooses here. */
export function lezDirectPayments({ store, ownKeys, sequencer, books, events, profile }: Parts): DirectPayments {
  store.migrate('payees', MIGRATIONS)
  // On a new chain each payee starts again from its first keys.
  events.on(({ type }) => type === 'reset' && store.run('DELETE FROM payees'))

  function handOut({ npk, vpk }: ShieldedKeys): Fields {
    return ownKeys.current().npk === profile().npk ? { npk, vpk } : { npk, vpk, pairs: 'several' }
  }

  const isInBooks = (invoice: Invoice): boolean => books.get(noteId(invoice)) !== undefined

  /** The chain refuses a second payment only under the same keys, so a payer that asks again must get those. */
  async function keysFor(tag: Fields): Promise<Fields> {
    const invoices = ownKeys.directInvoices(tagSchema.parse(tag).identifier)
    const known = invoices.length === 1 ? invoices[0] : invoices.find(isInBooks)
    if (known) return handOut(known)
    const [current, unread] = [ownKeys.current(), (books.head.get()?.height ?? 0) + 1]
    const nullifiers = invoices.map((invoice) => creationNullifier(noteId(invoice)))
    const mentions = await sequencer.mentions(nullifiers, unread, await sequencer.height())
    return handOut(invoices.find((_, index) => mentions[index]) ?? current)
  }

  function knownKeys(agent: Address): ReturnType<DirectPayments['knownKeys']> {
    const payee = store.row(payeeRow, 'SELECT * FROM payees WHERE address = ?', agent)
    // This very payment may have been made before a restore, to keys that only the payee can name now.
    if (!payee || payee.sole_at_block < (books.gap.get()?.lastBlock ?? 0)) return undefined
    store.run('UPDATE payees SET payments = payments + 1 WHERE address = ?', agent)
    return { keys: { npk: payee.npk, vpk: payee.vpk }, isDue: (payee.payments + 1) % PAYMENTS_A_QUESTION === 0 }
  }

  async function publicPayment(account: Id): Promise<LezAction> {
    if (books.get(account) || profile().claimable.includes(account)) throw ownWalletError()
    if ((await sequencer.account(account)).owner !== ZERO_ID) return { kind: 'public', account }
    const problem = `${publicName(account)} is not registered, and this chain drops payments to such an account`
    throw new AgentError('invalid_argument', `${problem}. Check the id, or have its owner register it.`)
  }

  return {
    keysSchema,
    tagSchema,
    addressesSchema: z.object({ public_account: z.string(), signer: z.string(), npk: z.string(), vpk: z.string() }),
    addresses() {
      const { deposit, signer } = profile()
      const { npk, vpk } = ownKeys.current()
      return { public_account: publicName(deposit), signer: publicName(signer), npk, vpk }
    },
    ownKeys: () => handOut(ownKeys.current()),
    keysFor,
    parsePayee,
    knownKeys,
    rememberKeys(agent, keys) {
      const { npk, vpk } = keysSchema.parse(keys)
      const soleAtBlock = keys.pairs === undefined ? (books.head.get()?.height ?? 0) : 0
      store.insert('payees', { address: agent, npk, vpk, sole_at_block: soleAtBlock }, 'replace')
      store.run('DELETE FROM payees WHERE rowid <= (SELECT max(rowid) FROM payees) - ?', MAX_REMEMBERED)
    },
    tag: (label) => ({ identifier: ownKeys.identifier(label) }),
    tagOf(given) {
      const action = actionSchema.parse(given)
      return action.kind === 'shielded' ? { identifier: action.invoice.identifier, npk: action.invoice.npk } : undefined
    },
    referenceOf(tag) {
      const { identifier } = tagSchema.parse(tag)
      const keys =
        tag.npk === undefined
          ? (ownKeys.directInvoices(identifier).find(isInBooks) ?? ownKeys.current())
          : ownKeys.withNpk(tag.npk)
      return keys && noteId({ ...keys, identifier })
    },
    async payment(keys, tag): Promise<LezAction> {
      if (keys.account !== undefined) return publicPayment(keys.account)
      const { npk, vpk } = keysSchema.parse(keys)
      if (ownKeys.includes(npk)) throw ownWalletError()
      return { kind: 'shielded', invoice: { npk, vpk, identifier: tagSchema.parse(tag).identifier } }
    },
  }
}
