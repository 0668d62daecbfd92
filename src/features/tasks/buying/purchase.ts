import { isoTime } from '../../../base/async/clock.ts'
import type { Caller } from '../../../base/values/caller.ts'
import type { ErrorCode } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import type { Payment } from '../../../core/payments/payments.ts'
import { contentOf } from '../protocol/content.ts'
import type { Receipt } from '../protocol/payment-extension.ts'
import { type Artifact, isInterrupted, isTerminal, type State } from '../protocol/wire.ts'
import type { Standing, TaskRecord } from '../task-table.ts'

/** What the caller of a priced task agreed to. An owner's word for the price holds only while they are the owner. */
export type Terms = { maxAmount: string; caller: Caller; authorisedBy?: string }

/** A task that another agent works on for this one. */
export interface Purchase extends TaskRecord {
  deadlineMs: number
  artifacts: Artifact[]
  /** Identifies the request, where the caller chose the key. */
  digest?: string
  /** An HTTP agent picks its own id. */
  remoteId?: string
  lastAnswerId?: string
  answered?: true
  cancelRequested?: true
  /** We gave up at the deadline or after paying, and a result that still comes is taken. */
  abandoned?: true
  /** An update was missed, and the whole task has been asked for. */
  catchingUp?: true
  /** How many updates its log holds. */
  logged?: number
  stream?: { id: string; chunks: number }
  /** The provider's last word: its question, or why the task ended. */
  message?: string
  failure?: { code: ErrorCode; error: string; rpcCode?: number }
  /** The provider answered with a bare message. */
  direct?: true
  terms?: Terms
  payment?: { amount: string; state: Payment['state']; approvalId?: string; txHash?: string }
  /** Nobody waits for a task that was held, so the owner is told how it ends. */
  wasHeld?: true
  refund?: { state: 'owed' | 'overdue'; dueAtMs: number } | { state: 'received'; amount: string }
  receipt?: Receipt
  archived?: true
}

export type Update =
  | { type: 'status'; state: State; message?: string }
  | { type: 'chunk'; chunk: Json }
  /** The provider began its stream again, and the chunks before this are void. */
  | { type: 'restart' }

export const paymentKeyOf = (taskId: string): string => `hire:${taskId}`
export const refundKeyOf = (taskId: string): string => `hire-refund:${taskId}`

/** What has left the wallet for the task, or may yet, and has not come back. */
export function costOf({ payment, refund, terms, state, cancelRequested }: Purchase): bigint {
  if (!payment) return isTerminal(state) || cancelRequested ? 0n : BigInt(terms?.maxAmount ?? 0)
  if (!['held', 'pending', 'executed'].includes(payment.state)) return 0n
  const cost = BigInt(payment.amount) - BigInt(refund?.state === 'received' ? refund.amount : 0)
  return cost > 0n ? cost : 0n
}

export function standingOf({ state, payment, refund }: Purchase): Standing {
  if (!isTerminal(state) || payment?.state === 'pending' || refund?.state === 'owed') return 'open'
  return payment?.state === 'executed' ? 'paid' : 'free'
}

/** Ended, and for a completed task, with its payment seen in our own wallet too. */
export function hasEnded({ state, payment }: Purchase): boolean {
  return isTerminal(state) && !(state === 'completed' && payment?.state === 'pending')
}

/** Nothing more happens until the caller or the owner acts. */
export function isAtRest(task: Purchase): boolean {
  return hasEnded(task) || isInterrupted(task.state) || task.payment?.state === 'held'
}

export function describePurchase(task: Purchase, detail: 'full' | 'brief' = 'full'): JsonObject {
  const { payment, refund, failure } = task
  const held = payment?.state === 'held'
  const full = detail === 'full'
  return {
    task_id: task.id,
    role: 'hired',
    agent_address: task.peer,
    skill: task.skill,
    context_id: task.contextId,
    state: task.state,
    status: held ? 'needs_owner_approval' : undefined,
    approval_id: held ? payment.approvalId : undefined,
    result: full ? contentOf(task.artifacts.flatMap((artifact) => artifact.parts)) : undefined,
    direct: task.direct,
    chunks: task.stream?.chunks,
    question: isInterrupted(task.state) ? task.message : undefined,
    error: failure?.error,
    code: failure?.code,
    rpc_code: failure?.rpcCode,
    note: noteOn(task),
    paid: payment?.state === 'executed' ? payment.amount : '0',
    payment: payment && { state: payment.state, amount: payment.amount, tx_hash: payment.txHash },
    refund: refund && { state: refund.state, amount: refund.state === 'received' ? refund.amount : payment?.amount },
    receipt: full ? task.receipt : undefined,
    created_at: isoTime(task.createdAtMs),
    updated_at: isoTime(task.updatedAtMs),
  }
}

function noteOn(task: Purchase): string | undefined {
  if (task.archived) return 'Results are kept for 30 days, and this one has been removed.'
  if (isTerminal(task.state)) return undefined
  if (task.cancelRequested) return 'A cancellation is on its way, and the agent has not confirmed it yet.'
  return task.answered ? undefined : 'The agent has not answered yet. The request stays queued until its deadline.'
}
