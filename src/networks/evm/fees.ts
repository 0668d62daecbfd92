import { encodeFunctionData, parseAbi } from 'viem'
import { least } from '../../base/values/amount.ts'
import type { Chain, Header } from './chain.ts'
import { unlessRefused } from './rpc.ts'

/** Chains of the OP Stack, such as Base, charge beside the gas. This contract says how much. Elsewhere it has no code. */
const FEE_ORACLE = '0x420000000000000000000000000000000000000f'
const ORACLE_ABI = parseAbi([
  'function getL1FeeUpperBound(uint256) view returns (uint256)',
  'function getOperatorFee(uint256) view returns (uint256)',
])

/** What a transaction takes beside its call, in bytes, and what its marks take in gas. */
const ENVELOPE_BYTES = 250
const MARKS_GAS = 10_000n

/** Enough for a transfer of a token, or of ETH to a contract. */
export const PAYMENT_SIZE = { gas: 130_000n, dataBytes: 68 }

export type Size = typeof PAYMENT_SIZE

/** `baseFee` and `tip` are for each unit of gas, and `surcharge` is for the whole transaction. */
export type Prices = { baseFee: bigint; tip: bigint; surcharge: bigint }

export function gasLimitFor(estimate: bigint): bigint {
  return estimate + estimate / 4n + MARKS_GAS
}

export async function readPrices(chain: Chain, { baseFee }: Header, { gas, dataBytes }: Size): Promise<Prices> {
  async function ask(functionName: (typeof ORACLE_ABI)[number]['name'], size: bigint): Promise<bigint> {
    const data = encodeFunctionData({ abi: ORACLE_ABI, functionName, args: [size] })
    const answer = await unlessRefused(chain.call({ to: FEE_ORACLE, data }))
    return answer === undefined || answer === '0x' ? 0n : BigInt(answer)
  }
  const dataFee = await ask('getL1FeeUpperBound', BigInt(dataBytes + ENVELOPE_BYTES))
  const operatorFee = dataFee > 0n ? await ask('getOperatorFee', gas) : 0n
  // A transaction cannot cap these two, so they get a margin.
  return { baseFee, tip: await chain.tip(), surcharge: 2n * (dataFee + operatorFee) }
}

/** The least with which a transaction can enter a block now. */
export function leastFee({ baseFee, tip, surcharge }: Prices, gas: bigint): bigint {
  return gas * (baseFee + tip) + surcharge
}

/** The price that a first try offers, so that it still lands if the base fee doubles. */
export function firstPrice({ baseFee, tip }: Prices): bigint {
  return 2n * baseFee + tip
}

/** What to reserve: twice the first try, so that a stuck one can be raised, and never more than the cap. */
export function feeToReserve(prices: Prices, gas: bigint, cap: bigint): bigint {
  return least(cap, 2n * (gas * firstPrice(prices) + prices.surcharge))
}

/** A node takes a replacement only if both of its prices are over a tenth higher. */
export function raised(price: bigint): bigint {
  return price + price / 8n + 1n
}
