import * as z from 'zod'
import type { Connection, NetworkName } from '../../../base/store/home.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { isObject } from '../../../base/values/json.ts'

/** What the app asks about the network. The two answers are those of `agent up --network` and `--messaging-config`. */
export const networkChoiceSchema = z.object({
  network: z.enum(['local', 'logos']),
  messaging_config: z.string().trim().optional(),
})

export type NetworkChoice = { network: NetworkName; connection: Connection }

export function networkChoiceOf({
  network,
  messaging_config = '',
}: z.infer<typeof networkChoiceSchema>): NetworkChoice {
  if (messaging_config === '') return { network, connection: {} }
  if (network === 'local') throw new AgentError('invalid_argument', 'The local network takes no messaging settings.')
  if (!/^[\w.-]+$/.test(messaging_config) && !isJsonObject(messaging_config)) {
    throw new AgentError(
      'invalid_argument',
      'The messaging settings are neither the name of a preset nor a JSON object.',
    )
  }
  return { network, connection: { messagingConfig: messaging_config } }
}

function isJsonObject(text: string): boolean {
  try {
    return isObject(JSON.parse(text))
  } catch {
    return false
  }
}
