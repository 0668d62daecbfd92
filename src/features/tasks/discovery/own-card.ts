import { SECOND_MS, within } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Spending } from '../../../core/payments/spending.ts'
import { CARD_LIFE_MS, offeredSkills, signCard } from '../protocol/card.ts'
import type { TaskSettings } from '../settings.ts'

const WALLET_WAIT_MS = 10 * SECOND_MS

/** The agent's card, signed when it is first needed, and again when it changes or is half spent. */
export class OwnCard {
  readonly changed = new Emitter<void>()
  readonly #core: Core
  readonly #settings: TaskSettings
  readonly #payments: Spending
  #signed: { atMs: number; card: Promise<JsonObject> } | undefined

  constructor(core: Core, settings: TaskSettings, payments: Spending) {
    this.#payments = payments
    this.#core = core
    this.#settings = settings
    const { skills, config } = core
    for (const { changed } of [
      skills,
      config.offers,
      config.name,
      settings.description,
      settings.tags,
      ...payments.prices.values(),
      { changed: payments.pricesChanged },
    ]) {
      changed.on(() => {
        this.#signed = undefined
        this.changed.emit()
      })
    }
  }

  signed(): Promise<JsonObject> {
    const nowMs = this.#core.clock.now()
    if (!this.#signed || Math.abs(nowMs - this.#signed.atMs) > CARD_LIFE_MS / 2) {
      this.#signed = { atMs: nowMs, card: signCard(this.#core, this.#settings, this.#payments.prices) }
    }
    return this.#signed.card
  }

  /** A2A requires a skill on every card, so an agent that offers nothing shows others none. */
  async published(): Promise<JsonObject | null> {
    // A price invites a request, and only an open wallet can quote. One that will not open must not hide free skills.
    if (offeredSkills(this.#core).some(({ price }) => price > 0n)) {
      await within(this.#core.clock, WALLET_WAIT_MS, this.#payments.ready(), 'The wallet is slow.').catch(() => {})
    }
    return offeredSkills(this.#core).length > 0 ? this.signed() : null
  }
}
