import { type Address, getAddress, type Hex, isAddress, parseAbi, zeroAddress } from 'viem'
import * as z from 'zod'
import type { Asset } from '../../base/values/amount.ts'

/** An ERC-20 token that the owner has listed. */
export type Token = Asset & { address: Address }

export const TOKEN_ABI = parseAbi([
  'function name() view returns (string)',
  'function version() view returns (string)',
  'function decimals() view returns (uint8)',
  'function balanceOf(address) view returns (uint256)',
  'function allowance(address, address) view returns (uint256)',
  'function transfer(address, uint256) returns (bool)',
  'function approve(address, uint256) returns (bool)',
  'function authorizationState(address, bytes32) view returns (bool)',
  'function transferWithAuthorization(address, address, uint256, uint256, uint256, bytes32, uint8, bytes32, bytes32)',
  'event Transfer(address indexed from, address indexed to, uint256 value)',
  'event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce)',
  'event AuthorizationCanceled(address indexed authorizer, bytes32 indexed nonce)',
])

export const hexSchema = z
  .string()
  .regex(/^0x[0-9a-f]*$/i)
  .transform((hex) => hex.toLowerCase() as Hex)

/** 32 bytes. */
export const wordSchema = z.string().length(66, 'Expected 0x and 64 hex digits.').pipe(hexSchema)

/** An address as a person gives it. Mixed case is a checksum (EIP-55), and must be right. It yields lower case. */
export const evmAddressSchema = z
  .string()
  .trim()
  .regex(/^0x[0-9a-f]{40}$/i, { error: 'Expected an EVM address: 0x and 40 hex digits.', abort: true })
  .refine((given) => !/[a-f]/.test(given) || isAddress(given), 'The address fails its checksum, so it is mistyped.')
  .refine((given) => given.toLowerCase() !== zeroAddress, 'Whatever is sent to the zero address is lost.')
  .transform((given) => given.toLowerCase() as Address)

/** Addresses are kept in lower case, and shown with their checksum. */
export function shown(address: string): Address {
  return getAddress(address)
}
