import * as z from 'zod'
import { agreementKeyOf } from '../../base/identity/keys.ts'
import { type Address, parseAddress } from '../../base/values/address.ts'
import { AgentError } from '../../base/values/errors.ts'
import { parsedBy, parseWith } from '../../base/values/schemas.ts'
import { isGroupId } from './group-port.ts'
import { groupIdSchema } from './roster.ts'

export const memberSchema = z.string().transform(parsedBy(parseReachable))

export const recipientSchema = z
  .string()
  .transform(
    parsedBy((text): { group: string } | { address: Address } =>
      isGroupId(text) ? { group: parseWith(groupIdSchema, text, 'The group') } : { address: parseReachable(text) },
    ),
  )

function parseReachable(text: string): Address {
  const address = parseAddress(text)
  try {
    agreementKeyOf(address)
    return address
  } catch {
    throw new AgentError('invalid_argument', `${address} holds no valid key, so nobody could read a message to it.`)
  }
}
