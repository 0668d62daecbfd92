// What the agent asks of an EVM node. Contracts are read with a bare `eth_call`, so none can make it fetch a URL.
import {
  type Address,
  type ContractFunctionArgs,
  type ContractFunctionName,
  decodeAbiParameters,
  encodeFunctionData,
  type Hex,
  numberToHex,
} from 'viem'
import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import { Refusal, type Rpc } from './rpc.ts'
import { hexSchema, TOKEN_ABI } from './values.ts'

const quantity = z
  .string()
  .regex(/^0x[0-9a-f]+$/i)
  .transform(BigInt)
const count = quantity.transform(Number)

const headerSchema = z
  .object({ number: count, hash: hexSchema, timestamp: count, baseFeePerGas: quantity })
  .transform(({ number, hash, timestamp, baseFeePerGas }) => ({
    height: number,
    hash,
    timeMs: timestamp * SECOND_MS,
    baseFee: baseFeePerGas,
  }))
export type Header = z.infer<typeof headerSchema>

const transactionSchema = z.object({
  hash: hexSchema,
  from: hexSchema,
  to: hexSchema.nullish(),
  nonce: count.optional(),
  value: quantity.default(0n),
  input: hexSchema.default('0x'),
  accessList: z.array(z.object({ address: hexSchema, storageKeys: z.array(hexSchema) })).nullish(),
})
export type Transaction = z.infer<typeof transactionSchema>

const logSchema = z.object({
  address: hexSchema,
  topics: z.array(hexSchema),
  data: hexSchema,
  blockNumber: count,
  transactionHash: hexSchema,
  logIndex: count,
})
export type Log = z.infer<typeof logSchema>

const receiptSchema = z
  .object({
    transactionHash: hexSchema,
    blockNumber: count,
    status: count,
    gasUsed: quantity,
    effectiveGasPrice: quantity,
    l1Fee: quantity.nullish(),
    logs: z.array(logSchema),
  })
  .transform(({ transactionHash, blockNumber, status, gasUsed, effectiveGasPrice, l1Fee, logs }) => ({
    hash: transactionHash,
    height: blockNumber,
    succeeded: status === 1,
    fee: gasUsed * effectiveGasPrice + (l1Fee ?? 0n),
    logs,
  }))
export type Receipt = z.infer<typeof receiptSchema>

const fullBlockSchema = z.object({ transactions: z.array(transactionSchema) })
const logsSchema = z.array(logSchema)

export type Call = { to: Address; data: Hex; value: bigint }
export type LogFilter = { address: Address[]; topics: (Hex | Hex[] | null)[] }
type At = number | 'latest' | 'pending'
type TokenRead = ContractFunctionName<typeof TOKEN_ABI, 'view'>

const tagOf = (at: At): string => (typeof at === 'number' ? numberToHex(at) : at)

export class Chain {
  readonly #rpc: Rpc

  constructor(rpc: Rpc) {
    this.#rpc = rpc
  }

  id(): Promise<number> {
    return this.#need(count, 'eth_chainId')
  }

  header(at: At): Promise<Header> {
    return this.#need(headerSchema, 'eth_getBlockByNumber', tagOf(at), false)
  }

  /** The newest block that has this many confirmations. A block confirms itself once. */
  async confirmed(confirmations: number, latest?: Header): Promise<Header> {
    const head = latest ?? (await this.header('latest'))
    return confirmations === 1 ? head : this.header(Math.max(0, head.height - confirmations + 1))
  }

  /** Throws if the block was replaced while it was being read, or if the node that now answers lacks it. */
  async assertStands({ height, hash }: Header): Promise<void> {
    if ((await this.header(height)).hash === hash) return
    throw new AgentError('unavailable', 'The EVM chain changed while it was being read. The agent reads it again.')
  }

  async transactionsIn(height: number): Promise<Transaction[]> {
    return (await this.#need(fullBlockSchema, 'eth_getBlockByNumber', tagOf(height), true)).transactions
  }

  transaction(hash: Hex): Promise<Transaction> {
    return this.#need(transactionSchema, 'eth_getTransactionByHash', hash)
  }

  findReceipt(hash: Hex): Promise<Receipt | undefined> {
    return this.#ask(receiptSchema, 'eth_getTransactionReceipt', [hash])
  }

  receipt(hash: Hex): Promise<Receipt> {
    return this.#need(receiptSchema, 'eth_getTransactionReceipt', hash)
  }

  nonce(address: Address, at: At): Promise<number> {
    return this.#need(count, 'eth_getTransactionCount', address, tagOf(at))
  }

  balance(address: Address, at: At): Promise<bigint> {
    return this.#need(quantity, 'eth_getBalance', address, tagOf(at))
  }

  tip(): Promise<bigint> {
    return this.#need(quantity, 'eth_maxPriorityFeePerGas')
  }

  async hasCode(address: Address): Promise<boolean> {
    return (await this.#need(hexSchema, 'eth_getCode', address, 'latest')) !== '0x'
  }

  /** An address with no code answers `0x`. */
  call(call: { from?: Address; to: Address; data: Hex }, at: At = 'latest'): Promise<Hex> {
    return this.#need(hexSchema, 'eth_call', call, tagOf(at))
  }

  /** A number or a flag from a token. One that is not deployed at that block gives 0. */
  async tokenNumber<Name extends TokenRead>(
    token: Address,
    functionName: Name,
    args: ContractFunctionArgs<typeof TOKEN_ABI, 'view', Name>,
    at?: At,
  ): Promise<bigint> {
    const data = encodeFunctionData<readonly unknown[]>({ abi: TOKEN_ABI, functionName, args: args as unknown[] })
    const answer = await this.call({ to: token, data }, at)
    return answer === '0x' ? 0n : BigInt(answer.slice(0, 66))
  }

  async tokenText(token: Address, functionName: 'name' | 'version'): Promise<string> {
    const answer = await this.call({ to: token, data: encodeFunctionData({ abi: TOKEN_ABI, functionName }) })
    return decodeAbiParameters([{ type: 'string' }], answer)[0]
  }

  gas(from: Address, { to, data, value }: Call): Promise<bigint> {
    return this.#need(quantity, 'eth_estimateGas', { from, to, data, value: numberToHex(value) })
  }

  async submit(signed: Hex): Promise<void> {
    await this.#rpc('eth_sendRawTransaction', [signed])
  }

  /** Nodes cap the blocks and the results of one query, each with an error of its own, so any refusal halves the range. */
  async logs(filter: LogFilter, fromHeight: number, toHeight: number): Promise<Log[]> {
    const pages: Log[][] = []
    let span = toHeight - fromHeight + 1
    for (let from = fromHeight; from <= toHeight && filter.address.length > 0; ) {
      const to = Math.min(toHeight, from + span - 1)
      try {
        pages.push(
          await this.#need(logsSchema, 'eth_getLogs', { ...filter, fromBlock: tagOf(from), toBlock: tagOf(to) }),
        )
        from = to + 1
      } catch (error) {
        if (!(error instanceof Refusal) || to === from) throw error
        span = Math.ceil((to - from + 1) / 2)
      }
    }
    return pages.flat()
  }

  async #need<Result>(schema: z.ZodType<Result>, method: string, ...params: unknown[]): Promise<Result> {
    const result = await this.#ask(schema, method, params)
    if (result !== undefined) return result
    throw new AgentError('unavailable', `The EVM node has no answer to ${method} yet. It may be behind the chain.`)
  }

  async #ask<Result>(schema: z.ZodType<Result>, method: string, params: unknown[]): Promise<Result | undefined> {
    const answer = await this.#rpc(method, params)
    if (answer === null || answer === undefined) return undefined
    const parsed = schema.safeParse(answer)
    if (parsed.success) return parsed.data
    throw new AgentError('unavailable', `The answer to ${method} is not that of an EVM node with EIP-1559 fees.`)
  }
}
