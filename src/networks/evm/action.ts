// What a spend does on an EVM chain, and the marks by which its transaction is recognised there.
import { createHmac } from 'node:crypto'
import { type Address, concat, encodeFunctionData, type Hex, hexToBytes, keccak256, numberToHex } from 'viem'
import * as z from 'zod'
import { ETH } from '../../base/values/amount.ts'
import type { Call, Transaction } from './chain.ts'
import { hexSchema, TOKEN_ABI, type Token } from './values.ts'

/** `reference` names the spend on the chain. */
const common = z.object({ to: hexSchema, reference: hexSchema })
const ofToken = common.extend({ asset: z.string(), token: hexSchema })

export const actionSchema = z.discriminatedUnion('kind', [
  /** With no `token` it sends ETH. `secret` is that of the invoice which it pays. */
  ofToken.extend({ kind: z.literal('transfer'), token: hexSchema.optional(), secret: hexSchema.optional() }),
  ofToken.extend({ kind: z.literal('allowance') }),
  /** A signature with which the payee takes the money (EIP-3009). Its nonce is the reference. */
  ofToken.extend({ kind: z.literal('authorization'), seconds: z.number(), resource: hexSchema.optional() }),
  /** The spend's amount is the ETH that goes with it. */
  common.extend({ kind: z.literal('call'), data: hexSchema }),
])
export type EvmAction = z.infer<typeof actionSchema>

export function assetOf(action: EvmAction): string {
  return action.kind === 'call' ? ETH.symbol : action.asset
}

/**
 * Whether only old states of the account, which a node may have pruned, could show that this was done before. A token
 * logs each transfer, and itself takes each authorization once, whether the agent gives it or cashes it.
 */
export function leavesNoLog(action: EvmAction, tokens: readonly Token[]): boolean {
  if (action.kind === 'call') return !tokens.some(({ address }) => address === action.to)
  return action.kind === 'allowance' || action.token === undefined
}

/** For an authorization, this is the transfer that it amounts to. */
export function callOf(action: EvmAction, amount: bigint): Call {
  if (action.kind === 'call') return { to: action.to, data: action.data, value: amount }
  if (!action.token) return { to: action.to, data: '0x', value: amount }
  return tokenCall(action.token, action.kind === 'allowance' ? 'approve' : 'transfer', action.to, amount)
}

export function tokenCall(token: Address, functionName: 'approve' | 'transfer', to: Address, amount: bigint): Call {
  return { to: token, data: encodeFunctionData({ abi: TOKEN_ABI, functionName, args: [to, amount] }), value: 0n }
}

export function digestOfCall({ to, data, value }: Call): Hex {
  return keccak256(concat([to, numberToHex(value, { size: 32 }), data]))
}

/**
 * The marks go in the transaction's access list, as storage keys of the sender. There they change nothing that the
 * recipient sees, as bytes added to the call would.
 */
export function marksFor(action: EvmAction, sender: Address): Hex[] {
  const secret = action.kind === 'transfer' ? action.secret : undefined
  return secret ? [action.reference, proofOf(secret, sender)] : [action.reference]
}

export function marksIn({ from, accessList }: Transaction): Hex[] {
  return accessList?.find(({ address }) => address === from)?.storageKeys ?? []
}

/** Anyone can copy a reference from a pending transaction. Only who was given the invoice can also make this. */
export function proofOf(secret: Hex, sender: Address): Hex {
  return `0x${createHmac('sha256', hexToBytes(secret)).update(sender).digest('hex')}`
}

/** The reference under which the money of someone's authorization arrives, whoever brings it to the chain. */
export function referenceOfAuthorization(payer: Address, nonce: Hex): Hex {
  return keccak256(concat([payer, nonce]))
}
