import { isObject, type JsonObject } from '../../base/values/json.ts'
import type { Reply } from '../../base/values/reply.ts'
import type { Core, PublicEvent } from '../../core/gate/core.ts'

/** Jobs that began in a module method. The end of any other is no business of the host's. */
export const JOB_PREFIX = 'module-'

/** A skill may put anything under any name, so the values are checked too. */
const STATE = /^(executed|needs_owner_approval|completed|failed|canceled|rejected|submitted|working|input-required)$/

/** It names ciphertext, which the storage network announces anyway. */
const STORAGE_ADDRESS = /^zDv[1-9A-HJ-NP-Za-km-z]{49}$/

/** What may be said of a job's end to anyone on the host. `meta.job` gives the rest. */
export function publicOutcome(jobId: string, reply: Reply): Reply {
  if (!reply.ok) return { ...reply, error: `The call failed. For the reason, run meta.job with the job_id ${jobId}.` }
  const result: JsonObject = isObject(reply.result) ? reply.result : {}
  const field = (name: string, form: RegExp): string | undefined => {
    const value = result[name]
    return typeof value === 'string' && form.test(value) ? value : undefined
  }
  const status = field('status', STATE) ?? field('state', STATE) ?? 'finished'
  return { ok: true, result: { status, address: field('address', STORAGE_ADDRESS), job_id: jobId } }
}

/** Reports each event once what it tells of is on the disk, as `[id, data as JSON text]`. */
export function broadcastEvents(core: Core, send: (name: string, args: string[]) => void): void {
  const announce = ({ name, data }: PublicEvent): void => {
    const id = String(data.approval_id ?? data.task_id ?? data.job_id ?? '')
    core.store.durable().then(
      () => send(name, [id, JSON.stringify(data)]),
      () => {},
    )
  }
  core.events.on(announce)
  core.approvals.held.on(({ approval_id }) => announce({ name: 'approval_required', data: { approval_id } }))
  core.approvals.decided.on(({ approval: { approval_id }, verdict }) =>
    announce({ name: 'approval_decided', data: { approval_id, state: verdict } }),
  )
  core.jobs.finished.on(({ id, reply }) => {
    if (!id.startsWith(JOB_PREFIX)) return
    const state = reply.ok ? { status: 'completed' } : { status: 'failed', code: reply.code }
    announce({ name: 'job_finished', data: { job_id: id, ...state } })
  })
}
