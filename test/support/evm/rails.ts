import { keccak256 } from 'viem'
import { AgentError } from '../../../src/base/values/errors.ts'
import { EvmRail } from '../../../src/networks/evm/evm-rail.ts'
import { Refusal } from '../../../src/networks/evm/rpc.ts'
import { newIdentity, tempDir, testCore } from '../core.ts'
import { VirtualClock } from '../virtual-clock.ts'
import { sharedAnvil } from './anvil.ts'
import { ETHER, toolsFor, USDC } from './chain-tools.ts'
import { StandInChain } from './stand-in.ts'

export const INCLUSION_WAIT_MS = 1000

export function standInChain(name?: string) {
  return toolsFor(new StandInChain(Date.now, name).rpc)
}

/** By name, functions that each give a test a chain. */
export function bothChains() {
  return { anvil: sharedAnvil(), 'the stand-in': async () => standInChain() }
}

/** The way from agents to a chain. A test can set what becomes of transactions, and answer any call itself. */
export function nodeOf(chain) {
  const node = {
    chain,
    submitted: [],
    fate: (_index: number): { drop?: boolean; loseReply?: boolean } | undefined => undefined,
    answer: (_method: string, _params): unknown => undefined,
    async rpc(method: string, params) {
      const own = await node.answer(method, params)
      if (own !== undefined) return own
      if (method !== 'eth_sendRawTransaction') return node.chain.rpc(method, params)
      const { drop, loseReply } = node.fate(node.submitted.push(params[0]) - 1) ?? {}
      const hash = drop ? keccak256(params[0]) : await node.chain.rpc(method, params)
      if (loseReply) throw new AgentError('unavailable', 'The reply was lost.')
      return hash
    },
  }
  return node
}

/** From now on the node has no state but that of the newest block. */
export function pruneStates(node) {
  node.answer = async (method, params) => {
    const block = params[1]
    if (!['eth_getBalance', 'eth_getTransactionCount', 'eth_call'].includes(method) || !block.startsWith('0x')) return
    const head = await node.chain.rpc('eth_getBlockByNumber', ['latest', false])
    if (block !== head.number) throw new Refusal(method, -32_000, 'missing trie node')
  }
}

/** Rails with nothing above them, on a virtual clock. */
export function evmRails(chain, { confirmations = 1, tokens = [USDC] } = {}) {
  const clock = new VirtualClock()
  const node = nodeOf(chain)
  function start(home, identity, restoration?: string) {
    const { store } = testCore({ home, identity, clock })
    const rail = new EvmRail({
      store,
      clock,
      identity,
      rpc: node.rpc,
      host: 'a test',
      tokens: () => tokens,
      confirmations: () => confirmations,
      feeCap: () => ETHER / 100n,
      restoration: () => restoration,
      pollMs: 10,
      inclusionWaitMs: INCLUSION_WAIT_MS,
    })
    function replace(...next: [string, string?]) {
      store.abandon()
      return start(next[0], identity, next[1]).rail
    }
    return { rail, identity, restart: () => replace(home), restore: () => replace(tempDir(), 'from the phrase') }
  }
  return { clock, node, start: (identity = newIdentity()) => start(tempDir(), identity) }
}

/** An invoice in USDC of the agent with this identity. */
export async function invoiceOf(chain, identity, label: string) {
  const { rail } = evmRails(chain).start(identity)
  await (await rail.open({ lastId: () => 0 })).look()
  return rail.invoice(label, undefined, 'USDC')
}
