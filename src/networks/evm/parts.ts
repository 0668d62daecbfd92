import type { Address, Hex, LocalAccount } from 'viem'
import type { Clock } from '../../base/async/clock.ts'
import type { Identity } from '../../base/identity/identity.ts'
import type { Store } from '../../base/store/store.ts'
import type { RailEvent } from '../rail.ts'
import type { Books } from './books.ts'
import type { Chain } from './chain.ts'
import type { Rpc } from './rpc.ts'
import type { Token } from './values.ts'

export interface EvmOptions {
  store: Store
  clock: Clock
  identity: Identity
  rpc: Rpc
  /** The node's host, for people. */
  host: string
  tokens(): readonly Token[]
  /** How many blocks, its own included, must hold a transaction before it is believed. */
  confirmations(): number
  /** The most that one transaction may cost in fees, in wei. */
  feeCap(): bigint
  /** The id of the latest time that this home turned out to be behind, if it ever has. */
  restoration(): string | undefined
  /** The shortest time between two looks at the chain. */
  pollMs: number
  /** How long a transaction may stay unseen before it is sent again. */
  inclusionWaitMs: number
}

/** What the pieces of the rail share. */
export interface Parts extends EvmOptions {
  chain: Chain
  books: Books
  account: LocalAccount
  /** The account's address, in lower case. */
  self: Address
  secretOf(reference: Hex, asset: string): Hex
  emit(event: RailEvent): void
}
