import { isObject, type Json } from '../../../base/values/json.ts'
import { formatBytes } from '../../../base/values/size.ts'
import { oneLine } from '../../../base/values/text.ts'
import { withUnits } from '../../../base/values/with-units.ts'
import type { Approval } from '../../../core/gate/approval-terms.ts'
import type { KnownAgent } from '../../../features/owner/device/agents.ts'
import type { AgentNotice } from '../../../features/owner/device/notice-log.ts'
import type { MessagePage, OwnerDevice, StoredFile } from '../../../features/owner/device/owner-api.ts'
import { formatTable, formatValue } from '../format.ts'

/** Every term that a signature covers, in full, each on a line of its own. */
export function formatApproval(approval: Approval): string {
  const { approval_id, terms, summary, requested_by, reason, expires_at } = approval
  const rows = [
    ...Object.entries(withUnits(terms)),
    ['asked by', requested_by],
    ['held because', reason],
    ['expires in', formatSpan(Date.parse(expires_at) - Date.now())],
  ]
  return `${oneLine(approval_id)}  ${oneLine(summary)}\n${indent(formatTable([], rows))}`
}

export function formatSigned(missing: number): string {
  return `Signed. It goes ahead once ${missing === 1 ? 'one more approver has' : `${missing} more approvers have`} signed.`
}

export function formatPending(approvals: Approval[]): string {
  return approvals.length > 0 ? approvals.map(formatApproval).join('\n\n') : 'Nothing waits for you.'
}

export function formatAgents(agents: KnownAgent[]): string {
  if (agents.length === 0) return 'No agents yet. Run `agent owner pair CODE`.'
  return formatTable(
    ['', 'name', 'address'],
    agents.map(({ current, name, address }) => [current ? '*' : '', name, address]),
  )
}

export function formatDevices(devices: OwnerDevice[]): string {
  const ago = (time: string): string => `${formatSpan(Date.now() - Date.parse(time))} ago`
  return formatTable(
    ['device', 'name', 'first seen', 'last seen'],
    devices.map(({ device, name, this_device, first_seen, last_seen }) => [
      device,
      this_device ? `${name} (this one)` : name,
      ago(first_seen),
      ago(last_seen),
    ]),
  )
}

export function formatNotices(notices: AgentNotice[]): string {
  if (notices.length === 0) return 'No notices yet.'
  return formatTable(
    [],
    notices.map(({ at, text }) => [formatTime(at), text]),
  )
}

export function formatMessages({ messages }: MessagePage): string {
  if (messages.length === 0) return 'No messages.'
  return formatTable(
    ['time', 'from', 'message'],
    messages.map(({ received_at, from, message }) => [formatTime(received_at), from, message]),
  )
}

export function formatShared(files: (StoredFile & { from: string })[]): string {
  if (files.length === 0) return 'Nothing has been shared with you.'
  return formatTable(
    ['label', 'size', 'address', 'from'],
    files.map(({ label, size, address, from }) => [label, formatBytes(size), address, from]),
  )
}

export function formatStored({ label, size, address }: StoredFile): string {
  return oneLine(`Stored ${label} (${formatBytes(size)}) at ${address}`)
}

export function formatSaved({ path, size }: { path: string; size: number }): string {
  return oneLine(`Saved ${path} (${formatBytes(size)})`)
}

export function formatOutcome(outcome: Json): string {
  return `Done.\n${indent(formatValue(withUnitsIfSpend(outcome)))}`
}

export function formatTime(time: string): string {
  const date = new Date(time)
  const clock = date.toTimeString().slice(0, 5)
  return date.toDateString() === new Date().toDateString() ? clock : `${date.toDateString().slice(4, 10)} ${clock}`
}

export const REVOKED =
  'That device is cut off. It still has your key, with which it can come back as a new device. If someone else may ' +
  'have the key, make a new one with `agent owner init --home NEW`, and run `agent owner handover` to it.'

function formatSpan(spanMs: number): string {
  const seconds = Math.max(0, Math.round(spanMs / 1000))
  if (seconds < 120) return `${seconds} s`
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`
}

/** A held call's outcome may be anybody's, but that of a spend is the wallet's. */
function withUnitsIfSpend(outcome: Json): Json {
  return isObject(outcome) && outcome.status === 'executed' ? withUnits(outcome) : outcome
}

function indent(text: string): string {
  return text.replace(/^/gm, '  ')
}
