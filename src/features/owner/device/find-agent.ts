import { abortable, type Cancel, SECOND_MS, within } from '../../../base/async/clock.ts'
import type { Address } from '../../../base/values/address.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import { rendezvousOf } from '../pairing-code.ts'
import { DEFAULT_TIMEOUT_MS, type RequestOptions } from './requests.ts'

/** The address of the agent that offers a pairing code. */
export async function findAgent(core: Core, channel: Channel, code: string, options: RequestOptions): Promise<Address> {
  channel.assertStarted()
  const { topic, question, read } = rendezvousOf(code)
  const { promise, resolve } = Promise.withResolvers<Address>()
  const stopListening = channel.listen(topic, (payload) => {
    const address = read(payload)
    if (address) resolve(address)
  })
  let stopAsking: Cancel | undefined
  const ask = (gapMs: number): void => {
    channel.broadcast(topic, question)
    stopAsking = core.background.after('pairing question', gapMs, () => ask(gapMs * 1.5))
  }
  ask(SECOND_MS / 2)
  const silence =
    'No agent answered to that code. A code works once, for 15 minutes, while the agent runs on the same network ' +
    `(here: ${core.network}). Run \`agent up\` on its machine for a new one.`
  try {
    const timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS[core.network]
    return await within(core.clock, timeoutMs, abortable(promise, options.signal), silence)
  } finally {
    stopAsking?.()
    stopListening()
  }
}
