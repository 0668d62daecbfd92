import * as z from 'zod'
import { type Address, parseAddress } from '../../base/values/address.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import { addressSchema, listOf } from '../../base/values/schemas.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Payment, Payments } from '../../core/payments/payments.ts'
import { REFILL_PURPOSE, REFILL_REFUSAL, REFILL_REQUEST, refillRequestSchema } from './refill-frames.ts'

const KEY = /^refill:(logos1\w+):(.+)$/
const MAX_AGENTS = 1000
const lastKeySchema = z.string()

/** Pays the refills that listed agents ask for, as spends like any other: over a limit, they wait for the owner. */
export function addTreasury(core: Core, channel: Channel, payments: Payments): void {
  const listed = core.settings.define<Address[]>({
    key: 'refills',
    description: 'The agents that may ask this one for money, within its own limits.',
    schema: listOf(addressSchema, MAX_AGENTS),
    initial: [],
    tightens: (next, current) => next.every((address) => current.includes(address)),
  })

  function refuse(agent: Address, id: string, reason: string): void {
    channel.send(agent, REFILL_REFUSAL, { id, reason })
  }

  /** The cause stays here, for it can name the treasury's balance and limits. */
  function refuseIfEnded(payment: Payment): void {
    const [, agent, id] = KEY.exec(payment.key) ?? []
    if (agent && id && 'error' in payment) refuse(parseAddress(agent), id, `The payment ended as ${payment.state}.`)
  }

  payments.changed.on(refuseIfEnded)
  channel.handle(REFILL_REQUEST, refillRequestSchema, ({ from: { address }, body: { id, amount, invoice } }) => {
    if (!listed.get().includes(address)) return refuse(address, id, 'Its setting `refills` does not list this agent.')
    const key = `refill:${address}:${id}`
    const earlier = payments.find(key)
    if (earlier) return refuseIfEnded(earlier)
    const lastKey = core.store.cell(`wallet.last_refill.${address}`, lastKeySchema)
    const lastState = payments.find(lastKey.get() ?? '')?.state
    if (lastState === 'held' || lastState === 'pending') return refuse(address, id, 'An earlier refill is still open.')
    try {
      payments.pay({
        key,
        invoice,
        amount,
        recipient: address,
        purpose: REFILL_PURPOSE,
        skill: 'refill',
        caller: { kind: 'peer', address },
      })
      lastKey.set(key)
    } catch (error) {
      if (!(error instanceof AgentError)) throw error
      if (hasCode(error, 'insufficient_funds')) {
        core.notices.emit({ kind: 'refill_refused', text: `A refill for ${address} was refused. ${error.message}` })
      }
      refuse(address, id, `It cannot pay now (${error.code}).`)
    }
  })
}
