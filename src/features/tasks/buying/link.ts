import type { Message, TaskEvent } from '../protocol/wire.ts'
import type { Purchase } from './purchase.ts'

/** How a buyer reaches one kind of provider. Nothing leaves before the open commit is on the disk. */
export interface Link {
  open(task: Purchase, message: Message): void
  followUp(task: Purchase, message: Message): void
  cancel(task: Purchase): void
  /** Asks for the whole task, which comes back as an event. */
  refresh(task: Purchase): void
  /** Picks up an open task after a restart. */
  resume(task: Purchase): void
}

/** What a link reports. `peer` is authenticated, and only the task's own provider is heard. */
export interface LinkListener {
  find(id: string): Purchase | undefined
  event(task: Purchase, event: TaskEvent): void
  /** The request was refused, or the provider's answer makes no sense. */
  broken(task: Purchase, failure: NonNullable<Purchase['failure']>): void
}
