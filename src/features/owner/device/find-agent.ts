import { backoffMs } from '../../../base/async/backoff.ts'
import { SECOND_MS, withTimeout } from '../../../base/async/clock.ts'
import { PendingReplies } from '../../../base/async/pending-replies.ts'
import type { Address } from '../../../base/values/address.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import { rendezvousOf } from '../pairing-code.ts'
import type { RequestOptions } from './owner-api.ts'

const ASK_AGAIN = { firstMs: SECOND_MS / 2, growth: 1.5, longestMs: Infinity }

/** The address of the agent that offers a pairing code. */
export async function findAgent(core: Core, channel: Channel, code: string, options: RequestOptions): Promise<Address> {
  channel.assertStarted()
  const { topic, question, read } = rendezvousOf(code)
  const answers = new PendingReplies<string, Address>()
  const stopListening = channel.listen(topic, (payload) => {
    const address = read(payload)
    if (address) answers.answer(topic, address)
  })
  let timesAsked = 0
  const ask = (): void => {
    channel.broadcast(topic, question)
    repeat.set(backoffMs(ASK_AGAIN, ++timesAsked))
  }
  const repeat = core.background.timer('pairing question', ask)
  ask()
  const message =
    'No agent answered to that code. A code works once, for 15 minutes, while the agent runs on the same network ' +
    `(here: ${core.network}). Run \`agent up\` on its machine for a new one.`
  try {
    const { signal, timeoutMs = core.timings.ownerSilenceMs } = options
    return await withTimeout(core.clock, { timeoutMs, message, signal }, (limited) => answers.wait(topic, limited))
  } finally {
    repeat.clear()
    stopListening()
  }
}
