import { atLeastZero } from '../../base/store/tally.ts'
import { ETH, sumOf } from '../../base/values/amount.ts'
import { AgentError } from '../../base/values/errors.ts'
import { ChainReset, type SpendEvent, type Spends } from '../rail.ts'
import { actionSchema, assetOf, leavesNoLog } from './action.ts'
import type { Cursor } from './books.ts'
import type { Header } from './chain.ts'
import { PAYMENT_SIZE, readPrices } from './fees.ts'
import type { Parts } from './parts.ts'
import { unlessRefused } from './rpc.ts'
import { lookBackHeight, madeBetween, readAccount, type Survey, survey } from './survey.ts'
import { shown } from './values.ts'
import { verdictInTheDark, verdictOnAuthorization, verdictOnMade, verdictOnReceipt } from './verdict.ts'

/** How many blocks are read again after one that was taken as confirmed has been replaced. */
const REREAD_BLOCKS = 1000

/**
 * Brings the books up to the newest confirmed block. Whatever the transactions that it finds do not explain of a
 * balance is reported as income or as a loss, so the history always adds up to what the chain holds.
 */
export class Observer {
  readonly #parts: Parts
  /** The head and the settings at the last whole look. While they stay the same, there is nothing new. */
  #lastSeen: string | undefined
  #checkedTokens: string | undefined

  constructor(parts: Parts) {
    this.#parts = parts
  }

  distrust(): void {
    this.#lastSeen = undefined
  }

  async look(spends: Spends): Promise<void> {
    const { chain, books, confirmations, tokens, restoration } = this.#parts
    const latest = await chain.header('latest')
    const seen = JSON.stringify([latest.hash, confirmations(), tokens(), restoration()])
    if (seen === this.#lastSeen) return
    const read = tokens().map(({ address }) => address)
    const target = await chain.confirmed(confirmations(), latest)
    const known = books.cursor.get()
    const stands = !known || (target.height >= known.height && (await chain.header(known.height)).hash === known.hash)
    if (known && (!stands || this.#lastSeen === undefined) && (await this.isAnotherChain())) {
      throw new ChainReset(
        `The EVM node is not on the chain that the agent has used (id ${known.chainId}), or that chain was reset. ` +
          'Give the earlier --evm-rpc, or start over with evm.rescan.',
      )
    }
    await this.#checkTokens()
    const { baseFee, tip, surcharge } = await readPrices(chain, latest, PAYMENT_SIZE)
    books.prices.set({ baseFee: String(baseFee), tip: String(tip), surcharge: String(surcharge) })
    const cursor = known ?? (await this.#begin(spends, target))
    if (this.#lastSeen === undefined) await this.#searchGap()
    // A node that is behind has nothing to add.
    if (target.height < cursor.height) return
    if (!stands) await this.#redoUndone(cursor, target)
    const afterHeight = stands ? cursor.height : Math.max(cursor.firstHeight, cursor.height - REREAD_BLOCKS)
    let found = await survey(this.#parts, spends, { afterHeight, cursor }, target)
    // One of the nodes behind an address may be behind the others, and then leaves out logs without a word.
    if (this.#unexplained(spends, found).some(([, amount]) => amount !== 0n)) {
      found = await survey(this.#parts, spends, { afterHeight, cursor }, target)
    }
    if (found.isBlind && restoration() !== undefined) {
      books.gap.set({ afterHeight: books.gap.get()?.afterHeight ?? afterHeight, lastHeight: target.height })
    }
    const { height, hash, timeMs } = target
    this.#record(spends, found, { ...cursor, height, hash, timeMs, tokens: read })
    this.#lastSeen = seen
  }

  async isAnotherChain(): Promise<boolean> {
    const { chain, books } = this.#parts
    const cursor = books.cursor.get()
    return (
      cursor !== undefined && ((await chain.id()) !== cursor.chainId || (await chain.header(0)).hash !== cursor.genesis)
    )
  }

  async #checkTokens(): Promise<void> {
    const { chain, tokens } = this.#parts
    const listed = JSON.stringify(tokens())
    if (listed === this.#checkedTokens) return
    for (const { symbol, address, decimals } of tokens()) {
      const isThere = await chain.hasCode(address)
      const its = isThere ? await unlessRefused(chain.tokenNumber(address, 'decimals', [])) : undefined
      if (its === BigInt(decimals)) continue
      const problem = its === undefined ? 'is no token on this chain' : `has ${its} decimals, not ${decimals}`
      throw new AgentError('invalid_argument', `${symbol} at ${shown(address)} ${problem}. Correct evm_tokens.`)
    }
    this.#checkedTokens = listed
  }

  /** Opens the books: at an early block if the keys may have been used, so that what they did is then found. */
  async #begin(spends: Spends, target: Header): Promise<Cursor> {
    const { chain, self, restoration } = this.#parts
    const mayHavePast = restoration() !== undefined || (await chain.nonce(self, target.height)) > 0
    const earlyHeight = mayHavePast ? await lookBackHeight(chain, target) : target.height
    // If the node has pruned that block's state, a restored home still reads the logs from there on.
    const unknown = restoration() === undefined ? undefined : { nonce: 0, balances: new Map(), spenders: [] }
    const early = mayHavePast ? ((await unlessRefused(readAccount(this.#parts, earlyHeight))) ?? unknown) : undefined
    const account = early ?? (await readAccount(this.#parts, target.height))
    const { height, hash, timeMs } = early ? await chain.header(earlyHeight) : target
    const origin = { chainId: await chain.id(), genesis: (await chain.header(0)).hash, firstHeight: height }
    const cursor = { ...origin, height, hash, timeMs, nonce: account.nonce, tokens: [] }
    this.#record(
      spends,
      { account, arrivals: [], made: [], departures: [], authorizations: [], isBlind: mayHavePast && !early },
      cursor,
    )
    return cursor
  }

  /** It is tried at each start and each rescan, since the node may now be one that keeps old states. */
  async #searchGap(): Promise<void> {
    const { books } = this.#parts
    const gap = books.gap.get()
    const made = gap && (await unlessRefused(madeBetween(this.#parts, gap.afterHeight, gap.lastHeight)))
    if (!made) return
    for (const one of made) books.addMade(one)
    books.gap.set(undefined)
  }

  /** A payment that is in the books as made must be made, so one that a deep reorganisation undid is sent again. */
  async #redoUndone(cursor: Cursor, target: Header): Promise<void> {
    const { chain, books, self } = this.#parts
    const nonce = await chain.nonce(self, target.height)
    const signed = nonce < cursor.nonce ? books.landed(nonce) : undefined
    if (!signed) return
    await unlessRefused(chain.submit(signed))
    const advice = 'The agent has sent it again, and spends nothing more until it is back. Raise evm_confirmations.'
    throw new AgentError('unavailable', `The EVM chain has undone a confirmed transaction. ${advice}`)
  }

  #verdicts(spends: Spends, { account, receipt, made, authorizations, isBlind }: Survey): SpendEvent[] {
    const { books, self, tokens } = this.#parts
    const madeFor = (key: string) => {
      const { reference } = actionSchema.parse(spends.get(key).action)
      return made.find((one) => one.reference === reference)
    }
    const verdicts = authorizations.map((end) => verdictOnAuthorization(spends.get(end.key), end, madeFor(end.key)))
    const attempt = books.attempt.get()
    if (!attempt || attempt.nonce >= account.nonce) return verdicts
    const spend = spends.get(attempt.key)
    const earlier = madeFor(attempt.key)
    if (receipt) return [...verdicts, verdictOnReceipt(spend, receipt, self)]
    if (earlier) return [...verdicts, verdictOnMade(spend, earlier)]
    if (isBlind && leavesNoLog(actionSchema.parse(spend.action), tokens()))
      return [...verdicts, verdictInTheDark(spend)]
    const reason = 'Another transaction of the same account took its place. Nothing was spent.'
    return [...verdicts, { type: 'dropped', key: attempt.key, reason }]
  }

  /** What the books would hold of each asset after all that the survey has found. */
  #expected(spends: Spends, found: Survey): Map<string, bigint> {
    const balances = new Map(Object.entries(this.#parts.books.balances.get() ?? {}).map(([a, b]) => [a, BigInt(b)]))
    const add = (asset: string, amount: bigint): unknown => balances.set(asset, (balances.get(asset) ?? 0n) + amount)
    for (const { asset, amount } of found.arrivals) add(asset, amount)
    for (const { asset, amount } of found.departures) add(asset, -amount)
    for (const verdict of this.#verdicts(spends, found)) {
      const cost = verdict.type === 'landed' || verdict.type === 'failed' ? verdict.cost : undefined
      add(assetOf(actionSchema.parse(spends.get(verdict.key).action)), -(cost?.amount ?? 0n))
      add(ETH.symbol, -(cost?.fee ?? 0n))
    }
    return balances
  }

  #unexplained(spends: Spends, found: Survey): [string, bigint][] {
    const expected = this.#expected(spends, found)
    return [...found.account.balances].map(([asset, balance]) => [asset, balance - (expected.get(asset) ?? 0n)])
  }

  /** It has no `await`, so the books and all that they report are one commit. */
  #record(spends: Spends, found: Survey, cursor: Cursor): void {
    const { books, emit, restoration } = this.#parts
    const { account, receipt, isBlind } = found
    const [verdicts, unexplained] = [this.#verdicts(spends, found), this.#unexplained(spends, found)]
    const balances = [...this.#expected(spends, found), ...account.balances]
    const attempt = books.attempt.get()
    const landed = attempt?.tries.find(({ hash }) => hash === receipt?.hash)
    const lost = unexplained.flatMap(([asset, rest]) => {
      const seen = sumOf(found.departures.flatMap((one) => (one.asset === asset ? one.amount : [])))
      const amount = seen + atLeastZero(-rest)
      return amount > 0n ? [{ asset, amount }] : []
    })
    const isOpening = books.cursor.get() === undefined

    books.cursor.set({ ...cursor, nonce: account.nonce })
    books.balances.set(Object.fromEntries(balances.map(([asset, balance]) => [asset, String(balance)])))
    if (attempt && landed) books.addLanded(attempt.nonce, landed.signed)
    if (attempt && attempt.nonce < account.nonce) books.attempt.set(undefined)
    if (!books.attempt.get()) books.spenders.set(account.spenders)
    for (const made of found.made) books.addMade(made)
    for (const { key } of found.authorizations) books.closeAuthorization(key)
    const losses = books.losses.get() ?? { lastId: 0, blindId: 0 }
    const mayHaveLost = isBlind || losses.restoration !== restoration() || lost.length > 0
    books.losses.set({
      lastId: mayHaveLost ? spends.lastId() : losses.lastId,
      blindId: isBlind ? spends.lastId() : losses.blindId,
      restoration: restoration(),
    })

    for (const { id, asset, amount, from, reference: claimed } of found.arrivals) {
      const reference = claimed && !books.hasArrived(claimed) ? claimed : undefined
      books.addIncome(id, reference, asset, amount)
      const income = { asset, amount, from: shown(from), description: 'a direct payment', reference, isWhole: true }
      emit({ type: 'income', income })
    }
    const description = isOpening
      ? 'funds that the account held already'
      : 'funds from a contract, an unused allowance or a change of the chain'
    for (const [asset, amount] of unexplained) {
      if (amount > 0n) emit({ type: 'income', income: { asset, amount, description, isWhole: false } })
      if (isBlind) emit({ type: 'loss', asset, amount: 'unknown' })
    }
    for (const loss of lost) emit({ type: 'loss', ...loss })
    for (const verdict of verdicts) emit(verdict)
  }
}
