// Turns a buyer's first message into a sale, or refuses it.
import { ExtensionSupportRequiredError, RequestMalformedError } from '@a2a-js/sdk/errors'
import * as z from 'zod'
import { DAY_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { least } from '../../../base/values/amount.ts'
import { parseWith } from '../../../base/values/schemas.ts'
import type { Device } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import { coalescible } from '../../../core/payments/coalescing/agreement.ts'
import type { Invoice, Payments } from '../../../core/payments/payments.ts'
import type { EscrowSelling } from '../escrow/selling.ts'
import { isEscrow } from '../escrow/terms.ts'
import { offeredSkills } from '../protocol/card.ts'
import { PAYMENT, termsSchema } from '../protocol/payment-extension.ts'
import { taskVoucherSchema } from '../protocol/tab-extension.ts'
import type { SignedQuote } from '../protocol/trade-record.ts'
import * as wire from '../protocol/wire.ts'
import type { SellerTabs } from '../tabs/seller-tabs.ts'
import { formatFor } from '../task-record.ts'
import { admit } from './admission.ts'
import type { Provider } from './provider.ts'
import { invoiceKeyOf, type Sale } from './sale.ts'
import { paramsOf } from './task-runner.ts'

const QUOTE_LIFE_MS = DAY_MS

export const orderSchema = z.object({
  skill: z.string().trim().toLowerCase().optional(),
  timeoutSeconds: z
    .int()
    .min(1)
    .max(30 * 86_400)
    .default(30 * 86_400),
})

export type PeerRequest = wire.Request & { from: Device }
type Parts = { core: Core; escrow: EscrowSelling; payments: Payments; provider: Provider; tabs: SellerTabs }

/** Checks all that can be checked before anything is stored and before money is asked for. */
export function takeOrder(
  parts: Parts,
  rpc: PeerRequest,
  id: string,
  message: wire.Message,
  quote: SignedQuote | undefined,
): { task: Sale; invoice?: Invoice } {
  const { core, payments, provider } = parts
  const peer = rpc.from.address
  const nowMs = core.clock.now()
  const order = parseWith(orderSchema, message.metadata ?? {}, 'metadata')
  const contextId = message.contextId || id
  const wantedByMs = nowMs + order.timeoutSeconds * SECOND_MS
  const asset = quote ? quote.asset : assetAskedIn(message)
  const task: Sale = {
    asset,
    id,
    peer,
    contextId,
    skill: order.skill ?? onlyOffer(core),
    stage: { name: 'queued', state: 'submitted' },
    payment: { state: 'free' },
    createdAtMs: nowMs,
    updatedAtMs: nowMs,
    wantedByMs,
    deadlineMs: Math.min(wantedByMs, nowMs + QUOTE_LIFE_MS),
    history: [Object.assign(message, { taskId: id, contextId })],
    // A copy that only changes fields is several times as fast as one that adds a field.
    statusMessage: undefined,
    artifacts: [],
    subscribers: [],
    answers: [],
    streams: 0,
    begun: false,
  }
  core.gate.check({ kind: 'peer', address: peer }, task.skill, paramsOf(core, task))
  const inLez = core.config.offers.get().get(task.skill) ?? 0n
  const offered = asset === undefined || inLez === 0n ? inLez : payments.prices.get(asset)?.get().get(task.skill)
  const listed = quote ? BigInt(quote.price) : offered
  if (listed === undefined) throw new RequestMalformedError(`${task.skill} has no price in that asset.`)
  if (listed === 0n) {
    admit(provider, peer, 'free')
    return { task: asset ? { ...task, asset: undefined } : task }
  }

  const extensions = serviceParameter(rpc, 'a2a-extensions').split(',')
  if (!extensions.some((uri) => uri.trim() === wire.PAYMENT_URI)) {
    throw new ExtensionSupportRequiredError(
      `${task.skill} costs ${formatFor(task, listed)}. Paying needs ${wire.PAYMENT_URI}.`,
    )
  }
  const isQuoted = !quote && !asset && core.skills.find(task.skill)?.price !== undefined
  const sale: Sale = isQuoted ? { ...task, stage: { name: 'pricing', state: 'submitted' } } : task
  const priceWithin = (most: bigint): bigint => {
    if (most >= listed || isQuoted) return least(listed, most)
    throw new RequestMalformedError(`${task.skill} now costs ${formatFor(task, listed)}.`)
  }
  if (message.metadata?.[PAYMENT.voucher] !== undefined && !quote && !asset) {
    const voucher = parseWith(taskVoucherSchema, message.metadata[PAYMENT.voucher], PAYMENT.voucher)
    const price = priceWithin(BigInt(voucher.amount))
    admit(provider, peer, 'priced')
    parts.tabs.reserve(task, price, voucher)
    return { task: { ...sale, payment: { state: 'reserved', tabId: voucher.tabId, price } } }
  }
  const terms = parseWith(termsSchema, message.metadata?.[PAYMENT.terms], PAYMENT.terms)
  if (terms.network !== core.network)
    throw new RequestMalformedError(`This agent is paid on the ${core.network} network.`)
  const price = priceWithin(terms.maxAmount)
  admit(provider, peer, 'priced')
  if (isEscrow(terms.refundTo) && !asset) return parts.escrow.takeOrder(sale, price, terms.refundTo)
  const payment = { state: 'unpaid', price, refundTo: terms.refundTo, keepsQuote: terms.keepsQuote } as const
  // The wallet remembers a bounded number of unpaid invoices, so a refused request must leave none.
  return core.store.atomically(() => {
    const invoice = payments.invoicing.invoice(invoiceKeyOf(id), peer, `task ${id} (${task.skill})`, asset)
    payments.invoicing.assertRefundable(terms.refundTo, invoice, asset)
    const deadlineMs = terms.timesFromPayment ? nowMs + QUOTE_LIFE_MS : task.deadlineMs
    return { task: { ...sale, payment, deadlineMs }, invoice: asset ? invoice : coalescible(invoice, invoiceKeyOf(id)) }
  })
}

function assetAskedIn({ metadata }: wire.Message): string | undefined {
  const terms = metadata?.[PAYMENT.terms]
  return terms === undefined ? undefined : termsSchema.safeParse(terms).data?.asset
}

function onlyOffer(core: Core): string {
  const [only, ...others] = offeredSkills(core)
  if (only && others.length === 0) return only.skill.name
  throw new RequestMalformedError("Name one of the card's skills in the message's metadata, as `skill`.")
}

export function serviceParameter({ serviceParameters = {} }: PeerRequest, name: string): string {
  for (const key in serviceParameters) if (key.toLowerCase() === name) return serviceParameters[key]?.trim() ?? ''
  return ''
}
