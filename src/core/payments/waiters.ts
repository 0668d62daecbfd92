import { abortable } from '../../base/async/clock.ts'
import type { Json } from '../../base/values/json.ts'
import { resultOf } from '../../base/values/reply.ts'
import { heldResult } from '../gate/approvals.ts'
import type { Core } from '../gate/core.ts'
import type { SkillContext } from '../gate/skill.ts'
import { type Entry, isPending, replyFor } from './entry.ts'
import type { Journal } from './journal.ts'
import type { Sender } from './sender.ts'

type Waiter = { context: SkillContext; resolve(entry: Entry): void }

/** The skill calls that wait for a spend, by its key. */
export class Waiters {
  readonly #core: Core
  readonly #cancel: (key: string) => void
  readonly #waiting = new Map<string, Set<Waiter>>()

  constructor(core: Core, journal: Journal, sender: Sender, cancel: (key: string) => void) {
    this.#core = core
    this.#cancel = cancel
    sender.progress.on(({ key, stage }) => {
      for (const { context } of this.#waiting.get(key) ?? []) context.progress({ stage })
    })
    journal.changed.on((entry) => {
      if (!isPending(entry.state)) for (const { resolve } of this.#waiting.get(entry.key) ?? []) resolve(entry)
    })
  }

  async outcome(entry: Entry, context: SkillContext): Promise<Json> {
    const ended = isPending(entry.state) ? await this.#wait(entry.key, context) : entry
    const approval = ended.state === 'held' && this.#core.approvals.find(ended.approvalId ?? '')?.approval
    if (!approval) return resultOf(replyFor(ended))
    const { amount, recipient, limit } = approval.terms
    return { ...heldResult(approval), amount, to: recipient, recipient, limit }
  }

  /** A caller that cancels stops the spend if it still can. If not, the call goes on, so that its outcome is true. */
  async #wait(key: string, context: SkillContext): Promise<Entry> {
    const { promise, resolve } = Promise.withResolvers<Entry>()
    const waiters = this.#waiting.get(key) ?? new Set()
    const waiter = { context, resolve }
    this.#waiting.set(key, waiters.add(waiter))
    context.progress({ stage: 'waiting for the wallet' })
    const stopping = this.#core.background.signal
    try {
      return await abortable(promise, context.signal).catch(() => {
        stopping.throwIfAborted()
        this.#cancel(key)
        return abortable(promise, stopping)
      })
    } finally {
      waiters.delete(waiter)
      if (waiters.size === 0) this.#waiting.delete(key)
    }
  }
}
