import { type Address, type Hex, pad, toEventSelector } from 'viem'
import type { Log } from './chain.ts'

export const TRANSFER = toEventSelector('Transfer(address,address,uint256)')
export const AUTHORIZATION_USED = toEventSelector('AuthorizationUsed(address,bytes32)')
export const AUTHORIZATION_CANCELED = toEventSelector('AuthorizationCanceled(address,bytes32)')

export type Transfer = { token: Address; from: Address; to: Address; amount: bigint }

export function topicOf(address: Address): Hex {
  return pad(address)
}

export function transferIn({ address, topics: [kind, from, to], data }: Log): Transfer | undefined {
  if (kind !== TRANSFER || !from || !to || data.length !== 66) return undefined
  return { token: address, from: `0x${from.slice(26)}`, to: `0x${to.slice(26)}`, amount: BigInt(data) }
}

export function transfersIn(logs: readonly Log[]): Transfer[] {
  return logs.flatMap((log) => transferIn(log) ?? [])
}

/** The nonce of the authorization that a `Transfer` log carries out, if the token logged one just before it. */
export function authorizationBefore(transfer: Log, logs: readonly Log[]): Hex | undefined {
  const before = logs.find(({ logIndex }) => logIndex === transfer.logIndex - 1)
  const [kind, authorizer, nonce] = before?.address === transfer.address ? before.topics : []
  return kind === AUTHORIZATION_USED && authorizer === transfer.topics[1] ? nonce : undefined
}
