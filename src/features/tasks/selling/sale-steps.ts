import type { JsonObject } from '../../../base/values/json.ts'
import { isInterrupted, isTerminal, type Message } from '../protocol/wire.ts'
import { andThen } from '../state-machine.ts'
import type { Sale, Stage, Subscriber } from './sale.ts'
import type { Facts, Next, SaleEffect } from './sale-events.ts'

export const step = (task: Sale, ...effects: SaleEffect[]): Next => ({ task, effects })

/** A blocking request is owed one answer, when the task ends or asks. A stream is owed every change until the end. */
export function tell(task: Sale, changed: boolean): Next {
  const { state } = task.stage
  const waitsOn = ({ mode }: Subscriber): boolean => mode === 'blocking' && !isTerminal(state) && !isInterrupted(state)
  const subscribers = task.subscribers.flatMap((subscriber): Subscriber[] => {
    if (waitsOn(subscriber)) return [subscriber]
    return subscriber.mode === 'blocking' || isTerminal(state) ? [] : [{ ...subscriber, mode: 'streaming' }]
  })
  const due = task.subscribers.filter((subscriber) => !waitsOn(subscriber))
  return step({ ...task, subscribers }, { type: 'tell', subscribers: due, changed })
}

export function finish(task: Sale): Next {
  return andThen(tell(task, true), (told) => step(told, { type: 'count', counter: `tasks_served_${told.stage.state}` }))
}

/** Paid for or free, and not yet ended. */
export function isUnderWay({ stage }: Sale): boolean {
  return stage.name === 'queued' || stage.name === 'working' || stage.name === 'asking'
}

export function move(task: Sale, stage: Stage, { nowMs }: Facts, statusMessage?: Message): Sale {
  return { ...task, stage, statusMessage, updatedAtMs: nowMs }
}

export function say({ id, contextId }: Sale, text: string, { messageId }: Facts, metadata?: JsonObject): Message {
  return { messageId, role: 'ROLE_AGENT', taskId: id, contextId, parts: [{ text }], metadata }
}
