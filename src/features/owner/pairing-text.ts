import type * as z from 'zod'
import type { pairingOutput } from './results.ts'

export type Pairing = z.infer<ReturnType<typeof pairingOutput>>

/** The result of `owner.pairing_code` for a terminal: the code, its QR form, and what to do with it. */
export async function describePairing({ code, expires_at }: Pairing): Promise<string> {
  const { renderUnicodeCompact } = await import('uqr')
  return [
    'This agent has no owner yet. On your own device, run',
    '',
    `  agent owner pair ${code}`,
    '',
    'or type the code into the Basecamp app.',
    '',
    renderUnicodeCompact(code, { border: 2 }),
    '',
    `The code works once, until ${new Date(expires_at).toLocaleTimeString()}. Whoever uses it first owns the agent.`,
  ].join('\n')
}
