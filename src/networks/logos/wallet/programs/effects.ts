import * as z from 'zod'
import { assertWithinLimits, isObject, type Json, parseArguments } from '../../../../base/values/json.ts'
import { jsonSchema } from '../../../../base/values/schemas.ts'
import { type AccountState, comparisonSchema } from '../../../programs.ts'
import { fromHex, type Id, sha256 } from '../ids.ts'
import type { PublicAccount, Sequencer } from '../sequencer.ts'

/** What must be true of an account after a call. `path` leads into its state, as `balance` and `value.yes` do. */
export const postconditionSchema = z.object({
  account: z.string(),
  path: z.string(),
  is: comparisonSchema,
  value: jsonSchema.optional(),
})
export type Postcondition = z.infer<typeof postconditionSchema>

/** What a program transaction is judged by: its postcondition, or else a change to any of `accounts`. */
export const effectSchema = z.object({
  program: z.string().optional(),
  accounts: z.array(z.string()),
  postcondition: postconditionSchema.optional(),
})
type Effect = z.infer<typeof effectSchema>

/** A public account as `program.query` shows it. `data` is what `program` keeps there, or the only data that it has. */
export function stateOf({ balance, nonce, data }: PublicAccount, program?: Id): AccountState {
  const shards = Object.values(data)
  const hex = (program === undefined ? (shards.length === 1 ? shards[0] : '') : data[program]) ?? ''
  const all = program === undefined && shards.length > 1 ? data : undefined
  return { balance: String(balance), nonce: String(nonce), data: hex, value: jsonIn(hex), shards: all }
}

/** The part of the chain that `effect` is about, as it is now. */
export async function measure(sequencer: Sequencer, { program, accounts, postcondition }: Effect): Promise<Json> {
  if (!postcondition) {
    const read = await Promise.all(accounts.map((id) => sequencer.account(id)))
    return sha256(JSON.stringify(read.map(({ balance, data }) => [String(balance), Object.entries(data).sort()])))
  }
  let value: Json | undefined = stateOf(await sequencer.account(postcondition.account), program)
  for (const field of postcondition.path.split('.')) {
    value = isObject(value) && Object.hasOwn(value, field) ? value[field] : undefined
  }
  return value ?? null
}

export function tookEffect({ postcondition }: Effect, before: Json, after: Json): boolean {
  const [was, is] = [textOf(before), textOf(after)]
  if (!postcondition || postcondition.is === 'changed') return was !== is
  if (postcondition.is === 'equal') return is === textOf(postcondition.value ?? null)
  const [from, to] = [before === null ? '0' : was, is].map((text) => (/^-?\d+$/.test(text) ? BigInt(text) : undefined))
  if (from === undefined || to === undefined) return false
  return postcondition.is === 'increased' ? to > from : to < from
}

function textOf(value: Json): string {
  return typeof value === 'string' ? value : JSON.stringify(value)
}

function jsonIn(hex: string): Json | undefined {
  if (!/^(7b|5b)/.test(hex)) return undefined
  try {
    const value = parseArguments(fromHex(hex).toString())
    assertWithinLimits(value)
    return value
  } catch {
    return undefined
  }
}
