import { stringify } from 'lossless-json'
import { fromHex, type Id, littleEndian, parseId, toBase58, toHex, ZERO_ID } from '../../logos/wallet/ids.ts'
import type { ModuleRelease } from '../../logos/wallet/releases/releases.ts'
import type { Account, Ledger } from './ledger.ts'
import { GOVERNANCE_PROGRAM, TRANSFER_PROGRAM } from './programs.ts'
import { TOKEN_PROGRAM, VAULT_PROGRAM } from './stock-programs.ts'

/** The sequencer refuses to send a larger reply. */
export const MAX_REPLY_BYTES = 10 * 1024 * 1024

type Chain = { release: ModuleRelease; baseFee: bigint }

class RpcError extends Error {
  constructor(readonly code: number) {
    super(`error ${code}`)
  }
}

/** On 0.5 the balance is the shard of the all-zero program, and is absent when it is 0. */
export function shardsOf({ balance, data }: Pick<Account, 'balance' | 'data'>): [Id, string][] {
  return Object.entries(balance > 0n ? { [ZERO_ID]: toHex(littleEndian(balance, 16)), ...data } : data)
}

/** Answers the sequencer's JSON-RPC reads. */
export function answer(ledger: Ledger, rules: Chain, body: string): string {
  const { id, method, params } = JSON.parse(body) as { id: unknown; method: string; params: unknown[] }
  try {
    return stringify({ jsonrpc: '2.0', id, result: resultOf(ledger, rules, method, params) ?? null }) ?? ''
  } catch (error) {
    const { code, message } = error instanceof RpcError ? error : new RpcError(-32602)
    return JSON.stringify({ jsonrpc: '2.0', id, error: { code, message } })
  }
}

function resultOf(ledger: Ledger, { release, baseFee }: Chain, method: string, [first, second]: unknown[]): unknown {
  switch (method) {
    case 'getLastBlockId':
      return ledger.height()
    case 'getBlock':
      return ledger.block(Number(first))?.toString('base64')
    case 'getBlockRange':
      if (ledger.encodedBytes(Number(first), Number(second)) > MAX_REPLY_BYTES) throw new RpcError(-32008)
      return Array.from({ length: Number(second) - Number(first) + 1 }, (_, offset) => {
        const raw = ledger.block(Number(first) + offset)
        if (!raw) throw new RpcError(-31999)
        return raw.toString('base64')
      })
    case 'getTransaction': {
      const found = ledger.transaction(String(first))
      return found && [found.wire.toString('base64'), found.height]
    }
    case 'getAccount': {
      const id = parseId(String(first))
      if (toBase58(id) !== first) throw new RpcError(-32602)
      const account = ledger.account(id)
      const { nonce, balance, owner, data } = account
      if (release === '0.4')
        return { program_owner: wordsOf(owner), balance, data: [...fromHex(data[owner] ?? '')], nonce }
      const shards = shardsOf(account).map(([program, shard]) => [toBase58(program), [...fromHex(shard)]])
      if (release === '0.6')
        return ledger.hasAccount(id) ? { nonce, data: { actor_states: Object.fromEntries(shards) } } : null
      return { nonce, data: { shards: Object.fromEntries(shards) } }
    }
    case 'getProgramIds': {
      const listed = { authenticated_transfer: wordsOf(TRANSFER_PROGRAM), governance: wordsOf(GOVERNANCE_PROGRAM) }
      return release === '0.4' ? { ...listed, token: wordsOf(TOKEN_PROGRAM), vault: wordsOf(VAULT_PROGRAM) } : listed
    }
  }
  if (method === 'getSequencerStatus' && release === '0.6') return { state: 'online', height: ledger.height() }
  if (method === 'getRecoveryBinding' && release === '0.6') {
    if (first === undefined) throw new RpcError(-32602)
    return null
  }
  if (method !== 'getFeeState' || release === '0.4') throw new RpcError(-32601)
  const prices = ['exec', 'stor'].flatMap((kind) => [
    `base_fee_${kind}`,
    `next_base_fee_${kind}_floor`,
    `next_base_fee_${kind}_ceiling`,
  ])
  return { height: ledger.height(), ...Object.fromEntries(prices.map((price) => [price, baseFee])) }
}

function wordsOf(id: Id): number[] {
  return Array.from({ length: 8 }, (_, index) => fromHex(id).readUInt32LE(index * 4))
}
