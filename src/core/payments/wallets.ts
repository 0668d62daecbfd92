import { type Asset, formatAmount, LEZ } from '../../base/values/amount.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Rail } from '../../networks/rail.ts'
import type { WalletQueue } from './queue.ts'

/** A rail with its own loop, so that its waits delay no other. */
export type Wallet = { rail: Rail; queue: WalletQueue }

/** The rails that this agent runs, found by the assets that they move. No two assets have the same symbol. */
export class Wallets {
  readonly all: Wallet[] = []

  assets(): Asset[] {
    return this.all.flatMap(({ rail }) => assetsOf(rail))
  }

  /** The asset with this symbol, in any letter case. */
  asset(symbol: string): Asset | undefined {
    return this.assets().find((asset) => asset.symbol.toLowerCase() === symbol.toLowerCase())
  }

  /** The journal can hold spends of a rail that the agent has since been started without. */
  find(asset: string): Wallet | undefined {
    return this.all.find(({ rail }) => assetsOf(rail).some(({ symbol }) => symbol === asset))
  }

  of(asset = LEZ.symbol): Wallet {
    const wallet = this.find(asset)
    if (wallet) return wallet
    const held = this.assets().map(({ symbol }) => symbol)
    throw new AgentError(
      'unsupported',
      `The agent has no wallet for ${asset.slice(0, 32)}. It has: ${held.join(', ')}.`,
    )
  }

  /** An amount for people to read. */
  show(amount: bigint, symbol: string): string {
    const asset = this.asset(symbol)
    return asset ? formatAmount(amount, asset) : `${amount} base units of ${symbol}`
  }
}

function assetsOf(rail: Rail): readonly Asset[] {
  return rail.assets?.() ?? [LEZ]
}

/** For output and terms, in which an amount is of LEZ unless its asset is named. */
export function unlessLez(asset: string): string | undefined {
  return asset === LEZ.symbol ? undefined : asset
}
