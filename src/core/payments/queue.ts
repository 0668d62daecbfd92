import { abortable, type Cancel, MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import { messageOf } from '../../base/values/errors.ts'
import { isPending } from './entry.ts'
import { ChainReset } from './observer.ts'
import type { Sender, SenderParts } from './sender.ts'

const LONGEST_NAP_MS = MINUTE_MS
const SHORTEST_NAP_AFTER_FAILURE_MS = SECOND_MS

/** The one loop that uses the wallet. It polls the chain often while money is expected, and ever more rarely after. */
export class WalletQueue {
  /** Why the last turn failed. `blocking` means that no spend can be taken on: no wallet, or a chain reset. */
  problem: { error: unknown; blocking: boolean } | undefined
  readonly #parts: SenderParts
  readonly #sender: Sender
  readonly #shortestNapMs: number
  #alertAtMs: number
  #nextLook: PromiseWithResolvers<void> | undefined
  #rescanWanted = false
  #woken = false
  #wake: Cancel | undefined

  constructor(parts: SenderParts, sender: Sender, shortestNapMs: number) {
    this.#parts = parts
    this.#sender = sender
    this.#shortestNapMs = shortestNapMs
    const { background, clock, config } = parts.core
    this.#alertAtMs = clock.elapsedMs() - 4 * SECOND_MS
    background.onStart(() => void background.run('wallet', () => this.#run()))
    background.signal.addEventListener('abort', () => this.wake())
    config.paused.changed.on(() => this.wake())
  }

  /** Takes a turn as soon as the wallet is free. */
  wake(): void {
    this.#woken = true
    this.#wake?.()
  }

  /** Something is about to happen on the chain. */
  watchClosely(): void {
    this.#alertAtMs = this.#parts.core.clock.elapsedMs()
    this.wake()
  }

  /** Resolves after a look at the chain that begins from now on, and rejects if that look fails. */
  refresh(): Promise<void> {
    this.#nextLook ??= Promise.withResolvers()
    this.wake()
    return abortable(this.#nextLook.promise, this.#parts.core.background.signal)
  }

  rescan(): Promise<void> {
    this.#rescanWanted = true
    return this.refresh()
  }

  async #run(): Promise<void> {
    const { background, clock, log } = this.#parts.core
    while (!background.signal.aborted) {
      this.#woken = false
      const waiting = this.#nextLook
      this.#nextLook = undefined
      let opened = false
      try {
        if (this.#rescanWanted) await this.#rescan()
        const profile = await this.#parts.wallet.open()
        opened = true
        const view = await this.#parts.observer.look(profile, this.#parts.step.get())
        if (view) this.#parts.core.store.atomically(() => this.#parts.accountant.record(profile, view))
        this.problem = undefined
        waiting?.resolve()
        if (await this.#sender.advance(profile)) this.watchClosely()
      } catch (error) {
        waiting?.reject(error)
        if (background.signal.aborted) return
        if (messageOf(error) !== messageOf(this.problem?.error)) log.warn({ error: messageOf(error) }, 'wallet problem')
        this.#parts.observer.distrust()
        this.problem = { error, blocking: !opened || error instanceof ChainReset }
      }
      if (this.#woken) continue
      const shortestMs = Math.max(this.#shortestNapMs, this.problem ? SHORTEST_NAP_AFTER_FAILURE_MS : 0)
      await this.#nap(
        Math.min(Math.max(Math.ceil((clock.elapsedMs() - this.#alertAtMs) / 4), shortestMs), LONGEST_NAP_MS),
      )
    }
  }

  async #nap(delayMs: number): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>()
    const cancel = this.#parts.core.background.after('wallet', delayMs, resolve)
    this.#wake = resolve
    await promise
    cancel()
    // What woke the queue, such as an approval, is answered first.
    await this.#parts.core.store.durable()
    await new Promise<void>((go) => this.#parts.core.clock.soon(go))
  }

  async #rescan(): Promise<void> {
    const { wallet, observer, books, journal, step } = this.#parts
    this.#rescanWanted = false
    await wallet.open()
    try {
      await observer.assertSameChain()
    } catch (error) {
      if (!(error instanceof ChainReset)) throw error
      step.set(undefined)
      const failure = { code: 'payment_failed', message: 'The chain was reset before it was seen there.' } as const
      for (const key of journal.openKeys()) {
        const entry = journal.find(key)
        if (entry && isPending(entry.state)) journal.end(entry, 'failed', failure)
      }
      books.clear()
    }
    observer.distrust()
    await wallet.rescan()
  }
}
