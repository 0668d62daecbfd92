import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import { backoffMs } from '../../base/async/backoff.ts'
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import type { Timer } from '../../base/async/timer.ts'
import { storedAddress } from '../../base/store/rows.ts'
import type { Cell } from '../../base/store/store.ts'
import type { Address } from '../../base/values/address.ts'
import { addressSchema, amountSchema } from '../../base/values/schemas.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'
import type { Spending } from '../../core/payments/spending.ts'
import { REFILL_PURPOSE, REFILL_REFUSAL, REFILL_REQUEST, refillRefusalSchema } from './refill-frames.ts'

/** A treasury that was restored has forgotten the request, so it is repeated. */
const ASK_AGAIN = { firstMs: 10 * MINUTE_MS, longestMs: DAY_MS }
/** A refusal may be the word of the treasury's owner, who should not be asked again at once. */
const AFTER_REFUSAL = { firstMs: HOUR_MS, longestMs: DAY_MS }

const common = { treasury: storedAddress, atMs: z.number(), refusals: z.number() }
const stateSchema = z.discriminatedUnion('state', [
  z.object({ ...common, state: z.literal('asked'), id: z.string(), amount: z.string(), times: z.number() }),
  z.object({ ...common, state: z.literal('refused') }),
])
type State = z.infer<typeof stateSchema>

const KEY_PREFIX = 'refill:'

/** Asks a treasury agent for money when the balance is low. One request is open at a time. */
export class Refill {
  readonly #core: Core
  readonly #channel: Channel
  readonly #spending: Spending
  readonly #treasury: Setting<Address | null>
  readonly #below: Setting<bigint | null>
  readonly #upTo: Setting<bigint | null>
  readonly #state: Cell<State>
  readonly #timer: Timer

  constructor(core: Core, channel: Channel, spending: Spending) {
    const { settings, background, identity } = core
    this.#core = core
    this.#channel = channel
    this.#spending = spending
    this.#treasury = settings.define<Address | null>({
      key: 'refill_from',
      description: 'The treasury agent that is asked for money when the balance is low.',
      schema: addressSchema.refine((address) => address !== identity.address, 'It cannot refill itself.').nullable(),
      initial: null,
      tightens: (next) => next === null,
    })
    this.#below = settings.define<bigint | null>({
      key: 'refill_below',
      description: 'A refill is asked for when less than this is available. By default, the limit for one spend.',
      schema: amountSchema.nullable(),
      initial: null,
    })
    this.#upTo = settings.define<bigint | null>({
      key: 'refill_to',
      description: 'A refill brings what is available up to this. By default, five times `refill_below`.',
      schema: amountSchema.nullable(),
      initial: null,
    })
    this.#state = core.store.cell('wallet.refill', stateSchema)
    this.#timer = background.timer('refill', () => this.#check())

    const checkSoon = (): void => {
      if (this.#treasury.get()) this.#timer.setWithin(SECOND_MS)
    }
    background.onStart(checkSoon)
    spending.journal.changed.on(checkSoon)
    const { perTransaction } = spending.limits
    for (const setting of [this.#treasury, this.#below, this.#upTo, perTransaction, core.config.paused]) {
      setting.changed.on(checkSoon)
    }
    spending.invoicing.arrived.on(({ key }) => {
      if (!key.startsWith(KEY_PREFIX)) return
      spending.invoicing.keep(key)
      const open = this.#state.get()
      if (open?.state === 'asked' && key === KEY_PREFIX + open.id) this.#state.set(undefined)
      checkSoon()
    })
    channel.handle(REFILL_REFUSAL, refillRefusalSchema, ({ from, body }) => {
      const open = this.#state.get()
      if (open?.state !== 'asked' || open.id !== body.id || open.treasury !== from.address) return
      const { treasury, refusals } = open
      this.#state.set({ state: 'refused', treasury, atMs: core.clock.now(), refusals: refusals + 1 })
      core.notices.emit({ kind: 'refill_refused', text: `The treasury ${treasury} refused a refill: ${body.reason}` })
      checkSoon()
    })
    core.checks.push(() => this.#findings())
  }

  #check(): void {
    const { clock, config } = this.#core
    const treasury = this.#treasury.get()
    if (!treasury || config.paused.get()) return
    const stored = this.#state.get()
    const last = stored?.treasury === treasury ? stored : undefined
    const waitMs = last ? Math.min(last.atMs - clock.now(), 0) + pauseAfter(last) : 0
    // Until the chain has been read, the stored balance may lack a refill that has arrived.
    if (!this.#spending.queue.hasCaughtUp) this.#timer.set(10 * SECOND_MS)
    else if (waitMs > 0) this.#timer.set(waitMs)
    else if (this.#wanted() > 0n) this.#ask(treasury, last)
  }

  #ask(treasury: Address, last: State | undefined): void {
    const { clock } = this.#core
    const request = last?.state === 'asked' ? last : { id: randomUUID(), amount: String(this.#wanted()), times: 0 }
    const { id, amount } = request
    const refusals = last?.refusals ?? 0
    const asked: State = { state: 'asked', treasury, atMs: clock.now(), refusals, id, amount, times: request.times + 1 }
    const invoice = this.#spending.invoicing.invoice(KEY_PREFIX + id, treasury, REFILL_PURPOSE)
    this.#state.set(asked)
    this.#channel.send(
      treasury,
      REFILL_REQUEST,
      { id, amount, invoice },
      { expiresAtMs: clock.now() + pauseAfter(asked) },
    )
    this.#spending.invoicing.expect(KEY_PREFIX + id)
    this.#timer.set(pauseAfter(asked))
  }

  #wanted(): bigint {
    const below = this.#lowMark()
    const upTo = this.#upTo.get() ?? 5n * below
    const available = this.#spending.available()
    return available < below && available < upTo ? upTo - available : 0n
  }

  #lowMark(): bigint {
    return this.#below.get() ?? this.#spending.limits.perTransaction.get()
  }

  #findings(): Finding[] {
    const treasury = this.#treasury.get()
    if (!treasury) return []
    const check = 'refill'
    if (this.#lowMark() === 0n) {
      return [{ check, state: 'warning', detail: 'No balance counts as low.', mend: 'Set `refill_below`.' }]
    }
    const last = this.#wanted() > 0n ? this.#state.get() : undefined
    const mend = `Check that it runs, that it has funds, and that its setting \`refills\` lists ${this.#core.identity.address}.`
    if (last?.state === 'refused' || (last && last.times > 1)) {
      const what = last.state === 'refused' ? 'refused the last request' : 'has not paid the last request yet'
      return [{ check, state: 'warning', detail: `The balance is low, and the treasury ${treasury} ${what}.`, mend }]
    }
    return [{ check, state: 'ok', detail: `When the balance is low, ${treasury} is asked for more.` }]
  }
}

function pauseAfter(last: State): number {
  return last.state === 'asked' ? backoffMs(ASK_AGAIN, last.times) : backoffMs(AFTER_REFUSAL, last.refusals)
}
