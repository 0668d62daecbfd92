import * as z from 'zod'
import type { ModuleBus } from './bus.ts'
import { GOING_LIVE } from './going-live.ts'
import { parseId, publicName } from './wallet/ids.ts'

const payerSchema = z.object({ payer: z.string() })

/** The account from which the messaging node pays for its rate-limit membership, as a person would type it. */
export async function readMembershipPayer(bus: ModuleBus, timeoutMs: number): Promise<string> {
  const reply = await bus.call(GOING_LIVE.membership.payerModule, 'wallet_status', [], { timeoutMs })
  // Modules give structured values as objects or as JSON text.
  const { payer } = payerSchema.parse(typeof reply === 'string' ? JSON.parse(reply) : reply)
  return publicName(parseId(payer))
}
