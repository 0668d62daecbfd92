// Reads what happened to the account between two blocks. It stores nothing.
import type { Address, Hex } from 'viem'
import { DAY_MS, SECOND_MS } from '../../base/async/clock.ts'
import { ETH } from '../../base/values/amount.ts'
import type { Spends } from '../rail.ts'
import { actionSchema, digestOfCall, marksIn, proofOf, referenceOfAuthorization, tokenCall } from './action.ts'
import type { Cursor, Made, Spenders } from './books.ts'
import type { Chain, Header, Log, Receipt, Transaction } from './chain.ts'
import type { Parts } from './parts.ts'
import { unlessRefused } from './rpc.ts'
import {
  AUTHORIZATION_CANCELED,
  AUTHORIZATION_USED,
  authorizationBefore,
  TRANSFER,
  type Transfer,
  topicOf,
  transferIn,
  transfersIn,
} from './token-logs.ts'

/** How far back a restored home looks for what its keys have done: both this many blocks and this long. */
const LOOK_BACK = { blocks: 1_500_000, ms: 35 * DAY_MS }

/** `balances` leave out what spenders may still take, and `spenders` are those who may take anything. */
export type Account = { nonce: number; balances: Map<string, bigint>; spenders: Spenders }
export type Arrival = { id: string; asset: string; amount: bigint; from: Address; reference?: Hex }
export type AuthorizationEnd = { key: string; end: 'used' | 'canceled' | 'expired'; hash?: Hex }

export interface Survey {
  account: Account
  arrivals: Arrival[]
  made: Made[]
  /** What transactions and authorizations that this home did not make are seen to have taken. */
  departures: { asset: string; amount: bigint }[]
  /** The receipt of the try that landed, if the transaction under way has ended in one of its own. */
  receipt?: Receipt
  authorizations: AuthorizationEnd[]
  /** The account has sent transactions that could not be found. */
  isBlind: boolean
}

type Point = { height: number; nonce: number; ether: bigint }

export async function readAccount({ chain, books, self, tokens }: Parts, height: number): Promise<Account> {
  const balances = new Map([[ETH.symbol, await chain.balance(self, height)]])
  const spenders: Spenders = []
  for (const { symbol, address } of tokens()) {
    let balance = await chain.tokenNumber(address, 'balanceOf', [self], height)
    for (const known of (books.spenders.get() ?? []).filter(({ token }) => token === address)) {
      const allowance = await chain.tokenNumber(address, 'allowance', [self, known.spender], height)
      if (allowance > 0n) spenders.push(known)
      balance -= allowance
    }
    balances.set(symbol, balance)
  }
  return { nonce: await chain.nonce(self, height), balances, spenders }
}

export async function lookBackHeight(chain: Chain, { height, timeMs }: Header): Promise<number> {
  const spanMs = timeMs - (await chain.header(Math.max(0, height - LOOK_BACK.blocks))).timeMs
  return Math.max(0, height - Math.ceil(LOOK_BACK.blocks * Math.max(1, LOOK_BACK.ms / Math.max(1, spanMs))))
}

/** What the account has made in the blocks after `afterHeight`, up to `lastHeight`. A node that has pruned them refuses. */
export async function madeBetween(parts: Parts, afterHeight: number, lastHeight: number): Promise<Made[]> {
  const made: Made[] = []
  for (const transaction of await ownTransactions(parts, afterHeight, await pointAt(parts, lastHeight))) {
    if (transaction.from === parts.self) made.push(...madeBy(transaction, await parts.chain.receipt(transaction.hash)))
  }
  return made
}

/** Covers the blocks after `afterHeight`, up to `target`. */
export async function survey(
  parts: Parts,
  spends: Spends,
  { afterHeight, cursor }: { afterHeight: number; cursor: Cursor },
  target: Header,
): Promise<Survey> {
  const { chain, books, self } = parts
  const account = await readAccount(parts, target.height)
  const now = { height: target.height, nonce: account.nonce, ether: account.balances.get(ETH.symbol) ?? 0n }
  const attempt = books.attempt.get()
  const tries = attempt && attempt.nonce < now.nonce ? attempt.tries : []
  let receipt: Receipt | undefined
  for (const { hash } of tries) receipt ??= await chain.findReceipt(hash)
  if (receipt && receipt.height > target.height) receipt = undefined

  const sentValue = receipt?.succeeded ? (await chain.transaction(receipt.hash)).value : 0n
  const knownNonce = cursor.nonce
  const hasForeignNonce = now.nonce > knownNonce + (receipt ? 1 : 0)
  const isExplained = !hasForeignNonce && now.ether === books.balance(ETH.symbol) - sentValue - (receipt?.fee ?? 0n)
  const fromStates = isExplained ? [] : await unlessRefused(ownTransactions(parts, afterHeight, now))

  const address = parts.tokens().map((token) => token.address)
  const logsOf = (...topics: (Hex | Hex[] | null)[]): Promise<Log[]> =>
    chain.logs({ address, topics }, afterHeight + 1, target.height)
  // The lost home may have used a token that this one lists only now.
  const added = parts.restoration() === undefined ? [] : address.filter((token) => !cursor.tokens.includes(token))
  const pastHeight = added.length > 0 ? Math.max(cursor.firstHeight, await lookBackHeight(chain, target)) : afterHeight
  const pastLogsOf = (...topics: (Hex | null)[]): Promise<Log[]> =>
    chain.logs({ address: added, topics }, pastHeight + 1, afterHeight)
  // A node that has pruned its states still has its logs.
  const sent = [
    ...(await pastLogsOf(TRANSFER, topicOf(self))),
    ...(fromStates ? [] : await logsOf(TRANSFER, topicOf(self))),
  ]
  const found = [...(fromStates ?? [])]
  for (const hash of new Set(sent.map(({ transactionHash }) => transactionHash))) {
    const transaction = await chain.transaction(hash)
    if (transaction.from === self) found.push(transaction)
  }
  const nonces = [...found.map(({ nonce }) => nonce ?? -1), receipt && attempt ? attempt.nonce : -1]
  const isBlind = !fromStates && new Set(nonces.filter((nonce) => nonce >= knownNonce)).size < now.nonce - knownNonce

  const arrivals: Arrival[] = []
  const made: Made[] = []
  const departures: Survey['departures'] = []
  const departure = ({ token, from, to, amount }: Transfer): Survey['departures'] => {
    const asset = parts.tokens().find(({ address }) => address === token)?.symbol
    return asset && from === self && to !== self ? [{ asset, amount }] : []
  }
  for (const transaction of found) {
    const { hash, from, to, value } = transaction
    if (from !== self) {
      arrivals.push({
        id: hash,
        asset: ETH.symbol,
        amount: value,
        from,
        reference: invoicePaidBy(parts, transaction, ETH.symbol),
      })
      continue
    }
    const its = await chain.receipt(hash)
    made.push(...madeBy(transaction, its))
    if (tries.some((own) => own.hash === hash)) receipt = its
    else if ((transaction.nonce ?? 0) >= knownNonce) {
      departures.push({ asset: ETH.symbol, amount: its.fee + (its.succeeded && to !== self ? value : 0n) })
      // What another contract takes comes out of an allowance, which may have been counted when it was given.
      departures.push(
        ...transfersIn(its.logs)
          .filter(({ token }) => token === to)
          .flatMap(departure),
      )
    }
  }

  const received = [
    ...(await pastLogsOf(TRANSFER, null, topicOf(self))),
    ...(await logsOf(TRANSFER, null, topicOf(self))),
  ]
  for (const log of received) arrivals.push(...(await tokenArrival(parts, log)))
  const ended = await logsOf([AUTHORIZATION_USED, AUTHORIZATION_CANCELED], topicOf(self))
  const authorizations = await endedAuthorizations(parts, spends, ended, target)
  const ownReferences = authorizations.map(({ key }) => spends.get(key).action.reference)
  for (const {
    topics: [, , reference = '0x'],
    transactionHash: hash,
  } of ended) {
    const transfer = await authorizedTransfer(parts, hash, reference)
    if (!transfer || books.made(reference)) continue
    const digest = digestOfCall(tokenCall(transfer.token, 'transfer', transfer.to, transfer.amount))
    made.push({ reference, digest, hash, fee: 0n })
    if (!ownReferences.includes(reference)) departures.push(...departure(transfer))
  }

  await chain.assertStands(target)
  const fresh = arrivals.filter(({ id, amount }) => amount > 0n && !books.hasIncome(id))
  return { account, arrivals: fresh, made, departures, receipt, authorizations, isBlind }
}

function madeBy(transaction: Transaction, { succeeded, fee }: Receipt): Made[] {
  const { hash, to, value, input } = transaction
  const [reference] = marksIn(transaction)
  return succeeded && reference && to
    ? [{ reference, digest: digestOfCall({ to, data: input, value }), hash, fee }]
    : []
}

async function pointAt({ chain, self }: Parts, height: number): Promise<Point> {
  return { height, nonce: await chain.nonce(self, height), ether: await chain.balance(self, height) }
}

/**
 * A node cannot list an account's transactions, and ETH leaves no logs. But each changes the account's nonce or its
 * balance, so halving the range finds their blocks. A node that has pruned those states refuses.
 */
async function ownTransactions(parts: Parts, afterHeight: number, now: Point): Promise<Transaction[]> {
  const { chain, self } = parts
  async function between(low: Point, high: Point): Promise<Transaction[]> {
    if (low.height >= high.height || (low.nonce === high.nonce && low.ether === high.ether)) return []
    if (high.height === low.height + 1) {
      return (await chain.transactionsIn(high.height)).filter(({ from, to }) => from === self || to === self)
    }
    const middle = await pointAt(parts, Math.floor((low.height + high.height) / 2))
    return [...(await between(low, middle)), ...(await between(middle, high))]
  }
  return between(await pointAt(parts, afterHeight), now)
}

function invoicePaidBy({ secretOf }: Parts, transaction: Transaction, asset: string): Hex | undefined {
  const [reference, proof] = marksIn(transaction)
  return reference && proof === proofOf(secretOf(reference, asset), transaction.from) ? reference : undefined
}

export async function tokenArrival(parts: Parts, log: Log): Promise<Arrival[]> {
  const { chain, self, tokens } = parts
  const transfer = transferIn(log)
  const asset = tokens().find(({ address }) => address === log.address)?.symbol
  if (!transfer || !asset || transfer.amount === 0n || transfer.from === self) return []
  const { from, amount } = transfer
  const { logs } = await chain.receipt(log.transactionHash)
  const nonce = authorizationBefore(log, logs)
  const reference = nonce
    ? referenceOfAuthorization(from, nonce)
    : invoicePaidBy(parts, await chain.transaction(log.transactionHash), asset)
  // A log's place in its transaction stays the same when that moves to another block.
  const place = logs.findIndex(({ logIndex }) => logIndex === log.logIndex)
  return [{ id: `${log.transactionHash}/${place}`, asset, amount, from, reference }]
}

/** There is none for an authorization that was canceled. */
async function authorizedTransfer({ chain, self }: Parts, hash: Hex, nonce: Hex): Promise<Transfer | undefined> {
  const { logs } = await chain.receipt(hash)
  return transfersIn(logs.filter((log) => authorizationBefore(log, logs) === nonce)).find(({ from }) => from === self)
}

/** Whatever its payee has answered, an authorization can be cashed until the chain's own time has passed its end. */
async function endedAuthorizations(
  { chain, books, self }: Parts,
  spends: Spends,
  logs: Log[],
  target: Header,
): Promise<AuthorizationEnd[]> {
  const ends: AuthorizationEnd[] = []
  for (const key of books.openAuthorizations()) {
    const action = actionSchema.parse(spends.get(key).action)
    if (action.kind !== 'authorization') continue
    const log = logs.find(({ address, topics }) => address === action.token && topics[2] === action.reference)
    if (log) {
      ends.push({ key, end: log.topics[0] === AUTHORIZATION_USED ? 'used' : 'canceled', hash: log.transactionHash })
    } else if (target.timeMs >= (books.authorization(key)?.valid_before ?? 0) * SECOND_MS) {
      const isUsed = await chain.tokenNumber(
        action.token,
        'authorizationState',
        [self, action.reference],
        target.height,
      )
      ends.push({ key, end: isUsed ? 'used' : 'expired' })
    }
  }
  return ends
}
