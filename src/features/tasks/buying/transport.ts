import type { Message } from '../protocol/wire.ts'
import type { Purchase } from './purchase.ts'
import type { PurchaseEvent } from './purchase-transition.ts'

/** How a buyer reaches one kind of provider. Nothing leaves before the open commit is on the disk. */
export interface Transport {
  open(task: Purchase, message: Message): void
  followUp(task: Purchase, message: Message): void
  cancel(task: Purchase): void
  /** Asks for the whole task, which comes back as an event. */
  refresh(task: Purchase): void
  /** Picks up an open task after a restart. */
  resume(task: Purchase): void
}

/** Where a transport reports. It passes on only what the task's own provider said. */
export interface TransportListener {
  find(id: string): Purchase | undefined
  hear(id: string, event: Extract<PurchaseEvent, { type: 'reported' | 'identified' | 'broken' }>): void
}
