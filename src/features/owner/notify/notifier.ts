import * as z from 'zod'
import { backoffMs } from '../../../base/async/backoff.ts'
import { HOUR_MS, SECOND_MS, withTimeout } from '../../../base/async/clock.ts'
import type { Timer } from '../../../base/async/timer.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { flagSchema } from '../../../base/values/schemas.ts'
import { oneLine } from '../../../base/values/text.ts'
import type { Core, Finding } from '../../../core/gate/core.ts'
import { noParams } from '../../../core/gate/meta.ts'
import type { Setting } from '../../../core/gate/settings.ts'
import { APPROVAL_HELD, ROUTINE_KINDS } from '../frames.ts'
import type { Notification } from './deliver.ts'
import { type Target, targetSchema } from './target.ts'

const RETRY = { firstMs: 5 * SECOND_MS, longestMs: HOUR_MS }
const TIMEOUT_MS = 30 * SECOND_MS
/** Whatever happens within this time of one notification shares the next, so a flood rings the phone seldom. */
const QUIET_MS = 30 * SECOND_MS
const MAX_DETAIL_CHARACTERS = 1000

const MIGRATIONS = [
  'CREATE TABLE notifications (kind TEXT PRIMARY KEY, count INTEGER NOT NULL, latest TEXT NOT NULL) STRICT',
]
const waitingRow = z.object({ kind: z.string(), count: z.number(), latest: z.string() })
type Waiting = z.infer<typeof waitingRow>

/** Tells a URL or a command of held requests and alerts, at least once, across restarts. */
export class Notifier {
  readonly #core: Core
  readonly #target: Setting<Target | null>
  readonly #withDetails: Setting<boolean>
  readonly #timer: Timer
  #isSending = false
  #failures = 0
  #problem = ''

  constructor(core: Core) {
    const { store, settings, background, approvals } = core
    this.#core = core
    store.migrate('notifications', MIGRATIONS)
    this.#target = settings.define<Target | null>({
      key: 'notify',
      description: 'A URL or a command that is told when a request waits for the owner, and of alerts.',
      schema: targetSchema,
      initial: null,
      secret: true,
    })
    this.#withDetails = settings.define({
      key: 'notify_details',
      description: 'Whether a notification holds the text of the notice, with its amounts, addresses and names.',
      schema: flagSchema,
      initial: false,
      tightens: (next) => !next,
    })
    this.#timer = background.timer('notifications', () => this.#sendAll())
    // A call's parameters can be a key, a passphrase or a private text.
    approvals.held.on(({ kind, terms, summary }) =>
      this.#add(APPROVAL_HELD, kind === 'call' ? `Run ${terms.skill}.` : summary),
    )
    core.notices.on(({ kind, text }) => ROUTINE_KINDS.includes(kind) || this.#add(kind, text))
    background.onStart(() => this.#timer.set(0))
    this.#target.changed.on((target) => {
      if (!target) store.run('DELETE FROM notifications')
      this.#failures = 0
      this.#timer.set(0)
    })
    core.checks.push(() => this.#findings())
    core.skills.add({
      name: 'notify.test',
      description: 'Sends a test to where the setting `notify` points, and says whether it was taken.',
      effect: 'send',
      input: noParams,
      output: () => z.object({ status: z.literal('delivered') }),
      run: (_, { signal }) =>
        this.#deliver({ kind: 'test', count: 1, latest: '' }, signal).then(() => ({ status: 'delivered' as const })),
    })
  }

  #add(kind: string, text: string): void {
    if (!this.#target.get()) return
    this.#core.store.run(
      'INSERT INTO notifications VALUES (?, 1, ?) ON CONFLICT DO UPDATE SET count = count + 1, latest = excluded.latest',
      kind,
      oneLine(text).slice(0, MAX_DETAIL_CHARACTERS),
    )
    if (!this.#timer.isSet) this.#timer.set(0)
  }

  async #sendAll(): Promise<void> {
    const { store, background } = this.#core
    const all = this.#isSending ? [] : store.rows(waitingRow, 'SELECT * FROM notifications')
    if (all.length === 0) return
    this.#isSending = true
    try {
      await store.durable()
      for (const waiting of all) {
        await this.#deliver(waiting, background.signal)
        store.run('UPDATE notifications SET count = count - ? WHERE kind = ?', waiting.count, waiting.kind)
        store.run('DELETE FROM notifications WHERE count <= 0')
      }
      this.#failures = 0
    } catch (error) {
      this.#failures++
      this.#problem = messageOf(error)
    }
    this.#isSending = false
    this.#timer.set(this.#failures > 0 ? backoffMs(RETRY, this.#failures) : QUIET_MS)
  }

  async #deliver(waiting: Waiting, signal: AbortSignal): Promise<void> {
    const core = this.#core
    const target = this.#target.get()
    if (!target) throw new AgentError('not_found', 'The setting `notify` is empty. Give it a URL or a command.')
    const { deliver } = await import('./deliver.ts')
    const limit = { timeoutMs: TIMEOUT_MS, message: 'It did not answer within 30 seconds.', signal }
    await withTimeout(core.clock, limit, (limited) => deliver(core, target, this.#describe(waiting), limited))
  }

  #describe({ kind, count, latest }: Waiting): Notification {
    const agent = oneLine(this.#core.config.name.get())
    const details = this.#withDetails.get() && latest !== '' ? ` ${count > 1 ? 'The latest: ' : ''}${latest}` : ''
    return { agent, kind, count, text: `${agent}: ${headline(kind, count)}${details}` }
  }

  #findings(): Finding[] {
    if (!this.#target.get()) return []
    if (this.#failures === 0) return [{ check: 'notify', state: 'ok', detail: 'No notification has failed.' }]
    const detail = `Notifications are waiting, and are tried again. ${this.#problem}`
    return [{ check: 'notify', state: 'warning', detail, mend: 'Check `notify`, then run `agent call notify.test`.' }]
  }
}

function headline(kind: string, count: number): string {
  if (kind === 'test') return 'Notifications reach you here.'
  if (kind === APPROVAL_HELD)
    return `${count === 1 ? 'A request was' : `${count} requests were`} held for your approval.`
  return `${count === 1 ? 'An alert needs' : `${count} alerts need`} your attention (${kind.replaceAll('_', ' ')}).`
}
