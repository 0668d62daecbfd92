// The entry to this folder. Only an agent that was given an EVM node loads it, and with it viem.
import { SECOND_MS } from '../../base/async/clock.ts'
import { ETH, USDC } from '../../base/values/amount.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Spending } from '../../core/payments/spending.ts'
import type { WebPayer } from '../../core/payments/web-payer.ts'
import { EvmRail } from '../../networks/evm/evm-rail.ts'
import { httpRpc, type Rpc } from '../../networks/evm/rpc.ts'
import { addEvmHealth } from './health.ts'
import { defineEvmSettings } from './settings.ts'
import { addStrategySkills } from './strategies.ts'
import { addWalletSkills } from './wallet-skills.ts'
import { addWatcherSkills } from './watchers.ts'
import { X402Buyer } from './x402/buyer.ts'
import { X402Seller } from './x402/seller.ts'

/** Tests give a chain of their own, and a quicker pace. */
export type EvmNode = { url: string; rpc?: Rpc; pollMs?: number }

/** A transaction is sent again after this many of the shortest waits between two looks. */
const POLLS_BEFORE_RESENDING = 30

/** Adds the EVM rail, the `evm.*` skills and x402. Wire it after the strategies of LEZ, whose kill switch it shares. */
export function addEvm(
  core: Core,
  spending: Spending,
  { url, rpc = httpRpc(url), pollMs = SECOND_MS }: EvmNode,
): WebPayer {
  const { store, clock, identity, restorations } = core
  const { wallets } = spending
  // The stored list is read before the rail is added, and must not keep the agent from starting.
  const isTaken = (symbol: string): boolean =>
    wallets.find(ETH.symbol) !== undefined && (wallets.find(symbol)?.rail.asset ?? ETH.symbol) !== ETH.symbol
  const settings = defineEvmSettings(core, isTaken)
  const rail = new EvmRail({
    store,
    clock,
    identity,
    rpc,
    host: new URL(url).host,
    tokens: () => settings.tokens.get(),
    confirmations: () => settings.confirmations.get(),
    feeCap: () => settings.feeCap.get(),
    restoration: () => restorations.latest()?.id,
    pollMs,
    inclusionWaitMs: POLLS_BEFORE_RESENDING * pollMs,
  })
  spending.addRail(rail)
  const ports = { core, spending, rail, settings }
  addWalletSkills(ports)
  addEvmHealth(ports)
  addWatcherSkills(ports)
  addStrategySkills(ports)
  new X402Seller(ports)
  spending.prices.set(USDC.symbol, settings.prices)
  spending.web = new X402Buyer(ports)
  return spending.web
}
