import * as z from 'zod'
import type { Address } from './address.ts'

/** Who asks. A door attaches it to each call, and nothing that the caller sends can change it. */
export type Caller =
  /** Proved by the owner's key. */
  | { kind: 'owner'; address: Address }
  /** Someone on the agent's machine. */
  | { kind: 'operator'; door: 'cli' | 'module' | 'library' | 'mcp' | 'gateway' }
  /** The model, a schedule or a third-party skill. */
  | {
      kind: 'delegate'
      role: 'model' | 'schedule' | 'skill'
      name: string
      /** Skill names, or patterns such as `storage.*` and `*`. */
      grant: string[]
      /** It has read outside text, so what it asks for may be an outsider's wish. */
      tainted: boolean
      /** Words that name the outside text that it read, such as "the page https://example.org". */
      taintSource?: string
      /** The address of the peer on whose behalf it works. Inside a skill it is then entitled to what that peer is. */
      actsFor?: string
      /** The served task that it works on. */
      taskId?: string
      /** The names of the delegates that set it to work, such as the schedule that runs a skill. */
      drivenBy?: string[]
    }
  /** Another agent. `address` is a Logos address, or `anonymous:…` for a sender that nothing authenticates. */
  | { kind: 'peer'; address: string; taskId?: string }

/** Reads back a caller that was stored with its work. */
export const callerSchema: z.ZodType<Caller> = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('owner'), address: z.custom<Address>((address) => typeof address === 'string') }),
  z.object({ kind: z.literal('operator'), door: z.enum(['cli', 'module', 'library', 'mcp', 'gateway']) }),
  z.object({
    kind: z.literal('delegate'),
    role: z.enum(['model', 'schedule', 'skill']),
    name: z.string(),
    grant: z.array(z.string()),
    tainted: z.boolean(),
    taintSource: z.string().optional(),
    actsFor: z.string().optional(),
    taskId: z.string().optional(),
    drivenBy: z.array(z.string()).optional(),
  }),
  z.object({ kind: z.literal('peer'), address: z.string(), taskId: z.string().optional() }),
])

/** For the owner's eyes, as in "asked by the model (chat)". */
export function describeCaller(caller: Caller): string {
  switch (caller.kind) {
    case 'owner':
      return 'the owner'
    case 'operator':
      return `an operator (${caller.door})`
    case 'delegate': {
      const delegate = `${caller.role === 'model' ? 'the' : 'a'} ${caller.role} (${caller.name})`
      return caller.actsFor === undefined ? delegate : `${delegate} working for a peer (${caller.actsFor})`
    }
    case 'peer':
      return `a peer (${caller.address})`
  }
}

export function grantCovers(grant: readonly string[], skill: string): boolean {
  return grant.some((entry) => (entry.endsWith('*') ? skill.startsWith(entry.slice(0, -1)) : entry === skill))
}
