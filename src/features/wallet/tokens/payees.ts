import * as z from 'zod'
import { type Address, looksLikeAddress, parseAddress } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { Questions } from '../../../core/channel/questions.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Spending } from '../../../core/payments/spending.ts'
import { type Id, publicName } from '../../../networks/logos/wallet/ids.ts'
import { hexIdSchema, markerSchema, referenceFor } from '../../../networks/logos/wallet/tokens/parts.ts'
import type { TokenRail } from '../../../networks/logos/wallet/tokens/token-rail.ts'
import { MAX_TOKENS } from './settings.ts'

const holdingsSchema = z.array(z.object({ definition: hexIdSchema, holding: hexIdSchema })).max(MAX_TOKENS)
/** Only the payer knows the marker's key, so nobody else can claim a payment that they saw on the chain. */
const paidSchema = z.object({ definition: hexIdSchema, marker: markerSchema })

/** Learns over the channel where other agents hold a token, and tells them which payment is ours. */
export class TokenPayees {
  readonly #questions: Questions<null, z.infer<typeof holdingsSchema>>

  constructor(core: Core, channel: Channel, spending: Spending, listed: () => TokenRail[]) {
    this.#questions = new Questions(core, channel, {
      question: { frame: 'token.ask', schema: z.null() },
      answer: { frame: 'token.holdings', schema: holdingsSchema },
      timeoutMs: core.timings.payeeAnswerMs,
      respond: () => listed().map(({ token, holding }) => ({ definition: token.definition, holding })),
      silence: (address) =>
        `${address} did not say where it holds tokens, so nothing was sent. Check that it is an agent, and that it runs.`,
    })
    channel.handle('token.paid', paidSchema, ({ from, body }) => {
      const rail = listed().find(({ token }) => token.definition === body.definition)
      const origin = { sender: from.address, purpose: 'a direct payment' }
      if (rail) spending.invoicing.announce(referenceFor(body.marker), origin, rail.asset)
    })
    spending.journal.changed.on(({ state, order: { skill, action, recipient } }) => {
      if (state !== 'executed' || skill !== 'token.send' || !looksLikeAddress(recipient)) return
      channel.send(parseAddress(recipient), 'token.paid', paidSchema.parse(action))
    })
  }

  async holdingOf(agent: Address, { token }: TokenRail, signal: AbortSignal): Promise<Id> {
    const holdings = await this.#questions.ask(agent, null, signal)
    const found = holdings.find(({ definition }) => definition === token.definition)
    if (found) return found.holding
    throw new AgentError(
      'unsupported',
      `${agent} does not hold ${token.symbol}, so nothing was sent. Its owner can list ${publicName(token.definition)} in lez_tokens.`,
    )
  }
}
