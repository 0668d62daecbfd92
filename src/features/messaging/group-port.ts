import type * as z from 'zod'
import type { Address } from '../../base/values/address.ts'
import type { Json } from '../../base/values/json.ts'

export interface GroupFrame<Body> {
  group: string
  /** Authenticated, and a member. */
  from: Address
  body: Body
}

/** Frames to every other member of a group: in order for each sender, and effective once. */
export interface Groups {
  /** Whether this home has joined the group. */
  has(group: string): boolean
  /** Queues the frame in the open commit. Throws unless this home has joined the group. */
  send(group: string, kind: string, body: Json): void
  /** As `Channel.handle`. */
  handle<Body>(kind: string, schema: z.ZodType<Body>, handler: (frame: GroupFrame<Body>) => void): void
}

/** Whether `text` is meant as a group's id. */
export function isGroupId(text: string): boolean {
  return text.trim().toLowerCase().startsWith('group-')
}
