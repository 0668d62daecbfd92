// Between JSON, as callers write it, and the values of a contract's interface.
import { type AbiEvent, type AbiFunction, type AbiParameter, type Address, parseAbiItem } from 'viem'
import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { flagSchema, parseWith } from '../../base/values/schemas.ts'
import type { EvmRail } from '../../networks/evm/evm-rail.ts'
import { evmAddressSchema, hexSchema } from '../../networks/evm/values.ts'

export const signatureSchema = z.string().trim().min(3).max(2000)

const EXAMPLES = {
  function: 'balanceOf(address) returns (uint256)',
  event: 'Transfer(address indexed from, address indexed to, uint256 value)',
}
const textSchema = z.string('Expected text.')

/** Reads a signature as Solidity writes it, with or without the word in front. */
export function parseSignature(kind: 'function', text: string): AbiFunction
export function parseSignature(kind: 'event', text: string): AbiEvent
export function parseSignature(kind: 'function' | 'event', text: string): unknown {
  const bare = text.replace(/\s+/g, ' ').replace(/^ ?(?:function|event) | ?;? ?$/g, '')
  try {
    return parseAbiItem(`${kind} ${bare}`)
  } catch {
    throw new AgentError('invalid_argument', `"${bare.slice(0, 80)}" is no ${kind}. Write it like ${EXAMPLES[kind]}.`)
  }
}

/** A contract's address, or the symbol of a listed token. */
export function parseContract(rail: EvmRail, given: string): Address {
  const token = rail.tokens().find(({ symbol }) => symbol === given.trim().toUpperCase())
  return token?.address ?? parseWith(evmAddressSchema, given, 'contract')
}

export function argumentsFor(inputs: readonly AbiParameter[], given: readonly Json[], self: Address): unknown[] {
  if (given.length === inputs.length) return inputs.map((input, place) => valueFor(input, given[place] ?? null, self))
  const types = inputs.map(({ type }) => type).join(', ')
  throw new AgentError('invalid_argument', `Expected ${inputs.length} values (${types}), and got ${given.length}.`)
}

/** Nothing is rounded or cut to fit. The address `self` is the agent's own. */
export function valueFor(parameter: AbiParameter, given: Json, self: Address): unknown {
  const { type } = parameter
  const subject = parameter.name || type
  const refuse = (expected: string): AgentError =>
    new AgentError('invalid_argument', `${subject}: Expected ${expected}.`)
  const [, itemType, length] = /^(.+)\[(\d*)\]$/.exec(type) ?? []
  if (itemType) {
    if (!Array.isArray(given) || (length && given.length !== Number(length))) throw refuse(`a list that fits ${type}`)
    return given.map((item) => valueFor({ ...parameter, type: itemType }, item, self))
  }
  if ('components' in parameter) {
    const fields = isObject(given) ? parameter.components.map(({ name = '' }) => given[name] ?? null) : given
    if (!Array.isArray(fields)) throw refuse('a list or an object')
    return argumentsFor(parameter.components, fields, self)
  }
  if (type === 'bool') return parseWith(flagSchema, given, subject)
  if (type === 'string') return parseWith(textSchema, given, subject)
  if (type === 'address') {
    const isZero = typeof given === 'string' && /^0x0{40}$/.test(given)
    return given === 'self' ? self : isZero ? given : parseWith(evmAddressSchema, given, subject)
  }
  const [, unsigned, bits] = /^(u?)int(\d*)$/.exec(type) ?? []
  if (bits !== undefined) {
    const text = typeof given === 'string' ? given.trim() : Number.isSafeInteger(given) ? String(given) : ''
    const number = /^-?\d{1,80}$/.test(text) ? BigInt(text) : undefined
    const fit = unsigned ? BigInt.asUintN : BigInt.asIntN
    if (number === undefined || fit(Number(bits || 256), number) !== number) {
      throw refuse(`a whole number that fits ${type}, as text if it is large`)
    }
    return number
  }
  const [, size] = /^bytes(\d*)$/.exec(type) ?? []
  const hex = hexSchema.safeParse(given).data
  if (size === undefined || !hex || hex.length % 2 || (size && hex.length !== 2 + 2 * Number(size))) {
    throw refuse(`0x and hex digits that fit ${type}`)
  }
  return hex
}

/** Every number becomes text, since most do not fit a JSON number. */
export function jsonOf(decoded: unknown): Json {
  const asText = (_: string, value: unknown): unknown =>
    typeof value === 'bigint' || typeof value === 'number' ? String(value) : value
  return JSON.parse(JSON.stringify(decoded ?? null, asText)) as Json
}
