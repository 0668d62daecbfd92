import * as z from 'zod'
import { AgentError } from '../../../base/values/errors.ts'
import type { Reach } from './port.ts'

/** It is part of the CID, so changing it would stop every stored file from being renewed. */
export const BLOCK_BYTES = 65_536

/** Base58 text. Its layout differs between node versions, so nothing more is assumed. */
export const cidSchema = z
  .string()
  .trim()
  .regex(/^z[1-9A-HJ-NP-Za-km-z]{40,100}$/, 'Expected a storage address, such as zDvZRwz… from storage.list.')

export const byteCount = z.union([z.number(), z.string().transform(Number)]).pipe(z.number().min(0))

export const manifestSchema = z.object({ datasetSize: byteCount, filename: z.string().nullish() })

export const spaceSchema = z
  .object({ quotaMaxBytes: byteCount, quotaUsedBytes: byteCount })
  .transform((space) => ({ quotaBytes: space.quotaMaxBytes, usedBytes: space.quotaUsedBytes }))

/** Of a node's debug information. Nodes from before 2026 have no `nat`. */
export const reachSchema = z
  .object({
    table: z.object({ nodes: z.array(z.unknown()) }).optional(),
    nat: z.object({ reachability: z.string() }).optional(),
    addrs: z.array(z.string()).default([]),
  })
  .transform(({ table, nat, addrs }): Reach => {
    if (table?.nodes.length === 0) return 'alone'
    if (nat?.reachability === 'Reachable') return 'direct'
    if (nat?.reachability !== 'NotReachable') return 'unknown'
    // The node has such an address only once a relay has agreed to serve it.
    return addrs.some((address) => address.includes('/p2p-circuit')) ? 'relayed' : 'unreachable'
  })

export function readAnswer<Output>(schema: z.ZodType<Output>, answer: unknown, request: string): Output {
  const parsed = schema.safeParse(answer)
  if (parsed.success) return parsed.data
  throw new AgentError(
    'unsupported',
    `The storage node's answer to ${request} has a form that this release cannot read.`,
  )
}

export function assertFits(cid: string, size: number, maxBytes = Number.POSITIVE_INFINITY): void {
  if (size <= maxBytes) return
  throw new AgentError(
    'limit_exceeded',
    `${cid} holds ${size} bytes, over the ${maxBytes} expected, and was not fetched.`,
  )
}

export function uploadFailure(cause: string): AgentError {
  return cause.includes('Unable to store block')
    ? new AgentError(
        'limit_exceeded',
        'The storage quota is used up. Remove files, or raise storage-quota on the node.',
      )
    : new AgentError('unavailable', `The upload failed (${cause}). Try again.`)
}

export function downloadFailure(cid: string, cause: string): AgentError {
  return new AgentError('unavailable', `The download of ${cid} failed (${cause}). Try again.`)
}

export function notOnNetwork(cid: string): AgentError {
  return new AgentError(
    'not_found',
    `No storage node in reach has ${cid}. Check the address, and that its holder is online.`,
  )
}
