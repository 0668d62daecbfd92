import { publicName } from '../../src/networks/logos/wallet/ids.ts'
import { evmAgents } from './evm/agents.ts'
import { standInChain } from './evm/rails.ts'

/** The core of an agent that has every built-in skill and setting, with those that need an EVM node or a token. */
export async function coreWithEverySkill() {
  const settings = { lmao: true, lez_tokens: `ACORN=${publicName('ab'.repeat(32))}:2` }
  return (await evmAgents(standInChain()).agent({ isFunded: false, settings })).core
}
