import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import { PendingReplies } from '../../base/async/pending-replies.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { type Reply, resultOf } from '../../base/values/reply.ts'
import { jsonSchema } from '../../base/values/schemas.ts'
import type { Channel } from '../../core/channel/channel.ts'
import { approvalSchema } from '../../core/gate/approval-terms.ts'
import type { Core } from '../../core/gate/core.ts'
import { KEEP_FINISHED_MS } from '../../core/gate/jobs.ts'
import { noParams } from '../../core/gate/meta.ts'
import { ApproverSide } from './approver-side.ts'
import { OwnerCalls } from './calls.ts'
import { FRAMES, helloFrame } from './frames.ts'
import { NoticeFeed } from './notices.ts'
import { Notifier } from './notify/notifier.ts'
import { addPairing } from './pairing.ts'
import { decisionOutput, ownerDeviceOutput, signedResult, signingOutput } from './results.ts'

const approvalId = z.string().trim().toLowerCase().describe('The id of a held request.')

/** Lets the owner steer this agent over the channel, from any number of devices. */
export function addOwnerSide(core: Core, channel: Channel): void {
  const feed = new NoticeFeed(core, channel)
  const finished = new PendingReplies<string, Reply>()
  core.jobs.finished.on(({ id, reply }) => finished.answer(id, reply))
  const approvers = new ApproverSide(core, channel, (id, signal) => outcomeOf(core, finished, id, signal))
  const calls = new OwnerCalls(core, channel, approvers, (from) => feed.enrol(from))
  channel.favour((address) => calls.isOwner(address) || approvers.has(address))
  channel.handle(FRAMES.hello, helloFrame, ({ from, body }) => {
    const isOwner = calls.isOwner(from.address)
    if (!isOwner && !approvers.has(from.address)) return core.counters.add('owner_frames_refused')
    if (isOwner) feed.enrol(from, body.name)
    const side = isOwner ? calls : approvers
    const not_running = body.waiting_for && !side.isRunning(body.waiting_for) ? body.waiting_for : undefined
    channel.send(from, FRAMES.welcome, { name: core.config.name.get(), not_running })
  })
  addPairing(core, channel, calls)
  addApprovalSkills(core, finished)
  new Notifier(core)
  addDeviceSkills(core, channel, feed, calls)
  core.checks.push(() => {
    if (core.config.owner.get() === null) {
      const detail = 'There is no owner, so nothing that is held can be approved.'
      return [{ check: 'owner', state: 'warning', detail, mend: 'Run `agent up` for a pairing code.' }]
    }
    const devices = feed.names().size
    if (devices > 0) return [{ check: 'owner', state: 'ok', detail: `Devices that get notices: ${devices}.` }]
    const mend = `On the owner's device, run \`agent owner pending --agent ${core.identity.address}\`.`
    return [{ check: 'owner', state: 'warning', detail: 'No device of the owner has connected yet.', mend }]
  })
}

// Each of these writes in the commit that also ends its job, which is what makes it resumable.
function addApprovalSkills(core: Core, finished: PendingReplies<string, Reply>): void {
  const { skills, approvals } = core
  skills.add({
    name: 'owner.pending',
    description: 'Lists the requests that wait for the owner.',
    effect: 'owner',
    resumable: true,
    input: noParams,
    output: () => z.object({ approvals: z.array(approvalSchema) }),
    run: () => ({ approvals: approvals.pending() }),
  })
  skills.add({
    name: 'owner.approve',
    description: 'Approves a held request. `agent owner approve` makes the signature.',
    effect: 'owner',
    resumable: true,
    input: z.strictObject({
      approval_id: approvalId,
      signature: z.string().describe("The owner's signature over the exact terms, in base64."),
    }),
    output: signingOutput,
    run: ({ approval_id, signature }) => signedResult(approvals.approve(approval_id, signature)),
  })
  skills.add({
    name: 'owner.deny',
    description: 'Denies a held request.',
    effect: 'owner',
    resumable: true,
    input: z.strictObject({ approval_id: approvalId }),
    output: () => decisionOutput('denied'),
    run: ({ approval_id }) => ({ status: 'denied' as const, ...approvals.deny(approval_id) }),
  })
  skills.add({
    name: 'owner.outcome',
    description: 'Waits until an approved request has been carried out, and gives its result.',
    effect: 'owner',
    resumable: true,
    input: z.strictObject({ approval_id: approvalId }),
    // It is the result of whichever skill was approved.
    output: () => jsonSchema,
    run: ({ approval_id }, { signal }) => outcomeOf(core, finished, approval_id, signal),
  })
}

async function outcomeOf(
  { approvals, jobs, clock }: Core,
  finished: PendingReplies<string, Reply>,
  id: string,
  signal: AbortSignal,
): Promise<Json> {
  const { approval, state } = approvals.find(id) ?? {}
  if (!approval || state !== 'approved') {
    throw new AgentError(state ? 'conflict' : 'not_found', `The request ${id.slice(0, 40)} is ${state ?? 'unknown'}.`)
  }
  const job = jobs.find(id)
  if (job?.status === 'finished') return resultOf(job.reply)
  if (!job && clock.now() - Date.parse(approval.created_at) > KEEP_FINISHED_MS) {
    throw new AgentError('not_found', `The request ${id} is over 30 days old. For a spend, see wallet.history.`)
  }
  return resultOf(await finished.wait(id, signal))
}

function addDeviceSkills(core: Core, channel: Channel, feed: NoticeFeed, calls: OwnerCalls): void {
  function devices(): ReturnType<Channel['devices']> {
    const owner = core.config.owner.get()
    return owner ? channel.devices(owner) : []
  }
  core.skills.add({
    name: 'owner.devices',
    description: "Lists the owner's devices that have a session with the agent.",
    effect: 'owner',
    resumable: true,
    input: noParams,
    output: () => z.object({ devices: z.array(ownerDeviceOutput()) }),
    run(_, { key }) {
      const names = feed.names()
      return {
        devices: devices().map(({ device, firstSeenMs, lastSeenMs }) => ({
          device,
          name: names.get(device) ?? '',
          this_device: device === calls.askerOf(key)?.to.device,
          first_seen: isoTime(firstSeenMs),
          last_seen: isoTime(lastSeenMs),
        })),
      }
    },
  })
  core.skills.add({
    name: 'owner.revoke',
    description: "Ends a device's session for good. Whoever has the owner's key can still start another.",
    effect: 'owner',
    resumable: true,
    input: z.strictObject({ device: z.string().trim().toLowerCase().describe('An id from owner.devices.') }),
    output: () => z.object({ status: z.literal('revoked'), device: z.string() }),
    run({ device }, { key }) {
      if (device === calls.askerOf(key)?.to.device) {
        throw new AgentError('invalid_argument', 'That is the device that you are using. Revoke it from another.')
      }
      const found = devices().find((known) => known.device === device)
      if (!found)
        throw new AgentError('not_found', `No device has the id ${device.slice(0, 80)}. See \`agent owner devices\`.`)
      channel.revoke(found)
      feed.drop(device)
      calls.forget(device)
      return { status: 'revoked' as const, device }
    },
  })
}
