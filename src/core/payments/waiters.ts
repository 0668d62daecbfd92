import { abortable } from '../../base/async/clock.ts'
import { PendingReplies } from '../../base/async/pending-replies.ts'
import type { Json } from '../../base/values/json.ts'
import { resultOf } from '../../base/values/reply.ts'
import type { RailEvent } from '../../networks/rail.ts'
import { heldResult } from '../gate/approvals.ts'
import type { Core } from '../gate/core.ts'
import type { SkillContext } from '../gate/skill.ts'
import { type Entry, hasEnded, isPending, replyFor } from './entry.ts'
import type { Journal } from './journal.ts'

/** The skill calls that wait for a spend, by its key. */
export class Waiters {
  readonly #core: Core
  readonly #cancel: (key: string) => void
  readonly #waiting = new PendingReplies<string, Entry, SkillContext>()

  constructor(core: Core, journal: Journal, cancel: (key: string) => void) {
    this.#core = core
    this.#cancel = cancel
    journal.changed.on((entry) => {
      if (!isPending(entry)) this.#waiting.answer(entry.order.key, entry)
    })
  }

  tellProgress(event: RailEvent): void {
    if (event.type !== 'progress') return
    for (const context of this.#waiting.detailsOf(event.key)) context.progress({ stage: event.stage })
  }

  async outcome(submitted: Entry, context: SkillContext): Promise<Json> {
    const entry = isPending(submitted) ? await this.#wait(submitted.order.key, context) : submitted
    if (hasEnded(entry)) return resultOf(replyFor(entry))
    const approval = entry.approvalId && this.#core.approvals.find(entry.approvalId)?.approval
    if (!approval) throw new Error('The spend is held, and its request for approval is missing.')
    const { amount, asset, recipient, limit, limit_asset } = approval.terms
    return { ...heldResult(approval), amount, asset, to: recipient, recipient, limit, limit_asset }
  }

  /** A caller that cancels stops the spend if it still can. If not, the call goes on, so that its outcome is true. */
  #wait(key: string, context: SkillContext): Promise<Entry> {
    const stopping = this.#core.background.signal
    context.progress({ stage: 'waiting for the wallet' })
    const settled = this.#waiting.wait(key, stopping, context)
    return abortable(settled, context.signal).catch(() => {
      if (!stopping.aborted) this.#cancel(key)
      return settled
    })
  }
}
