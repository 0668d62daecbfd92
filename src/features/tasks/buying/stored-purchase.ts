// A purchase as its row holds it: one flat object, in which the stage is spread over several fields.
import * as z from 'zod'
import { storedAmount } from '../../../base/store/rows.ts'
import { callerSchema } from '../../../base/values/caller.ts'
import { purchaseEscrowSchema } from '../escrow/terms.ts'
import { receiptSchema } from '../protocol/payment-extension.ts'
import { signedQuoteSchema } from '../protocol/trade-record.ts'
import { isTerminal } from '../protocol/wire.ts'
import { storedArtifactsSchema, storedTaskSchema } from '../task-record.ts'
import { failureSchema, type Purchase, type Stage } from './purchase.ts'

const mark = z.literal(true).optional()

const fieldsSchema = storedTaskSchema.extend({
  digest: z.string().optional(),
  parentId: z.string().optional(),
  remoteId: z.string().optional(),
  lastAnswerId: z.string().optional(),
  quote: signedQuoteSchema.optional(),
  webTerms: z.object({ maxPrice: z.string(), caller: callerSchema, authorisedBy: z.string().optional() }).optional(),
  terms: z
    .object({
      maxAmount: storedAmount,
      caller: callerSchema,
      authorisedBy: z.string().optional(),
      tabId: z.string().optional(),
      escrow: purchaseEscrowSchema.optional(),
    })
    .optional(),
  payment: z
    .discriminatedUnion('state', [
      z.object({ state: z.literal('held'), amount: storedAmount, approvalId: z.string().optional() }),
      z.object({ state: z.literal('executed'), amount: storedAmount, txHash: z.string().optional() }),
      z.object({
        state: z.enum(['pending', 'reserved', 'failed', 'denied', 'expired', 'canceled']),
        amount: storedAmount,
      }),
    ])
    .optional(),
  wasHeld: mark,
  pausedAtMs: z.number().optional(),
  refund: z
    .discriminatedUnion('state', [
      z.object({ state: z.enum(['owed', 'overdue']), dueAtMs: z.number() }),
      z.object({ state: z.literal('received'), amount: storedAmount }),
      z.object({ state: z.literal('void') }),
    ])
    .optional(),
  // The stage.
  answered: mark,
  cancelRequested: mark,
  abandoned: mark,
  message: z.string().optional(),
  failure: failureSchema.optional(),
  receipt: receiptSchema.optional(),
  // The output.
  artifacts: storedArtifactsSchema,
  stream: z.object({ id: z.string(), chunks: z.number() }).optional(),
  logged: z.number().optional(),
  catchingUp: mark,
  direct: mark,
  archived: mark,
})
type Stored = z.input<typeof fieldsSchema>

export const storedPurchaseSchema = fieldsSchema.transform((stored): Purchase => {
  const { id, peer, contextId, skill, createdAtMs, updatedAtMs, deadlineMs } = stored
  const { artifacts, stream, logged = 0, catchingUp, direct, archived } = stored
  return {
    id,
    peer,
    contextId,
    skill,
    createdAtMs,
    updatedAtMs,
    deadlineMs,
    stage: readStage(stored),
    payment: stored.payment ?? { state: 'none' },
    refund: stored.refund ?? { state: 'none' },
    output: { artifacts, stream, logged, catchingUp, direct, archived },
    asset: stored.asset,
    terms: stored.terms,
    webTerms: stored.webTerms,
    quote: stored.quote,
    wasHeld: stored.wasHeld ?? false,
    pausedAtMs: stored.pausedAtMs,
    digest: stored.digest,
    parentId: stored.parentId,
    remoteId: stored.remoteId,
    lastAnswerId: stored.lastAnswerId,
  }
})

export function storePurchase({ stage, payment, refund, output, terms, wasHeld, ...same }: Purchase): Stored {
  return {
    ...same,
    ...storeStage(stage),
    ...output,
    terms: terms && { ...terms, maxAmount: terms.maxAmount.toString() },
    payment: storePayment(payment),
    wasHeld: wasHeld || undefined,
    refund: storeRefund(refund),
  }
}

function readStage(stored: z.output<typeof fieldsSchema>): Stage {
  const { state, message, answered = false } = stored
  if (state === 'completed') return { name: 'completed', state, receipt: stored.receipt }
  if (isTerminal(state)) {
    const failure = stored.failure ?? { code: 'skill_failed', error: `The task was ${state}.` }
    return { name: stored.abandoned ? 'abandoned' : 'unfulfilled', state, failure }
  }
  if (stored.cancelRequested) return { name: 'canceling', state, message, answered }
  return answered ? { name: 'running', state, message } : { name: 'requested', state: 'submitted' }
}

function storeStage(stage: Stage): Pick<Stored, 'state'> & Partial<Stored> {
  const { state } = stage
  switch (stage.name) {
    case 'requested':
      return { state }
    case 'running':
      return { state, message: stage.message, answered: true }
    case 'canceling':
      return { state, message: stage.message, answered: stage.answered || undefined, cancelRequested: true }
    case 'completed':
      return { state, receipt: stage.receipt }
    case 'abandoned':
      return { state, failure: stage.failure, abandoned: true }
    case 'unfulfilled':
      return { state, failure: stage.failure }
  }
}

function storePayment(payment: Purchase['payment']): Stored['payment'] {
  if (payment.state === 'none') return undefined
  const amount = payment.amount.toString()
  if (payment.state === 'held') return { state: payment.state, amount, approvalId: payment.approvalId }
  if (payment.state === 'executed') return { state: payment.state, amount, txHash: payment.txHash }
  return { state: payment.state, amount }
}

function storeRefund(refund: Purchase['refund']): Stored['refund'] {
  if (refund.state === 'none') return undefined
  return refund.state === 'received' ? { state: refund.state, amount: refund.amount.toString() } : refund
}
