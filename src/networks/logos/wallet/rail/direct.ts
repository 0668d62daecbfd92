import * as z from 'zod'
import type { Identity } from '../../../../base/identity/identity.ts'
import type { Store } from '../../../../base/store/store.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import { type DirectPayments, ownWalletError } from '../../../rail.ts'
import { type Id, noteId, publicName, type ShieldedKeys, VIEWING_KEY_BYTES, ZERO_ID } from '../ids.ts'
import type { Profile } from '../port.ts'
import type { Sequencer } from '../sequencer.ts'
import { actionSchema, type LezAction } from './action.ts'
import type { Books } from './books.ts'
import { identifierFor } from './identifiers.ts'
import { parsePayee } from './recipient.ts'

const MAX_REMEMBERED = 10_000

const MIGRATIONS = ['CREATE TABLE payees (address TEXT PRIMARY KEY, npk TEXT NOT NULL, vpk TEXT NOT NULL) STRICT']

const tagSchema = z.object({ identifier: z.hex().max(64) })
const keysSchema = z.object({ npk: z.hex().length(64), vpk: z.hex().length(VIEWING_KEY_BYTES * 2) })

type Parts = { store: Store; identity: Identity; sequencer: Sequencer; books: Books; profile(): Profile }

/** A payee is a pair of shielded keys or a public account. The tag is the identifier, which the payer chooses here. */
export function lezDirectPayments({ store, identity, sequencer, books, profile }: Parts): DirectPayments {
  store.migrate('payees', MIGRATIONS)

  function ownKeys(): ShieldedKeys {
    const { npk, vpk } = profile()
    return { npk, vpk }
  }

  async function publicPayment(account: Id): Promise<LezAction> {
    if (books.get(account)) throw ownWalletError()
    if ((await sequencer.account(account)).owner !== ZERO_ID) return { kind: 'public', account }
    const problem = `${publicName(account)} is not registered, and this chain drops payments to such an account`
    throw new AgentError('invalid_argument', `${problem}. Check the id, or have its owner register it.`)
  }

  return {
    keysSchema,
    tagSchema,
    addressesSchema: z.object({ public_account: z.string(), signer: z.string(), npk: z.string(), vpk: z.string() }),
    addresses() {
      const { deposit, signer, npk, vpk } = profile()
      return { public_account: publicName(deposit), signer: publicName(signer), npk, vpk }
    },
    ownKeys,
    parsePayee,
    knownKeys: (agent) => store.row(keysSchema, 'SELECT npk, vpk FROM payees WHERE address = ?', agent),
    rememberKeys(agent, keys) {
      const { npk, vpk } = keysSchema.parse(keys)
      store.insert('payees', { address: agent, npk, vpk }, 'replace')
      store.run('DELETE FROM payees WHERE rowid <= (SELECT max(rowid) FROM payees) - ?', MAX_REMEMBERED)
    },
    tag: (label) => ({ identifier: identifierFor(identity, profile(), label) }),
    tagOf(given) {
      const action = actionSchema.parse(given)
      return action.kind === 'shielded' ? { identifier: action.invoice.identifier } : undefined
    },
    referenceOf: (tag) => noteId({ ...ownKeys(), ...tagSchema.parse(tag) }),
    async payment(keys, tag): Promise<LezAction> {
      if (keys.account !== undefined) return publicPayment(keys.account)
      const { npk, vpk } = keysSchema.parse(keys)
      if (npk === profile().npk) throw ownWalletError()
      return { kind: 'shielded', invoice: { npk, vpk, identifier: tagSchema.parse(tag).identifier } }
    },
  }
}
