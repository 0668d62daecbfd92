import * as z from 'zod'
import { isoTime } from '../../../base/async/clock.ts'
import { errorCodeSchema, jsonSchema } from '../../../base/values/schemas.ts'
import { type Outlook, outlookSchema } from '../../../core/payments/outlook.ts'
import { storedFileIn, storedFileSchema } from '../files/stored-file.ts'
import { contentOf } from '../protocol/content.ts'
import { receiptSchema } from '../protocol/payment-extension.ts'
import { isInterrupted } from '../protocol/wire.ts'
import { taskViewSchema } from '../task-record.ts'
import { resultOf, updateSchema } from './output.ts'
import { changeOf, failureIn, isUnanswered, type Purchase } from './purchase.ts'

/** A hired task, as the task skills show it. Lists leave out `result` and `receipt`. */
export function purchaseViewSchema() {
  const paymentStates = ['held', 'pending', 'reserved', 'executed', 'failed', 'denied', 'expired', 'canceled'] as const
  return taskViewSchema.extend({
    role: z.literal('hired'),
    parent_task_id: z.string().optional(),
    status: z.literal('needs_owner_approval').optional(),
    approval_id: z.string().optional(),
    result: jsonSchema.optional(),
    /** The result's files, as they lie on Logos Storage. */
    files: z.array(storedFileSchema).optional(),
    /** Where they were saved, or why they were not. */
    saved: z.array(z.object({ name: z.string(), size: z.int(), sha256: z.string(), path: z.string() })).optional(),
    download_error: z.string().optional(),
    direct: z.literal(true).optional(),
    chunks: z.number().optional(),
    question: z.string().optional(),
    code: errorCodeSchema.optional(),
    rpc_code: z.number().optional(),
    note: z.string().optional(),
    payment: z
      .object({
        state: z.enum(paymentStates),
        amount: z.string(),
        tx_hash: z.string().optional(),
        queue: outlookSchema.optional(),
      })
      .optional(),
    refund: z
      .object({ state: z.enum(['owed', 'overdue', 'received', 'void']), amount: z.string().optional() })
      .optional(),
    receipt: receiptSchema.optional(),
    tab_id: z.string().optional(),
    escrow: z.literal(true).optional(),
  })
}
export type PurchaseView = z.infer<ReturnType<typeof purchaseViewSchema>>

/** An update as `agent.subscribe` shows it. */
export function numberedUpdateSchema() {
  const [status, chunk, restart] = updateSchema.options
  const numbered = { sequence: z.number() }
  return z.discriminatedUnion('type', [status.extend(numbered), chunk.extend(numbered), restart.extend(numbered)])
}
export type NumberedUpdate = z.infer<ReturnType<typeof numberedUpdateSchema>>

export function describePurchase(task: Purchase, detail: 'full' | 'brief' = 'full', queue?: Outlook): PurchaseView {
  const { stage, payment, output } = task
  const failure = failureIn(task)
  const full = detail === 'full'
  const parts = full ? resultOf(output) : []
  const files = parts.flatMap((part) => storedFileIn(part) ?? [])
  return {
    task_id: task.id,
    role: 'hired',
    agent_address: task.peer,
    skill: task.skill,
    context_id: task.contextId,
    parent_task_id: task.parentId,
    state: stage.state,
    status: payment.state === 'held' ? 'needs_owner_approval' : undefined,
    approval_id: payment.state === 'held' ? payment.approvalId : undefined,
    result: full ? contentOf(parts.filter((part) => !storedFileIn(part))) : undefined,
    files: files.length > 0 ? files : undefined,
    direct: output.direct,
    chunks: output.stream?.chunks,
    question: isInterrupted(stage.state) && 'message' in stage ? stage.message : undefined,
    error: failure?.error,
    code: failure?.code,
    rpc_code: failure?.rpcCode,
    note: noteOn(task),
    paid: payment.state === 'executed' ? payment.amount.toString() : '0',
    asset: task.asset,
    payment: describePayment(task, queue),
    refund: describeRefund(task),
    receipt: full && stage.name === 'completed' ? stage.receipt : undefined,
    tab_id: task.terms?.tabId,
    escrow: task.terms?.escrow ? true : undefined,
    created_at: isoTime(task.createdAtMs),
    updated_at: isoTime(task.updatedAtMs),
  }
}

function describePayment({ payment }: Purchase, queue?: Outlook): PurchaseView['payment'] {
  if (payment.state === 'none') return undefined
  const txHash = payment.state === 'executed' ? payment.txHash : undefined
  return { state: payment.state, amount: payment.amount.toString(), tx_hash: txHash, queue }
}

function describeRefund(task: Purchase): PurchaseView['refund'] {
  const { refund } = task
  if (refund.state === 'none') return undefined
  const amount =
    refund.state === 'received'
      ? refund.amount.toString()
      : changeOf(task) > 0n
        ? String(changeOf(task))
        : describePayment(task)?.amount
  return { state: refund.state, amount }
}

function noteOn(task: Purchase): string | undefined {
  if (task.archived) return 'Results are kept for 30 days, and this one has been removed.'
  if (task.stage.name === 'canceling') return 'A cancellation is on its way, and the agent has not confirmed it yet.'
  return isUnanswered(task) ? 'The agent has not answered yet. The request stays queued until its deadline.' : undefined
}
