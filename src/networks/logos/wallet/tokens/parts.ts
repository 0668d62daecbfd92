import * as z from 'zod'
import type { Clock } from '../../../../base/async/clock.ts'
import type { Identity } from '../../../../base/identity/identity.ts'
import type { Store } from '../../../../base/store/store.ts'
import type { RailEvent, Reference } from '../../../rail.ts'
import type { Token } from '../../../tokens.ts'
import { fromHex, type Id, sha256 } from '../ids.ts'
import { accountOf, markerSchema } from '../public/transaction.ts'
import type { Sequencer } from '../sequencer.ts'
import type { TokenBooks } from './books.ts'

export interface TokenRailOptions {
  store: Store
  clock: Clock
  identity: Identity
  sequencer: Sequencer
  inclusionWaitMs: number
  /** Names the latest restore of the home, if there was one. */
  restoration(): string | undefined
}

export interface Parts extends TokenRailOptions {
  token: Token
  books: TokenBooks
  /** The keys on the chain of this name. */
  keysOn(chain: string): Keys
  emit(event: RailEvent): void
}

export interface Keys {
  holding: Id
  /** The key for `label`, from the recovery phrase. That of the holding is `holding`. */
  secretOf(label: string): Buffer
}

export function tokenKeys(identity: Identity, { definition }: Token): Parts['keysOn'] {
  let last: (Keys & { chain: string }) | undefined
  return (chain) => {
    const secretOf = (label: string): Buffer => identity.derive(`token/${chain}/${definition}/${sha256(label)}`)
    if (last?.chain !== chain) last = { chain, secretOf, holding: accountOf(secretOf('holding')) }
    return last
  }
}

export const hexIdSchema = z.string().regex(/^[0-9a-f]{64}$/, 'Expected 64 lower-case hex digits.')

/** An invoice, and also the action that pays it. */
export const tokenInvoiceSchema = z.object({ definition: hexIdSchema, holding: hexIdSchema, marker: markerSchema })

/** A payment's reference is the id of its marker. */
export function referenceFor(marker: string): Reference {
  return accountOf(fromHex(marker))
}
