import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import type { Address } from '../../base/values/address.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { replyOf } from '../../base/values/reply.ts'
import { parseWith } from '../../base/values/schemas.ts'
import type { Channel, Device } from '../../core/channel/channel.ts'
import type { Approval } from '../../core/gate/approval-terms.ts'
import type { Core } from '../../core/gate/core.ts'
import { type callFrame, FRAMES } from './frames.ts'
import { heldNotice } from './notices.ts'
import { signedResult } from './results.ts'

const paramsSchema = z.object({ approval_id: z.string().max(80), signature: z.string().max(200).default('') })

type OutcomeOf = (approvalId: string, signal: AbortSignal) => Promise<Json>

/**
 * Serves the people who are named in `approvers` and are not the owner. They use the owner's commands, and can see, sign
 * and deny the requests that need them, and nothing else. Repeating any of that does no harm, so none of it is a job.
 */
export class ApproverSide {
  readonly #core: Core
  readonly #channel: Channel
  readonly #outcomeOf: OutcomeOf
  readonly #running = new Set<string>()

  constructor(core: Core, channel: Channel, outcomeOf: OutcomeOf) {
    this.#core = core
    this.#channel = channel
    this.#outcomeOf = outcomeOf
    core.approvals.held.on((approval) => this.#tell(approval))
    core.approvals.signed.on(({ approval, signers }) => signers.length === 1 && this.#tell(approval, signers))
  }

  has(address: Address): boolean {
    return this.#core.approvals.approvers?.named()?.people.includes(address) ?? false
  }

  isRunning(id: string): boolean {
    return this.#running.has(id)
  }

  take(from: Device, { id, skill, params }: z.infer<typeof callFrame>): void {
    const { background } = this.#core
    this.#running.add(id)
    void background.run('approver call', async () => {
      const reply = await replyOf(() => this.#run(from.address, skill, params))
      this.#running.delete(id)
      if (!background.signal.aborted) this.#channel.send(from, FRAMES.reply, { id, reply, fleeting: true })
    })
  }

  #run(approver: Address, skill: string, params: Json): Json | Promise<Json> {
    const { approvals, config, identity, background } = this.#core
    if (skill === 'meta.status') return { address: identity.address, name: config.name.get(), role: 'approver' }
    if (skill === 'owner.pending') return { approvals: approvals.pending().filter((held) => approvals.quorumFor(held)) }
    if (!['owner.approve', 'owner.deny', 'owner.outcome'].includes(skill)) {
      throw new AgentError(
        'forbidden',
        'This key is an approver, not the owner. It can list, approve and deny requests.',
      )
    }
    const { approval_id: id, signature } = parseWith(paramsSchema, params, skill)
    const found = approvals.find(id)
    const isTheirs = found && (approvals.signersOf(id).includes(approver) || approvals.quorumFor(found.approval))
    if (!isTheirs) throw new AgentError('not_found', `No request for the approvers has the id ${id}.`)
    if (skill === 'owner.approve') return signedResult(approvals.approve(id, signature, approver))
    if (skill === 'owner.deny') return { status: 'denied', ...approvals.deny(id) }
    return this.#outcomeOf(id, background.signal)
  }

  /** A request can come to need them only after it was held, so they are also told of its first signature. */
  #tell(approval: Approval, except: Address[] = []): void {
    const { approvals, config, clock } = this.#core
    const notice = { ...heldNotice(approval), at: isoTime(clock.now()) }
    for (const person of approvals.quorumFor(approval)?.people ?? []) {
      if (person === config.owner.get() || except.includes(person)) continue
      this.#channel.send(person, FRAMES.notices, [notice], { expiresAtMs: Date.parse(approval.expires_at) })
    }
  }
}
