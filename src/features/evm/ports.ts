import * as z from 'zod'
import { type Asset, ETH, parseAmount, unitIn } from '../../base/values/amount.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Core } from '../../core/gate/core.ts'
import { executedSpendSchema, heldSpendSchema } from '../../core/payments/skill-spends.ts'
import type { Spending } from '../../core/payments/spending.ts'
import type { EvmRail } from '../../networks/evm/evm-rail.ts'
import type { EvmSettings } from './settings.ts'

/** What every part of this feature is built on. */
export type EvmPorts = { core: Core; spending: Spending; rail: EvmRail; settings: EvmSettings }

export const executedSchema = executedSpendSchema.extend({ asset: z.string(), fee_asset: z.string() })
export const heldSchema = heldSpendSchema.extend({ asset: z.string(), limit_asset: z.string().optional() })
export const spendResultSchema = z.discriminatedUnion('status', [executedSchema, heldSchema])

export const givenAmountSchema = z.union([z.string(), z.number()], 'Expected an amount, such as "2 USDC".')

/** The asset is the one that is named, or else that of the amount's unit. A bare number is in wei. */
export function parseSum(
  rail: EvmRail,
  given: string | number,
  symbol = unitIn(given),
): { asset: Asset; amount: bigint } {
  const wanted = (symbol ?? ETH.symbol).trim().toLowerCase()
  const isMeant = (asset: Asset): boolean =>
    [asset, ...(asset.smallUnits ?? [])].some((unit) => unit.symbol.toLowerCase() === wanted)
  const asset = rail.assets().find(isMeant)
  if (asset) return { asset, amount: parseAmount(given, asset) }
  const held = rail.assets().map((one) => one.symbol)
  const advice = `It holds ${held.join(', ')}. The owner can list more in evm_tokens.`
  throw new AgentError(
    'invalid_argument',
    `The agent holds no ${wanted.slice(0, 32).toUpperCase()} on the EVM chain. ${advice}`,
  )
}
