import type { Clock } from '../../../../base/async/clock.ts'
import type { Identity } from '../../../../base/identity/identity.ts'
import type { Store } from '../../../../base/store/store.ts'
import type { Fields, RailEvent } from '../../../rail.ts'
import type { Id } from '../ids.ts'
import type { Books } from './books.ts'
import type { OwnKeys } from './keys.ts'
import type { ActorSequencer } from './sequencer.ts'

export interface ActorRailOptions {
  store: Store
  clock: Clock
  identity: Identity
  sequencer: ActorSequencer
  sequencerUrl: string
  inclusionWaitMs: number
  /** Whether the owner has allowed payments that hide nothing. */
  isOn(): boolean
  /** Whether the spend with this key sends back money that came in public. */
  isRefund(key: string): boolean
  /** A refund that has failed is tried again under a new key. This gives the key of its first try, and any other key as it is. */
  firstKeyOf(key: string): string
  mint?: (to: Fields, amount: bigint) => void
}

/** Reading one of the `OwnKeys` throws until the chain has been named. */
export interface Parts extends ActorRailOptions, Readonly<OwnKeys> {
  books: Books
  /** 32 secret bytes that the recovery phrase and `label` always give. */
  derive(label: string): Id
  /** The secret of our invoice with this label. */
  secretOf(label: Id): Id
  /** The id of the latest restore. */
  restoration(): string | undefined
  emit(event: RailEvent): void
}
