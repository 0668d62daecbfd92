import { AgentError } from '../../base/values/errors.ts'
import type { Spending } from '../../core/payments/spending.ts'
import { fromHex, type Id, isHex, padded, parseId, programAccountId } from '../../networks/logos/wallet/ids.ts'

export const ACCOUNT_HELP =
  'Public/<id>, "self" for the agent\'s signer, or "seed:<text>" for an account of the program'

/** A program by its id, or by the name under which the chain lists it. */
export async function resolveProgram({ sequencer }: Spending, text: string): Promise<Id> {
  const name = text.trim().toLowerCase()
  if (!/^[a-z_]{1,30}$/.test(name)) return parseId(text)
  const programs = new Map(Object.entries(await sequencer.programs()))
  const id = programs.get(name)
  if (id) return id
  throw new AgentError(
    'not_found',
    `The chain lists no program "${name}". It lists: ${[...programs.keys()].join(', ')}.`,
  )
}

export function resolveAccount(spending: Spending, text: string, program: Id | undefined): Id {
  if (text.trim().toLowerCase() === 'self') return spending.profile().signer
  const seed = /^\s*seed:(.*)$/is.exec(text)?.[1]?.trim()
  if (seed === undefined) return parseId(text)
  if (!program)
    throw new AgentError('invalid_argument', 'A seed names an account of a program, so give program_id too.')
  if (Buffer.byteLength(seed) <= 32) return programAccountId(program, padded(seed))
  if (isHex(seed, 32)) return programAccountId(program, fromHex(seed))
  throw new AgentError('invalid_argument', 'A seed is up to 32 bytes of text, or 64 hex digits.')
}
