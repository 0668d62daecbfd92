// Amounts and recipients as the settings of the policy take them.
import * as z from 'zod'
import { looksLikeAddress, parseAddress } from '../../../base/values/address.ts'
import { LEZ, parseAmount, parseBaseUnits, unitIn } from '../../../base/values/amount.ts'
import { parsedBy } from '../../../base/values/schemas.ts'
import type { Wallets } from '../wallets.ts'

const RECIPIENT = /^(logos1\w+|Public\/\w{32,44}|(Shielded\/|program )[\da-f]{64}|0x[\da-f]{40})$/i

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
  .regex(
    RECIPIENT,
    'Expected a contact, or a recipient as the history shows it: logos1…, Public/…, Shielded/…, 0x… or program ….',
  )
  .transform(parsedBy(canonicalRecipient))

/** Letter case makes no difference, except in the id of a public account. */
export function canonicalRecipient(recipient: string): string {
  if (looksLikeAddress(recipient)) return parseAddress(recipient)
  if (/^public\//i.test(recipient)) return recipient.replace(/^public/i, 'Public')
  return recipient.toLowerCase().replace(/^shielded/, 'Shielded')
}
