import { abortable, SECOND_MS } from '../../base/async/clock.ts'
import { PendingReplies } from '../../base/async/pending-replies.ts'
import type { Timer } from '../../base/async/timer.ts'
import type { Json } from '../../base/values/json.ts'
import { describePlace } from '../../base/values/queue-place.ts'
import { resultOf } from '../../base/values/reply.ts'
import type { RailEvent } from '../../networks/rail.ts'
import { heldResult } from '../gate/approvals.ts'
import type { Core } from '../gate/core.ts'
import type { SkillContext } from '../gate/skill.ts'
import { type Entry, hasEnded, isPending, replyFor } from './entry.ts'
import type { Journal } from './journal.ts'
import type { Outlook } from './outlook.ts'

type Parts = { core: Core; journal: Journal; cancel(key: string): void; outlook(key: string): Outlook | undefined }

/** Those further back hear of their place again once they have come this near. */
const MOST_RETOLD = 100

/** The skill calls that wait for a spend, by its key. */
export class Waiters {
  readonly #core: Core
  readonly #cancel: Parts['cancel']
  readonly #outlook: Parts['outlook']
  /** The keys of the spends that are waited for and have not had their turn. */
  readonly #queued = new Set<string>()
  readonly #retell: Timer
  readonly #waiting = new PendingReplies<string, Entry, SkillContext>()

  constructor({ core, journal, cancel, outlook }: Parts) {
    this.#core = core
    this.#cancel = cancel
    this.#outlook = outlook
    this.#retell = core.background.timer('wallet queue', () => {
      for (const key of [...this.#queued].slice(0, MOST_RETOLD))
        for (const context of this.#waiting.detailsOf(key)) this.#tellPlace(key, context)
    })
    journal.changed.on((entry) => {
      if (isPending(entry)) return
      this.#queued.delete(entry.order.key)
      this.#waiting.answer(entry.order.key, entry)
      if (this.#queued.size > 0) this.#retell.setWithin(SECOND_MS)
    })
  }

  tellProgress(event: RailEvent): void {
    if (event.type !== 'progress') return
    this.#queued.delete(event.key)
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

  #tellPlace(key: string, context: SkillContext): void {
    const outlook = this.#outlook(key)
    if (outlook) context.progress({ stage: describePlace(outlook) })
  }

  /** A caller that cancels stops the spend if it still can. If not, the call goes on, so that its outcome is true. */
  #wait(key: string, context: SkillContext): Promise<Entry> {
    const stopping = this.#core.background.signal
    this.#queued.add(key)
    this.#tellPlace(key, context)
    const settled = this.#waiting.wait(key, stopping, context)
    return abortable(settled, context.signal).catch(() => {
      if (!stopping.aborted) this.#cancel(key)
      return settled
    })
  }
}
