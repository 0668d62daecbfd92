import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { type Json, parseArguments } from '../../base/values/json.ts'
import { amountSchema, flagSchema, jsonSchema, parsedBy, parseWith, wholeNumber } from '../../base/values/schemas.ts'
import { fromHex, littleEndian, parseId } from '../../networks/logos/wallet/ids.ts'
import type { Dialect } from '../../networks/logos/wallet/port.ts'

export const MAX_INSTRUCTION_BYTES = 64 * 1024

export const fieldTypeSchema = z.enum(['u8', 'u16', 'u32', 'u64', 'u128', 'bool', 'string', 'bytes', 'bytes32'])
export const variantSchema = wholeNumber(0, 255).optional()

type Field = { type: z.infer<typeof fieldTypeSchema>; value: Json }

/** Raw bytes, or an enum's variant with its fields, which can be encoded for either release. */
export type Instruction = Buffer | { variant?: number; fields: Field[] }

const hexSchema = z
  .string()
  .trim()
  .regex(/^(0x)?([0-9a-f]{2})*$/i, 'Expected bytes in hex.')
  .transform((text) => fromHex(text.replace(/^0x/i, '')))

const wordsSchema = z.array(wholeNumber(0, 2 ** 32 - 1)).transform(words)

const typedSchema = z.strictObject({
  variant: variantSchema,
  fields: z.array(z.strictObject({ type: fieldTypeSchema, value: jsonSchema })).default([]),
})

/** Reads hex, a list of u32 words, or `{variant, fields: [{type, value}]}`. */
export function parseInstruction(given: Json): Instruction {
  const value = typeof given === 'string' && /^\s*[[{]/.test(given) ? parseArguments(given) : given
  if (typeof value === 'string') return parseWith(hexSchema, value, 'The instruction')
  return parseWith<Instruction>(Array.isArray(value) ? wordsSchema : typedSchema, value, 'The instruction')
}

/** Borsh on 0.5, and RISC Zero's 32-bit words on 0.4. */
export function encodeInstruction(instruction: Instruction, dialect: Dialect): Buffer {
  const bytes = Buffer.isBuffer(instruction)
    ? instruction
    : Buffer.concat([
        ...(instruction.variant === undefined
          ? []
          : [encodeField({ type: 'u8', value: instruction.variant }, dialect)]),
        ...instruction.fields.map((field) => encodeField(field, dialect)),
      ])
  if (bytes.length > MAX_INSTRUCTION_BYTES) {
    throw new AgentError('limit_exceeded', `The instruction is over the limit of ${MAX_INSTRUCTION_BYTES / 1024} KiB.`)
  }
  if (dialect === '0.4' && bytes.length % 4 !== 0) {
    throw new AgentError(
      'invalid_argument',
      'On this chain an instruction is whole 32-bit words. Give it as a list of them.',
    )
  }
  return bytes
}

export function encodeField({ type, value }: Field, dialect: Dialect, name = `A ${type} field`): Buffer {
  // The two encodings differ only in that no value is narrower than a word on 0.4.
  const unit = dialect === '0.4' ? 4 : 1
  const spread = (bytes: Buffer): Buffer => (unit === 4 ? words([...bytes]) : bytes)
  switch (type) {
    case 'bool':
      return littleEndian(BigInt(parseWith(flagSchema, value, name)), unit)
    case 'string': {
      const text = Buffer.from(parseWith(z.string(), value, name))
      return Buffer.concat([words([text.length]), text], 4 + Math.ceil(text.length / unit) * unit)
    }
    case 'bytes': {
      const bytes = parseWith(hexSchema, value, name)
      return Buffer.concat([words([bytes.length]), spread(bytes)])
    }
    case 'bytes32':
      return spread(fromHex(parseWith(z.string().transform(parsedBy(parseId)), value, name)))
    default: {
      const bits = Number(type.slice(1))
      const fits = amountSchema.refine((number) => number < 2n ** BigInt(bits), `It does not fit in a ${type}.`)
      const number = parseWith(fits, value, name)
      return littleEndian(number, Math.max(unit, bits / 8))
    }
  }
}

function words(values: number[]): Buffer {
  return Buffer.concat(values.map((value) => littleEndian(BigInt(value), 4)))
}
