// The port for a chain's programs and for the notary. It only reads, and makes actions: the rail beside it carries
// those to the chain, so they pass the same limits and journal as any payment.
import * as z from 'zod'
import type { Json, JsonObject } from '../base/values/json.ts'
import { jsonSchema, wholeNumber } from '../base/values/schemas.ts'
import type { Escrow } from './escrow.ts'
import type { Action, Block } from './rail.ts'

export const fieldTypeSchema = z.enum([
  'u8',
  'u16',
  'u32',
  'u64',
  'u128',
  'bool',
  'string',
  'bytes',
  'bytes32',
  'account',
])
export const variantSchema = wholeNumber(0, 255).optional()
export const comparisonSchema = z.enum(['changed', 'increased', 'decreased', 'equal'])

export type Field = { type: z.infer<typeof fieldTypeSchema>; value: Json }

/** Raw bytes, or an enum's variant with its fields, which the chain's own encoding turns into bytes. */
export type Instruction = Buffer | { variant?: number; fields: Field[] }

/** `data` is what a program keeps in the account, in hex, and `value` is the same if it is JSON. */
export const accountStateSchema = z.object({
  balance: z.string(),
  nonce: z.string(),
  data: z.string(),
  value: jsonSchema.optional(),
  shards: z.record(z.string(), z.string()).optional(),
})
export type AccountState = z.infer<typeof accountStateSchema>

export interface ProgramCall {
  program: string
  /** As a person writes them. See `resolveAccount`. */
  accounts: string[]
  instruction: Instruction
  /** The most that the program can take. */
  spend: bigint
  /** What must be true afterwards. `account` is a place in `accounts`, and `path` leads into that account's state. */
  postcondition?: { account: number; path: string; is: z.infer<typeof comparisonSchema>; value?: Json }
}

/** Methods that take what a person wrote throw an `AgentError` that says what is wrong with it. */
export interface Programs {
  readonly notary: Notary
  readonly escrow: Escrow
  parseId(text: string): string
  /** A program's id, from that id or from the name under which the chain lists it. */
  resolveProgram(text: string): Promise<string>
  /** An account's id, from that id, from `self` or `self:<number>`, or from `seed:<text>` for an account of `program`. */
  resolveAccount(text: string, program: string | undefined): string
  /** It needs no wallet. `account` in the answer is the id as people write it. */
  read(account: string, program: string | undefined): Promise<{ account: string; state: AccountState }>
  parseInstruction(given: Json): Instruction
  /** Throws unless the field's value is of its type. `name` is what the error calls it. */
  assertFits(field: Field, name: string): void
  /** `terms` are what the owner is asked to approve. */
  call(call: ProgramCall): { action: Action; terms: JsonObject }
  /** Throws unless the bytes are laid out as a program. */
  deployment(binary: Buffer): Action
  /** The most that a call or a deployment may cost in fees, at the chain's present prices. */
  maxFee(action: Action): Promise<bigint>
}

/** All that is needed to look for a stamp. `digest` is the content's SHA-256, in hex. */
export type Claim = JsonObject & { digest: string }
export type StampReceipt = Claim & { block: number; chain?: string }

export interface Notary {
  readonly receiptSchema: z.ZodType<StampReceipt>
  /**
   * The spend that stamps `digest`. The wallet must hold `amount`, and keeps it. `salt` hides the content.
   * `recorded` is the action that the journal has for this stamp already.
   */
  stamp(digest: string, salt: string, recorded?: Action): { action: Action; amount: bigint; claim: Claim }
  /** Tells this chain from any other, and from itself before a reset. A chain that is too short has no name yet. */
  chain(): Promise<string | undefined>
  /** The block from `first` to `last` that holds the stamp. It needs no wallet. */
  find(claim: Claim, first: number, last: number): Promise<Block | undefined>
}

/** So many bytes in hex, as a person may paste them. */
export function hexOfLength(bytes: number): z.ZodString {
  return z
    .string()
    .trim()
    .toLowerCase()
    .regex(new RegExp(`^[0-9a-f]{${bytes * 2}}$`), `Expected ${bytes * 2} hex digits.`)
}
