import { Throttle } from '../../../../base/async/throttle.ts'
import type { Failure, Spend, Spends } from '../../../rail.ts'
import { accountWaitMs } from '../account-wait.ts'
import { fromHex, publicName, ZERO_ID } from '../ids.ts'
import { accountOf, signMessage } from '../public/transaction.ts'
import type { Attempt, Reading } from './books.ts'
import { holdingIn, openingMessage, transferMessage } from './layout.ts'
import type { TokenObserver } from './observer.ts'
import { type Parts, referenceFor, tokenInvoiceSchema } from './parts.ts'

const MAX_SENDS = 3

/** Signs and sends the holding's transactions, one at a time. */
export class TokenSender {
  readonly #parts: Parts
  readonly #observer: TokenObserver
  readonly #openings: Throttle
  #sentAtMs: number

  constructor(parts: Parts, observer: TokenObserver) {
    this.#parts = parts
    this.#observer = observer
    this.#openings = new Throttle(parts.clock, { burst: 1, intervalMs: parts.inclusionWaitMs })
    this.#sentAtMs = parts.clock.elapsedMs()
  }

  /** A holding can be paid only once it is open. An opening that is repeated or lost does no harm. */
  async openHolding({ isOpen, program, chain }: Reading): Promise<boolean> {
    const { sequencer, token, keysOn } = this.#parts
    const { holding, secretOf } = keysOn(chain)
    if (isOpen || !this.#openings.take()) return false
    const message = openingMessage(program, token.definition, holding, [0n])
    await sequencer.send((await signMessage(message, [secretOf('holding')])).wire)
    return true
  }

  /** Returns whether the books show a payment under the spend's reference, and so it has ended. */
  endIfMade({ key, action, amount }: Spend): boolean {
    const { holding, marker } = tokenInvoiceSchema.parse(action)
    const made = this.#parts.books.find('out', referenceFor(marker))
    if (!made) return false
    if (made.party === holding && made.amount === amount) {
      this.#parts.emit({ type: 'landed_earlier', key, cost: { amount, fee: 0n } })
    } else {
      const message = `That key or invoice was used before a restore, for ${made.amount} base units to ${publicName(made.party)}. Use a new one.`
      this.#fail(key, { code: 'conflict', message })
    }
    return true
  }

  async send(spend: Spend, spends: Spends): Promise<void> {
    const { clock, sequencer, books, token, keysOn, emit, inclusionWaitMs } = this.#parts
    const { key, amount, expiresAtMs = Infinity } = spend
    const delayMs = accountWaitMs(inclusionWaitMs, spend.round)
    const { definition, holding: to, marker } = tokenInvoiceSchema.parse(spend.action)
    const reference = referenceFor(marker)
    const [payee, { nonce: markerUses }] = await Promise.all([sequencer.account(to), sequencer.account(reference)])
    // A lost home's payment may have used the marker since the last look.
    if (markerUses > 0n) await this.#observer.look(spends)
    const reading = books.reading.get()
    if (!reading) return
    const { program, nonce, chain } = reading
    const { holding, secretOf } = keysOn(chain)
    const message = transferMessage(program, { from: holding, to, amount, reference }, [BigInt(nonce), 0n])
    const { wire } = await signMessage(message, [secretOf('holding'), fromHex(marker)])
    if (!spends.get(key).isWanted || spends.isPaused() || this.endIfMade(spend)) return

    const { total, setAside } = books.funds()
    const drop = (reason: string): void => emit({ type: 'dropped', key, reason: `${reason} Nothing was paid.` })
    const fail = (why: string): void => this.#fail(key, { code: 'payment_failed', message: `${why} Nothing was paid.` })
    const isPayable = holdingIn(payee, program)?.definition === definition
    if (definition !== token.definition) fail(`${token.symbol} now names another token.`)
    else if (markerUses > 0n) fail('Its invoice or its key was used by another payment.')
    else if (total - setAside < amount) drop(`The agent has too little ${token.symbol}.`)
    else if (clock.now() >= expiresAtMs) drop('It was not paid in time.')
    else if (isPayable) await this.#submit({ key, reference, nonce, wire, sends: 0 })
    else if (payee.owner !== ZERO_ID) fail(`${publicName(to)} is not a holding of ${token.symbol}.`)
    else if (delayMs) emit({ type: 'postponed', key, delayMs })
    else drop("The payee's holding was never opened on the chain.")
  }

  /** Once the payment has been absent for too long: sends it again, or uses up its nonce, so that it can never land. */
  async follow({ program, chain }: Reading, spends: Spends): Promise<boolean> {
    const { clock, books, token, keysOn, inclusionWaitMs } = this.#parts
    const { secretOf } = keysOn(chain)
    const attempt = books.attempt.get()
    if (!attempt || clock.elapsedMs() - this.#sentAtMs < inclusionWaitMs * Math.min(attempt.sends, 32)) return false
    const isLate = clock.now() >= (spends.get(attempt.key).expiresAtMs ?? Infinity)
    if (attempt.takeBack || (attempt.sends < MAX_SENDS && !isLate)) {
      await this.#submit(attempt)
      return true
    }
    // The holding signs a call that moves nothing: the opening of an account that is never used.
    const spare = secretOf(`spare/${attempt.nonce}`)
    const message = openingMessage(program, token.definition, accountOf(spare), [0n, BigInt(attempt.nonce)])
    const { wire } = await signMessage(message, [spare, secretOf('holding')])
    await this.#submit({ ...attempt, takeBack: wire })
    return true
  }

  async #submit(before: Attempt): Promise<void> {
    const { store, clock, sequencer, books, emit } = this.#parts
    const { key, wire, takeBack, sends } = before
    books.attempt.set({ ...before, sends: sends + 1 })
    await store.durable()
    this.#sentAtMs = clock.elapsedMs()
    const outcome = await sequencer.send(takeBack ?? wire)
    emit({ type: 'submitted' })
    if (outcome === 'refused' && sends === 0) {
      books.attempt.set(undefined)
      emit({ type: 'dropped', key, reason: 'The sequencer refused the transfer. Nothing was paid.' })
    } else {
      emit({ type: 'progress', key, stage: 'waiting for a block' })
    }
  }

  #fail(key: string, failure: Failure): void {
    this.#parts.emit({ type: 'failed', key, failure })
  }
}
