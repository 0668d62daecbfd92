import * as z from 'zod'
import { type Address, looksLikeAddress, parseAddress } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { Questions } from '../../../core/channel/questions.ts'
import type { Core } from '../../../core/gate/core.ts'
import { invoiceSchema } from '../../../core/payments/payments.ts'
import type { Spending } from '../../../core/payments/spending.ts'
import type { TokenProgram, TokenRail } from '../../../networks/tokens.ts'
import { MAX_TOKENS } from './settings.ts'

type Parts = { spending: Spending; program: TokenProgram; listed(): TokenRail[] }

/** Learns over the channel where other agents hold a token, and tells them which payment is ours. */
export class TokenPayees {
  readonly #questions: Questions<null, { definition: string; holding: string }[]>
  readonly #program: TokenProgram

  constructor(core: Core, channel: Channel, { spending, program, listed }: Parts) {
    const account = program.accountSchema
    const holdingsSchema = z.array(z.object({ definition: account, holding: account })).max(MAX_TOKENS)
    // Only the payer knows a payment's tag, so nobody else can claim a payment that they saw on the chain.
    const paidSchema = z.object({ definition: account, tag: invoiceSchema })
    this.#program = program
    this.#questions = new Questions(core, channel, {
      question: { frame: 'token.ask', schema: z.null() },
      answer: { frame: 'token.holdings', schema: holdingsSchema },
      timeoutMs: core.timings.payeeAnswerMs,
      async respond() {
        await Promise.allSettled(listed().map((rail) => rail.isReady() || spending.ready(rail.asset)))
        const ready = listed().filter((rail) => rail.isReady())
        return ready.map(({ token, holding }) => ({ definition: token.definition, holding }))
      },
      silence: (address) =>
        `${address} did not say where it holds tokens, so this call sent nothing. Check that it is an agent, and that it runs.`,
    })
    channel.handle('token.paid', paidSchema, ({ from, body }) => {
      const rail = listed().find(({ token }) => token.definition === body.definition)
      const origin = { sender: from.address, purpose: 'a direct payment' }
      const reference = rail?.direct.referenceOf(body.tag)
      if (rail && reference) spending.invoicing.announce(reference, origin, rail.asset)
    })
    spending.journal.changed.on(({ state, order: { skill, action, asset, recipient } }) => {
      if (state !== 'executed' || skill !== 'token.send' || !looksLikeAddress(recipient)) return
      const rail = listed().find((listedRail) => listedRail.asset === asset)
      if (!rail) return
      channel.send(parseAddress(recipient), 'token.paid', {
        definition: rail.token.definition,
        tag: rail.direct.tagOf(action),
      })
    })
  }

  async holdingOf(agent: Address, { token }: TokenRail, signal: AbortSignal): Promise<string> {
    const holdings = await this.#questions.ask(agent, null, signal)
    const found = holdings.find(({ definition }) => definition === token.definition)
    if (found) return found.holding
    throw new AgentError(
      'unsupported',
      `${agent} does not hold ${token.symbol}, so nothing was sent. Its owner can list ${this.#program.showAccount(token.definition)} in lez_tokens.`,
    )
  }
}
