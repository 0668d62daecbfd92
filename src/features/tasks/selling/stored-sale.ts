// A sale as its row holds it: one flat object, in which the payment is under `sale` and the subscribers are `watchers`.
import * as z from 'zod'
import { storedAmount } from '../../../base/store/rows.ts'
import { invoiceSchema } from '../../../core/payments/payments.ts'
import { isTerminal, messageSchema } from '../protocol/wire.ts'
import { storedArtifactsSchema, storedPartSchema, storedTaskSchema } from '../task-record.ts'
import { type Sale, type SalePayment, type Stage, subscriberSchema, type TabPayment } from './sale.ts'

const storedMessageSchema = messageSchema.extend({ parts: z.array(storedPartSchema) })

const fieldsSchema = storedTaskSchema.extend({
  history: z.array(storedMessageSchema),
  answers: z.array(z.number()),
  statusMessage: storedMessageSchema.optional(),
  artifacts: storedArtifactsSchema,
  wantedByMs: z.number(),
  watchers: z.array(subscriberSchema),
  streams: z.number(),
  begun: z.literal(true).optional(),
  unsure: z.literal(true).optional(),
  approvalId: z.string().optional(),
  direct: z.literal(true).optional(),
  error: z.string().optional(),
  pricing: z.object({ payTo: invoiceSchema.optional() }).optional(),
  sale: z
    .object({
      price: storedAmount,
      refundTo: invoiceSchema,
      keepsQuote: z.boolean().optional(),
      received: storedAmount.optional(),
      earned: storedAmount.optional(),
      outcome: z.enum(['owed', 'kept', 'refunded', 'unrefundable', 'void']).optional(),
    })
    .optional(),
  tab: z.object({ id: z.string(), price: storedAmount, charged: storedAmount.optional() }).optional(),
})
type Stored = z.input<typeof fieldsSchema>
type Fields = z.output<typeof fieldsSchema>

export const storedSaleSchema = fieldsSchema.transform(
  ({ state, direct, error, pricing, sale, tab, watchers, begun, ...same }): Sale => {
    const payment = tab ? readTabPayment(tab, state) : readPayment(sale)
    const stage: Stage = pricing
      ? { name: 'pricing', state: 'submitted', ...pricing }
      : readStage({ state, direct, error }, payment)
    return { ...same, stage, payment, subscribers: watchers, begun: begun ?? false }
  },
)

export function storeSale({ stage, payment, subscribers, begun, ...same }: Sale): Stored {
  return {
    ...same,
    state: stage.state,
    direct: stage.name === 'completed' ? stage.direct : undefined,
    error: stage.name === 'unfulfilled' ? stage.error : undefined,
    pricing: stage.name === 'pricing' ? { payTo: stage.payTo } : undefined,
    sale: storePayment(payment),
    tab: 'tabId' in payment ? storeTabPayment(payment) : undefined,
    watchers: subscribers,
    begun: begun || undefined,
  }
}

function readStage({ state, direct, error }: Pick<Fields, 'state' | 'direct' | 'error'>, payment: SalePayment): Stage {
  if (state === 'completed') return { name: 'completed', state, direct }
  if (isTerminal(state)) return { name: 'unfulfilled', state, error }
  if (payment.state === 'unpaid') return { name: 'quoted', state: 'input-required' }
  if (state === 'submitted') return { name: 'queued', state }
  return state === 'working' ? { name: 'working', state } : { name: 'asking', state: 'input-required' }
}

function readPayment(stored: Fields['sale']): SalePayment {
  if (!stored) return { state: 'free' }
  const { price, refundTo, keepsQuote, received, earned, outcome } = stored
  if (received === undefined) return { state: 'unpaid', price, refundTo, keepsQuote }
  return { state: outcome ?? 'received', price, refundTo, amount: received, earned }
}

function readTabPayment({ id: tabId, price, charged }: NonNullable<Fields['tab']>, state: Fields['state']): TabPayment {
  if (charged !== undefined) return { state: 'charged', tabId, price, amount: charged }
  return { state: isTerminal(state) ? 'released' : 'reserved', tabId, price }
}

function storeTabPayment(payment: TabPayment): Stored['tab'] {
  const charged = payment.state === 'charged' ? String(payment.amount) : undefined
  return { id: payment.tabId, price: String(payment.price), charged }
}

function storePayment(payment: SalePayment): Stored['sale'] {
  if (!('refundTo' in payment)) return undefined
  const asked = { price: payment.price.toString(), refundTo: payment.refundTo }
  if (payment.state === 'unpaid') return { ...asked, keepsQuote: payment.keepsQuote }
  const outcome = payment.state === 'received' ? undefined : payment.state
  return { ...asked, received: payment.amount.toString(), earned: payment.earned?.toString(), outcome }
}
