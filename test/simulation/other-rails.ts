// What a run has in common on each rail but that of LEZ itself.
import { EvmStage } from './evm.ts'
import { Random } from './random.ts'
import { TokenStage } from './token.ts'

const MENUS = {
  payments: ['send', 'send', 'send', 'schedule'],
  tasks: ['hire', 'hire', 'send'],
}

export const OTHER_RAILS = {
  evm: { release: '0.5', Stage: EvmStage },
  token: { release: '0.4', Stage: TokenStage },
}

/** A chain, what goes wrong on it, and its witness. It takes the place of `world.chain`. */
export type RailStage = EvmStage | TokenStage

export function railPlanOf(seed: number, rail: string) {
  const { pick, chance } = new Random(`${seed}/${rail} plan`)
  const mishap = chance(0.5) ? pick(['backup', 'backup', 'phrase', 'copy', 'twin', 'absence']) : undefined
  const theme = pick(Object.keys(MENUS))
  const homes = { release: OTHER_RAILS[rail].release, acquainted: true }
  return { homes, rail, endsInPowerCut: chance(0.1), mishap, theme, menu: MENUS[theme] }
}
