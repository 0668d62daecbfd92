import { type Address, looksLikeAddress, parseAddress } from '../../base/values/address.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Channel } from '../../core/channel/channel.ts'
import { Questions } from '../../core/channel/questions.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Spending } from '../../core/payments/spending.ts'
import type { DirectPayments, Fields } from '../../networks/rail.ts'

/** Learns over the channel at which keys other agents are paid, and tells them which payment is ours. */
export class Payees {
  readonly #direct: DirectPayments
  /** The question is the payment's tag. The answer is the keys, or `null` from an agent that cannot be paid. */
  readonly #questions: Questions<Fields, Fields | null>

  constructor(core: Core, channel: Channel, spending: Spending) {
    const { direct } = spending.rail
    this.#direct = direct

    function announce(sender: Address, tag: Fields): void {
      const reference = direct.referenceOf(tag)
      if (reference !== undefined) spending.invoicing.announce(reference, { sender, purpose: 'a direct payment' })
    }

    this.#questions = new Questions(core, channel, {
      question: { frame: 'wallet.ask', schema: direct.tagSchema },
      answer: { frame: 'wallet.keys', schema: direct.keysSchema.nullable() },
      timeoutMs: core.timings.payeeAnswerMs,
      async respond({ from, body }) {
        try {
          if (!spending.rail.isReady()) await spending.ready()
          spending.rail.assertAllowed?.()
        } catch {
          return null
        }
        announce(from.address, body)
        return direct.keysFor(body)
      },
      silence: (address) =>
        `${address} did not answer with its receiving keys, so this call sent nothing. Check that it is an agent, and that it runs.`,
    })
    channel.handle('wallet.paid', direct.tagSchema, ({ from, body }) => announce(from.address, body))
    spending.journal.changed.on(({ state, order: { skill, action, recipient } }) => {
      if (state !== 'executed' || skill !== 'wallet.send' || !looksLikeAddress(recipient)) return
      const tag = direct.tagOf(action)
      if (tag) channel.send(parseAddress(recipient), 'wallet.paid', tag)
    })
  }

  /** Keys that an agent has handed out stay valid, so one that has answered once can be paid while offline. */
  async keysOf(address: Address, tag: Fields, signal: AbortSignal): Promise<Fields> {
    const known = this.#direct.knownKeys(address)
    if (known && !known.isDue) return known.keys
    const keys = await this.#questions.ask(address, tag, signal).catch((error: unknown) => {
      if (!known || signal.aborted) throw error
      return null
    })
    if (known && !keys) return known.keys
    if (!keys)
      throw new AgentError(
        'unavailable',
        `${address} has no working wallet, or does not allow public payments where there are no others, so nothing was sent.`,
      )
    this.#direct.rememberKeys(address, keys)
    return keys
  }
}
