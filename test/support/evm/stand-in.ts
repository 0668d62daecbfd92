// An EVM chain inside the process, for virtual time. It knows ETH and one token, and runs no bytecode. The tests in
// test/contracts/evm-rail.test.ts and test/networks/evm run on it and on anvil alike.
import {
  decodeFunctionData,
  encodeFunctionResult,
  keccak256,
  numberToHex,
  pad,
  parseTransaction,
  recoverTransactionAddress,
  recoverTypedDataAddress,
  serializeSignature,
  toBytes,
} from 'viem'
import { least } from '../../../src/base/values/amount.ts'
import { typedAuthorization } from '../../../src/networks/evm/authorization.ts'
import { Refusal } from '../../../src/networks/evm/rpc.ts'
import { AUTHORIZATION_USED, TRANSFER } from '../../../src/networks/evm/token-logs.ts'
import { CHAIN_ID, ETHER, FAUCET, FIXTURE_ABI, GWEI, lower, TOKEN } from './chain-tools.ts'

const DOMAIN = { name: 'USD Coin', version: '2', chainId: CHAIN_ID, verifyingContract: TOKEN }
const hex = numberToHex

/** Numbers by name, such as `ether 0x…`. */
type State = Map<string, bigint>

class Reverted extends Error {}

export class StandInChain {
  baseFee = GWEI
  automine = true
  readonly blocks = []
  /** Signed transactions that wait for a block. */
  pool = []
  readonly #now: () => number
  #leadMs = 0
  #made = 0
  readonly #name: string

  constructor(now: () => number, name = 'chain') {
    this.#now = now
    this.#name = name
    this.#seal(new Map([[`ether ${lower(FAUCET.address)}`, 1_000_000n * ETHER]]), [])
  }

  /** A number as of the newest block. */
  read(name: string): bigint {
    return this.blocks.at(-1).state.get(name) ?? 0n
  }

  /** Makes a block in which someone has more than before, with no transaction. */
  grant(name: string, amount: bigint) {
    this.#seal(new Map(this.blocks.at(-1).state).set(name, this.read(name) + amount), [])
  }

  mine() {
    const state: State = new Map(this.blocks.at(-1).state)
    const mined = []
    for (const one of this.pool.toSorted((a, b) => a.nonce - b.nonce)) {
      if (one.nonce !== Number(state.get(`nonce ${one.from}`) ?? 0) || one.price < this.baseFee) continue
      const price = least(one.price, this.baseFee + one.tip)
      const gasUsed = gasOf(one)
      add(state, `nonce ${one.from}`, 1n)
      add(state, `ether ${one.from}`, -gasUsed * price)
      const logs = this.#try(state, one)
      mined.push({ ...one, paidPrice: price, gasUsed, succeeded: logs !== undefined, logs: logs ?? [] })
    }
    this.pool = this.pool.filter(({ from, nonce }) => nonce >= (state.get(`nonce ${from}`) ?? 0))
    this.#seal(state, mined)
  }

  /** Replaces the newest blocks by empty ones, and returns the transactions that they held. */
  reorganise(depth: number) {
    const undone = this.blocks.splice(-depth).flatMap(({ transactions }) => transactions)
    for (let left = depth; left > 0; left--) this.#seal(this.blocks.at(-1).state, [])
    return undone
  }

  rpc = async (method: string, params) => {
    const refuse = (words: string) => {
      throw new Refusal(method, -32_000, words)
    }
    const [first, second] = params
    const stateAt = (tag) => this.#block(tag)?.state ?? refuse('unknown block')
    switch (method) {
      case 'eth_chainId':
        return hex(CHAIN_ID)
      case 'eth_maxPriorityFeePerGas':
        return hex(GWEI)
      case 'eth_getCode':
        return lower(first) === TOKEN ? '0x60' : '0x'
      case 'eth_getBalance':
        return hex(stateAt(second).get(`ether ${lower(first)}`) ?? 0)
      case 'eth_getTransactionCount': {
        const waiting = second === 'pending' ? this.pool.filter(({ from }) => from === lower(first)) : []
        const mined = Number(stateAt(second).get(`nonce ${lower(first)}`) ?? 0)
        return hex(Math.max(mined, ...waiting.map(({ nonce }) => nonce + 1)))
      }
      case 'eth_getBlockByNumber': {
        const block = this.#block(first)
        return block ? { ...block.header, transactions: block.transactions.map(shownTransaction) } : null
      }
      case 'eth_getTransactionByHash': {
        const found = this.#mined(first) ?? this.pool.find(({ hash }) => hash === first)
        return found ? shownTransaction(found) : null
      }
      case 'eth_getTransactionReceipt':
        return this.#mined(first)?.receipt ?? null
      case 'eth_getLogs':
        return this.blocks
          .slice(Number(first.fromBlock), Number(first.toBlock) + 1)
          .flatMap(({ transactions }) => transactions.flatMap(({ receipt }) => receipt.logs))
          .filter(({ topics }) => first.topics.every((want, place) => !want || [want].flat().includes(topics[place])))
      case 'eth_call':
        return lower(first.to) === TOKEN ? view(stateAt(second), first.data) : '0x'
      case 'eth_estimateGas': {
        const call = await withAuthorizer({ ...first, value: BigInt(first.value) })
        return this.#try(new Map(stateAt('latest')), call) ? hex(gasOf(call)) : refuse('execution reverted')
      }
      case 'eth_sendRawTransaction':
        return this.#take(await opened(first), refuse)
      case 'evm_mine':
        return this.mine()
      case 'evm_setAutomine':
        this.automine = first
        return null
      case 'evm_increaseTime':
        this.#leadMs += first * 1000
        return null
      case 'anvil_setNextBlockBaseFeePerGas':
        this.baseFee = BigInt(first)
        return null
      case 'anvil_reorg':
        return void this.reorganise(first)
      default:
        return refuse('method not found')
    }
  }

  #take(given, refuse) {
    const { from, nonce, price, tip, gas, value, hash } = given
    if (nonce < this.read(`nonce ${from}`)) refuse('nonce too low')
    if (price < this.baseFee) refuse('max fee per gas less than block base fee')
    if (gas * price + value > this.read(`ether ${from}`)) refuse('insufficient funds')
    const rival = this.pool.find((one) => one.from === from && one.nonce === nonce)
    if (rival?.hash === hash) refuse('already imported')
    // As geth does. anvil asks for less.
    if (rival && (price * 10n < rival.price * 11n || tip * 10n < rival.tip * 11n)) refuse('replacement underpriced')
    this.pool = [...this.pool.filter((one) => one !== rival), given]
    if (this.automine) this.mine()
    return hash
  }

  /** Returns the call's logs, or nothing if it is reverted. */
  #try(state: State, call) {
    const trial = new Map(state)
    try {
      const logs = run(trial, call, this.#nextSecond())
      for (const [name, number] of trial) state.set(name, number)
      return logs
    } catch (error) {
      if (!(error instanceof Reverted)) throw error
    }
  }

  #nextSecond() {
    return Math.floor((this.#now() + this.#leadMs) / 1000)
  }

  #seal(state: State, mined) {
    const blockNumber = hex(this.blocks.length)
    let logIndex = 0
    const transactions = mined.map((one) => {
      const place = { transactionHash: one.hash, blockNumber }
      const logs = one.logs.map((log) => ({ ...log, ...place, address: TOKEN, logIndex: hex(logIndex++) }))
      const costs = { gasUsed: hex(one.gasUsed), effectiveGasPrice: hex(one.paidPrice) }
      return { ...one, receipt: { ...place, ...costs, status: hex(Number(one.succeeded)), logs } }
    })
    const hash = keccak256(toBytes(`${this.#name} ${this.#made++}`))
    const header = { number: blockNumber, hash, timestamp: hex(this.#nextSecond()), baseFeePerGas: hex(this.baseFee) }
    this.blocks.push({ header, state, transactions, atMs: this.#now() })
  }

  #block(tag: string) {
    return tag === 'latest' || tag === 'pending' ? this.blocks.at(-1) : this.blocks[Number(tag)]
  }

  #mined(hash: string) {
    return this.blocks.flatMap(({ transactions }) => transactions).find((one) => one.hash === hash)
  }
}

const gasOf = ({ to }) => (to === TOKEN ? 60_000n : 25_000n)

function shownTransaction({ hash, from, to, nonce, value, data, accessList }) {
  return { hash, from, to, nonce: hex(nonce), value: hex(value), input: data, accessList }
}

async function opened(signed) {
  const { to, nonce = 0, gas, value = 0n, data = '0x', accessList, ...fees } = parseTransaction(signed)
  const from = lower(await recoverTransactionAddress({ serializedTransaction: signed }))
  const [price, tip] = [fees.maxFeePerGas ?? 0n, fees.maxPriorityFeePerGas ?? 0n]
  return withAuthorizer({
    hash: keccak256(signed),
    from,
    to: lower(to),
    nonce,
    gas,
    value,
    data,
    accessList,
    price,
    tip,
  })
}

/** Blocks are made without waiting, so the signature in a call is read beforehand. */
async function withAuthorizer(call) {
  const decoded = call.to === TOKEN ? decodeFunctionData({ abi: FIXTURE_ABI, data: call.data }) : undefined
  if (decoded?.functionName !== 'transferWithAuthorization') return call
  const [from, to, value, validAfter, validBefore, nonce, v, r, s] = decoded.args
  const typed = typedAuthorization(DOMAIN, { from, to, value, validAfter, validBefore, nonce })
  const signature = serializeSignature({ r, s, v: BigInt(v) })
  return { ...call, authorizer: lower(await recoverTypedDataAddress({ ...typed, signature })) }
}

function add(state: State, name: string, amount: bigint) {
  const sum = (state.get(name) ?? 0n) + amount
  if (sum < 0n) throw new Reverted()
  state.set(name, sum)
}

function view(state: State, data) {
  const { functionName, args = [] } = decodeFunctionData({ abi: FIXTURE_ABI, data })
  const [owner, nonce] = args.map(lower)
  const answers = {
    ...DOMAIN,
    decimals: 6,
    balanceOf: state.get(`token ${owner}`) ?? 0n,
    authorizationState: state.has(`used ${owner} ${nonce}`),
  }
  return encodeFunctionResult({ abi: FIXTURE_ABI, functionName, result: answers[functionName] })
}

function run(state: State, { from: sender, to: target, value, data, authorizer }, second: number) {
  add(state, `ether ${sender}`, -value)
  add(state, `ether ${target}`, value)
  if (target !== TOKEN) return []
  function transfer(from, to, amount) {
    if (from) add(state, `token ${from}`, -amount)
    add(state, `token ${lower(to)}`, amount)
    return { topics: [TRANSFER, pad(from ?? '0x'), pad(lower(to))], data: pad(hex(amount)) }
  }
  const { functionName, args } = decodeFunctionData({ abi: FIXTURE_ABI, data })
  if (functionName === 'mint') return [transfer(undefined, ...args)]
  if (functionName === 'transfer') return [transfer(sender, ...args)]
  if (functionName !== 'transferWithAuthorization') throw new Reverted()
  const [from, to, amount, validAfter, validBefore, nonce] = args
  const used = `used ${lower(from)} ${nonce}`
  if (authorizer !== lower(from) || state.has(used) || second <= validAfter || second >= validBefore)
    throw new Reverted()
  state.set(used, 1n)
  return [{ topics: [AUTHORIZATION_USED, pad(authorizer), nonce], data: '0x' }, transfer(authorizer, to, amount)]
}
