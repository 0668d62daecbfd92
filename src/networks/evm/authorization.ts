// Transfers by signature (EIP-3009). This is the only typed data that the agent signs.
import { type Address, encodeFunctionData, type Hex, parseSignature } from 'viem'
import { AgentError } from '../../base/values/errors.ts'
import type { Chain } from './chain.ts'
import { unlessRefused } from './rpc.ts'
import { shown, TOKEN_ABI } from './values.ts'

export type Domain = { name: string; version: string; chainId: number; verifyingContract: Address }

export type Authorization = {
  from: Address
  to: Address
  value: bigint
  validAfter: bigint
  validBefore: bigint
  nonce: Hex
}

const TYPES = {
  TransferWithAuthorization: [
    { name: 'from', type: 'address' },
    { name: 'to', type: 'address' },
    { name: 'value', type: 'uint256' },
    { name: 'validAfter', type: 'uint256' },
    { name: 'validBefore', type: 'uint256' },
    { name: 'nonce', type: 'bytes32' },
  ],
} as const

/** The token itself says under which name it checks signatures. A seller's word on that is never taken. */
export async function domainOf(chain: Chain, chainId: number, token: Address): Promise<Domain> {
  const name = await unlessRefused(chain.tokenText(token, 'name'))
  const version = await unlessRefused(chain.tokenText(token, 'version'))
  if (name !== undefined && version !== undefined) return { name, version, chainId, verifyingContract: token }
  throw new AgentError('unsupported', `The token ${shown(token)} takes no transfers by signature (EIP-3009).`)
}

export function typedAuthorization(domain: Domain, message: Authorization) {
  return { domain, types: TYPES, primaryType: 'TransferWithAuthorization', message } as const
}

/** The call of the token that cashes an authorization. */
export function cashing({ from, to, value, validAfter, validBefore, nonce }: Authorization, signature: Hex): Hex {
  const { r, s, yParity } = parseSignature(signature)
  const args = [from, to, value, validAfter, validBefore, nonce, 27 + yParity, r, s] as const
  return encodeFunctionData({ abi: TOKEN_ABI, functionName: 'transferWithAuthorization', args })
}
