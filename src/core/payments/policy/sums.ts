// Amounts and recipients as the settings of the policy take them.
import * as z from 'zod'
import { looksLikeAddress, parseAddress } from '../../../base/values/address.ts'
import { LEZ, parseAmount, parseBaseUnits, unitIn } from '../../../base/values/amount.ts'
import { parsedBy } from '../../../base/values/schemas.ts'
import type { Wallets } from '../wallets.ts'

const RECIPIENT = /^(logos1\w+|(Public|Shielded)\/\w{32,64}|0x[\da-f]{40}|program \w{32,64})$/i

export type Sum = { amount: bigint; asset: string }

/** `"2 USDC"`, a bare number of base units of LEZ, or the stored form, which needs no wallet to be read. */
export function sumSchema(wallets: Wallets): z.ZodType<Sum> {
  const stored = z.strictObject({ amount: z.string().transform(parsedBy(parseBaseUnits)), asset: z.string() })
  const typed = (given: unknown): Sum => {
    const asset = wallets.asset(unitIn(given) ?? '') ?? LEZ
    return { amount: parseAmount(given, asset), asset: asset.symbol }
  }
  return z.unknown().transform(parsedBy((given) => stored.safeParse(given).data ?? typed(given)))
}

/** Whom a spend is for, as the history shows it. */
export const recipientSchema = z
  .string()
  .trim()
  .regex(RECIPIENT, "Expected a contact, an agent's address, Public/…, Shielded/…, 0x…, or `program` and an id.")
  .transform(parsedBy(canonicalRecipient))

/** Addresses of agents and of the EVM are the same in any letter case. Others are not. */
export function canonicalRecipient(recipient: string): string {
  if (looksLikeAddress(recipient)) return parseAddress(recipient)
  return /^0x[0-9a-f]+$/i.test(recipient) ? recipient.toLowerCase() : recipient
}
