// An EVM strategy's definition, and the spends that one run of it comes to.
import {
  type AbiFunction,
  type AbiParameter,
  type Address,
  encodeFunctionData,
  type Hex,
  toFunctionSignature,
} from 'viem'
import * as z from 'zod'
import { ETH, parseAmount } from '../../base/values/amount.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { jsonSchema, jsonText, parseWith } from '../../base/values/schemas.ts'
import type { EvmAction } from '../../networks/evm/action.ts'
import type { EvmRail } from '../../networks/evm/evm-rail.ts'
import { shown } from '../../networks/evm/values.ts'
import { nameSchema } from '../programs/template.ts'
import { jsonOf, parseContract, parseSignature, signatureSchema, valueFor } from './abi.ts'

const MAX_CALLS = 8

/** These hand over tokens or the right to take them. They are counted only as `transfer` or `approve` of a listed token. */
const MOVES_TOKENS = /^(approve|increaseAllowance|permit|setApprovalForAll|(safe)?(Batch)?transfer)/i

/** A place that each run fills in. */
const slotSchema = z.strictObject({
  arg: nameSchema,
  max: jsonSchema.optional(),
  allowed: z.array(jsonSchema).min(1).max(100).optional(),
})

const callSchema = z.strictObject({
  contract: z.string(),
  function: signatureSchema,
  args: z.array(jsonSchema).max(32).default([]),
  value: jsonSchema.optional(),
})

export const definitionSchema = z.strictObject({
  name: nameSchema.describe('What evm.run_strategy calls it.'),
  abi: jsonText(z.array(signatureSchema).min(1).max(64)).describe(
    'The functions that it may name, such as "deposit(address token, uint256 amount)".',
  ),
  calls: jsonText(z.array(callSchema).min(1).max(MAX_CALLS)).describe(
    'In order: {contract, function, args, value}. An argument or the value (ETH) is fixed, or {arg, max?, allowed?}.',
  ),
  description: z.string().max(1000).default('').describe('What it is for.'),
})
export type Definition = z.infer<typeof definitionSchema>
type Call = Definition['calls'][number]

export type Step = { action: (reference: Hex) => EvmAction; amount: bigint; asset: string; to: Address; what: string }

const VALUE: AbiParameter = { name: 'value', type: 'ether' }

/** The definition with each contract as an address. Throws unless every call could be made and counted. */
export function checked(rail: EvmRail, given: Definition): Definition {
  const calls = given.calls.map((call) => ({ ...call, contract: parseContract(rail, call.contract) }))
  const definition = { ...given, calls }
  for (const call of calls) {
    for (const [parameter, place] of placesOf(rail, definition, call).places) {
      const slot = slotIn(place)
      const fixed = slot ? [...(slot.allowed ?? []), ...(slot.max === undefined ? [] : [slot.max])] : [place]
      for (const value of fixed) read(rail, parameter, value)
      const isNumber = /^(u?int\d*|ether)$/.test(parameter.type)
      if (slot?.max !== undefined && !isNumber) throw refusal(given, `has a max for ${slot.arg}, which is no number`)
      if (slot && !slot.allowed && !isNumber && !/^(bool|string|bytes\d+)$/.test(parameter.type)) {
        throw refusal(given, `must list what is allowed as ${slot.arg}, because that could send money anywhere`)
      }
    }
  }
  return definition
}

export function argumentNames({ calls }: Definition): string[] {
  return [
    ...new Set(
      calls.flatMap(({ args, value }) => [...args, value ?? null].flatMap((place) => slotIn(place)?.arg ?? [])),
    ),
  ]
}

export function stepsOf(rail: EvmRail, definition: Definition, given: Record<string, Json>): Step[] {
  const names = argumentNames(definition)
  const values = new Map(Object.entries(given).map(([name, value]) => [name.trim().toLowerCase(), value]))
  if (values.size !== names.length || !names.every((name) => values.has(name))) {
    throw refusal(definition, `takes exactly these arguments: ${names.join(', ') || '(none)'}`)
  }
  function fill([parameter, place]: [AbiParameter, Json]): unknown {
    const slot = slotIn(place)
    if (!slot) return read(rail, parameter, place)
    const value = read(rail, parameter, values.get(slot.arg) ?? null)
    const isSame = (one: Json): boolean =>
      JSON.stringify(jsonOf(read(rail, parameter, one))) === JSON.stringify(jsonOf(value))
    if (slot.allowed?.some(isSame) === false)
      throw refusal(definition, `does not allow that as ${slot.arg}`, 'forbidden')
    if (slot.max !== undefined && (value as bigint) > (read(rail, parameter, slot.max) as bigint)) {
      throw refusal(definition, `allows as ${slot.arg} at most ${slot.max}`, 'forbidden')
    }
    return value
  }
  return definition.calls.map((call): Step => {
    const { called, token, places } = placesOf(rail, definition, call)
    const [value, ...args] = places.map(fill) as [bigint, ...unknown[]]
    const contract = call.contract as Address
    if (!token) {
      const data = encodeFunctionData({ abi: [called], args })
      const action = (reference: Hex): EvmAction => ({ kind: 'call', to: contract, data, reference })
      const what = `${called.name}(${JSON.stringify(jsonOf(args)).slice(1, -1).slice(0, 300)})`
      return { action, amount: value, asset: ETH.symbol, to: contract, what }
    }
    const [to, amount] = args as [Address, bigint]
    const { symbol: asset } = token
    const isAllowance = called.name === 'approve'
    const action = (reference: Hex): EvmAction =>
      isAllowance ? { kind: 'allowance', asset, token: contract, to, reference } : rail.transfer(asset, to, reference)
    return { action, amount, asset, to, what: isAllowance ? 'an allowance' : 'a transfer' }
  })
}

/** For the owner, who is asked to let it run. */
export function describeCalls(definition: Definition): string {
  const described = definition.calls.map((call) => {
    const sent = call.value === undefined ? '' : ` with ETH of ${JSON.stringify(call.value)}`
    const signature = toFunctionSignature(functionOf(definition, call))
    return `${signature} at ${shown(call.contract)} with ${JSON.stringify(call.args)}${sent}`
  })
  return described.join('; then ')
}

export function refusal(
  { name }: { name: string },
  problem: string,
  code: 'conflict' | 'forbidden' | 'invalid_argument' = 'invalid_argument',
): AgentError {
  return new AgentError(code, `The strategy ${name} ${problem}.`)
}

function functionOf(definition: Definition, call: Call): AbiFunction {
  const wanted = call.function.replace(/\s/g, '')
  const matches = definition.abi
    .map((signature) => parseSignature('function', signature))
    .filter((one) => one.name === wanted || toFunctionSignature(one) === wanted)
  if (matches[0] && matches.length === 1) return matches[0]
  throw refusal(
    definition,
    `needs exactly one function in its abi for "${wanted.slice(0, 80)}", and has ${matches.length}`,
  )
}

/** The call's value of ETH and then its arguments, each with its type. */
function placesOf(rail: EvmRail, definition: Definition, call: Call) {
  const called = functionOf(definition, call)
  const token = rail.tokens().find(({ address }) => address === call.contract)
  const isCounted =
    /^(approve|transfer)\(address,uint256\)$/.test(toFunctionSignature(called)) && call.value === undefined
  if (token ? !isCounted : MOVES_TOKENS.test(called.name)) {
    const rule = 'Tokens may move only by transfer or approve of one in evm_tokens, where the limits count them'
    throw refusal(definition, `calls ${called.name}. ${rule}`, 'forbidden')
  }
  if (call.args.length !== called.inputs.length)
    throw refusal(definition, `must give ${called.name} ${called.inputs.length} args`)
  const args = called.inputs.map((input, place): [AbiParameter, Json] => [input, call.args[place] ?? null])
  return { called, token, places: [[VALUE, call.value ?? 0], ...args] satisfies [AbiParameter, Json][] }
}

function slotIn(place: Json): z.infer<typeof slotSchema> | undefined {
  return isObject(place) && 'arg' in place ? parseWith(slotSchema, place, 'An argument') : undefined
}

function read(rail: EvmRail, parameter: AbiParameter, given: Json): unknown {
  return parameter === VALUE ? parseAmount(given, ETH) : valueFor(parameter, given, rail.address)
}
