// Parameters that several of the task skills take.
import * as z from 'zod'
import { parseAddress } from '../../base/values/address.ts'
import { parseArguments } from '../../base/values/json.ts'
import { jsonSchema, parsedBy, parseWith } from '../../base/values/schemas.ts'
import { urlSchema } from './settings.ts'

/** Text that is a JSON object is read as one, which is how positional module methods pass it. */
export const contentSchema = jsonSchema.transform(
  parsedBy((given) => (typeof given === 'string' && /^\s*\{\s*["}]/.test(given) ? parseArguments(given) : given)),
)

export const paramsField = contentSchema
  .default({})
  .describe("The skill's parameters, or text for its first parameter.")

export const wordSchema = z.string().trim().toLowerCase()

/** Checking an address costs more than the rest of a call, and callers mostly name the same agent again. */
let lastPeer: string | undefined

/** An agent's address, or the URL of an HTTP agent. */
export const peerSchema = z.string().transform(
  parsedBy((text: string): string => {
    if (text === lastPeer) return text
    lastPeer = /^\s*https?:/i.test(text) ? parseWith(urlSchema, text, 'The URL') : parseAddress(text)
    return lastPeer
  }),
)
