import { type Hex, keccak256, size } from 'viem'
import { MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import { ETH, formatAmount, greatest, least } from '../../base/values/amount.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Spend, SpendEvent, Spends } from '../rail.ts'
import { actionSchema, assetOf, callOf, type EvmAction, leavesNoLog, marksFor } from './action.ts'
import { domainOf, typedAuthorization } from './authorization.ts'
import type { Attempt, Cursor } from './books.ts'
import type { Call } from './chain.ts'
import { feeToReserve, firstPrice, gasLimitFor, leastFee, type Prices, raised, readPrices } from './fees.ts'
import type { Parts } from './parts.ts'
import { Refusal, unlessRefused } from './rpc.ts'
import { verdictInTheDark, verdictOnMade } from './verdict.ts'

/** A transaction that another user of the keys has pending is waited for this often, and is then competed with. */
const MAX_WAITS = 30
/** How far this machine's clock is believed to be ahead of the chain's latest block. */
const MAX_CLOCK_LEAD_MS = 5 * MINUTE_MS

const WOULD_REVERT = 'The chain would revert it, so it was not sent. Nothing was spent.'

/**
 * Makes transactions and authorizations.
 *
 * A transaction always takes the nonce that follows the confirmed block up to which the books were read. So whatever
 * a lost home or a copy has sent is either in the books, or has that same nonce and excludes ours.
 */
export class Sender {
  /** Why the node did not take the latest try, for `agent doctor`. */
  refusal: string | undefined
  readonly #parts: Parts
  #sentAtMs = -Infinity

  constructor(parts: Parts) {
    this.#parts = parts
  }

  /** The fee to reserve for a call. Throws if it would be reverted, or costs more than the cap allows. */
  async quote(call: Call): Promise<bigint> {
    const measured = await this.#measure(call)
    if (!measured) throw new AgentError('payment_failed', WOULD_REVERT)
    const [needed, cap] = [leastFee(measured.prices, measured.gas), this.#parts.feeCap()]
    if (needed <= cap) return feeToReserve(measured.prices, measured.gas, cap)
    const over = `Its fee could be ${formatAmount(needed, ETH)}, which is over the evm_max_fee of ${formatAmount(cap, ETH)}`
    throw new AgentError('limit_exceeded', `${over}. Nothing was spent. Try again when gas is cheaper.`)
  }

  /** Returns whether it has ended the spend. */
  endIfMade(spend: Spend): boolean {
    const { books, emit, tokens } = this.#parts
    const action = actionSchema.parse(spend.action)
    const made = books.made(action.reference)
    const isInDoubt = leavesNoLog(action, tokens()) && spend.id <= (books.losses.get()?.blindId ?? 0)
    if (made || isInDoubt) emit(made ? verdictOnMade(spend, made) : verdictInTheDark(spend))
    return made !== undefined || isInDoubt
  }

  async send(spends: Spends, cursor: Cursor, spend: Spend): Promise<void> {
    const { store, emit, clock } = this.#parts
    const { key, expiresAtMs = Infinity } = spend
    if (!spends.get(key).isWanted || this.endIfMade(spend)) return
    if (clock.now() >= expiresAtMs) return emit({ type: 'dropped', key, reason: 'It was not paid in time.' })
    const action = actionSchema.parse(spend.action)
    const next = await (action.kind === 'authorization'
      ? this.#authorize(cursor, spend, action)
      : this.#transact(cursor, spend, action))
    if (!spends.get(key).isWanted || spends.isPaused()) return
    if (typeof next !== 'function') return emit(next)
    const signed = next()
    await store.durable()
    if (signed) await this.#submit(signed)
    emit({ type: 'progress', key, stage: signed ? 'waiting for confirmations' : 'signed' })
  }

  /** Sends an overdue transaction again, at a higher price if the fee that was reserved allows one. */
  async follow(spends: Spends, cursor: Cursor): Promise<boolean> {
    const { chain, books, store, clock, self, inclusionWaitMs } = this.#parts
    const attempt = books.attempt.get()
    const last = attempt?.tries.at(-1)
    if (!attempt || !last || clock.elapsedMs() - this.#sentAtMs < inclusionWaitMs) return false
    if ((await chain.nonce(self, 'latest')) > attempt.nonce) return false
    const spend = spends.get(attempt.key)
    const action = actionSchema.parse(spend.action)
    const gas = BigInt(attempt.gas)
    const dataBytes = size(callOf(action, spend.amount).data)
    const prices = await readPrices(chain, await chain.header('latest'), { gas, dataBytes })
    const lowest = raised(BigInt(last.price))
    const price = least(greatest(lowest, firstPrice(prices)), (spend.maxFee - prices.surcharge) / gas)
    let { signed } = last
    if (price >= lowest && clock.now() < (spend.expiresAtMs ?? Infinity)) {
      const tip = least(price, greatest(raised(BigInt(last.tip)), prices.tip))
      const higher = await this.#sign(cursor, spend, { nonce: attempt.nonce, gas, price, tip })
      books.attempt.set({ ...attempt, tries: [...attempt.tries, higher] })
      await store.durable()
      signed = higher.signed
    }
    await this.#submit(signed)
    return true
  }

  /** Gives the spend's end, or else what records its transaction. */
  async #transact(cursor: Cursor, spend: Spend, action: EvmAction): Promise<SpendEvent | (() => Hex)> {
    const { chain, books, self, pollMs } = this.#parts
    const { key, amount, maxFee, round } = spend
    const { nonce } = cursor
    if ((await chain.nonce(self, round < MAX_WAITS ? 'pending' : 'latest')) > nonce) {
      return { type: 'postponed', key, delayMs: 4 * pollMs }
    }
    if (!this.#canPay(assetOf(action), amount, maxFee)) return this.#tooPoor(key)
    const measured = await this.#measure(callOf(action, amount))
    if (!measured) return { type: 'failed', key, failure: { code: 'payment_failed', message: WOULD_REVERT } }
    const { gas, prices } = measured
    if (leastFee(prices, gas) > maxFee) {
      const reason = `Its fee could now be over the ${formatAmount(maxFee, ETH)} that was allowed for it. Nothing was spent.`
      return { type: 'dropped', key, reason }
    }
    const price = least(firstPrice(prices), (maxFee - prices.surcharge) / gas)
    const first = await this.#sign(cursor, spend, { nonce, gas, price, tip: prices.tip })
    return () => {
      books.attempt.set({ key, nonce, gas: String(gas), tries: [first] })
      if (action.kind === 'allowance') {
        const { token, to: spender } = action
        const others = (books.spenders.get() ?? []).filter((one) => one.token !== token || one.spender !== spender)
        books.spenders.set([...others, { token, spender }])
      }
      return first.signed
    }
  }

  async #authorize(
    cursor: Cursor,
    spend: Spend,
    { asset, token, to, reference: nonce, seconds }: EvmAction & { kind: 'authorization' },
  ): Promise<SpendEvent | (() => undefined)> {
    const { chain, books, clock, account, self } = this.#parts
    const { key, amount: value } = spend
    if (await chain.tokenNumber(token, 'authorizationState', [self, nonce], cursor.height))
      return verdictInTheDark(spend)
    if (!this.#canPay(asset, value, 0n)) return this.#tooPoor(key)
    const { timeMs } = await chain.header('latest')
    const nowMs = Math.min(Math.max(clock.now(), timeMs), timeMs + MAX_CLOCK_LEAD_MS)
    const validBefore = Math.floor(nowMs / SECOND_MS) + seconds
    const message = { from: self, to, value, validAfter: 0n, validBefore: BigInt(validBefore), nonce }
    const signature = await account.signTypedData(
      typedAuthorization(await domainOf(chain, cursor.chainId, token), message),
    )
    return () => void books.addAuthorization({ key, valid_before: validBefore, signature })
  }

  #canPay(asset: string, amount: bigint, fee: bigint): boolean {
    const { books } = this.#parts
    const free = (symbol: string): bigint => books.balance(symbol) - books.setAsideOf(symbol)
    return asset === ETH.symbol ? amount + fee <= free(asset) : amount <= free(asset) && fee <= free(ETH.symbol)
  }

  #tooPoor(key: string): SpendEvent {
    return { type: 'dropped', key, reason: 'The funds for it are gone or set aside. Nothing was spent.' }
  }

  async #measure(call: Call): Promise<{ gas: bigint; prices: Prices } | undefined> {
    const { chain, self } = this.#parts
    const estimate = await unlessRefused(chain.gas(self, call))
    if (estimate === undefined) return undefined
    const gas = gasLimitFor(estimate)
    return { gas, prices: await readPrices(chain, await chain.header('latest'), { gas, dataBytes: size(call.data) }) }
  }

  async #sign(
    { chainId }: Cursor,
    spend: Spend,
    { nonce, gas, price, tip }: { nonce: number; gas: bigint; price: bigint; tip: bigint },
  ): Promise<Attempt['tries'][number]> {
    const { account, self } = this.#parts
    const action = actionSchema.parse(spend.action)
    const signed = await account.signTransaction({
      ...callOf(action, spend.amount),
      type: 'eip1559',
      chainId,
      nonce,
      gas,
      maxFeePerGas: price,
      maxPriorityFeePerGas: tip,
      accessList: [{ address: self, storageKeys: marksFor(action, self) }],
    })
    return { hash: keccak256(signed), signed, price: String(price), tip: String(tip) }
  }

  /** An error proves nothing: a node also refuses what it has already, or has mined. Only the nonce tells. */
  async #submit(signed: Hex): Promise<void> {
    const { chain, clock, emit } = this.#parts
    this.#sentAtMs = clock.elapsedMs()
    this.refusal = await chain.submit(signed).then(
      () => undefined,
      (error: unknown) => (error instanceof Refusal ? error.words : messageOf(error)),
    )
    emit({ type: 'submitted' })
  }
}
