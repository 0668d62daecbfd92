import * as z from 'zod'
import { AgentError } from '../../../../base/values/errors.ts'
import { type Json, parseArguments } from '../../../../base/values/json.ts'
import {
  baseUnitsSchema,
  flagSchema,
  jsonSchema,
  parsedBy,
  parseWith,
  wholeNumber,
} from '../../../../base/values/schemas.ts'
import { type Field, fieldTypeSchema, type Instruction, variantSchema } from '../../../programs.ts'
import { fromHex, littleEndian, parseId, toBase58 } from '../ids.ts'
import type { Release } from '../releases/release.ts'

export const MAX_INSTRUCTION_BYTES = 64 * 1024

type WordBytes = Release['wordBytes']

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

/** Borsh if a word is one byte, and otherwise RISC Zero's 32-bit words. */
export function encodeInstruction(instruction: Instruction, wordBytes: WordBytes): Buffer {
  const bytes = Buffer.isBuffer(instruction) ? instruction : encodeTyped(instruction, wordBytes)
  if (bytes.length > MAX_INSTRUCTION_BYTES) {
    throw new AgentError('limit_exceeded', `The instruction is over the limit of ${MAX_INSTRUCTION_BYTES / 1024} KiB.`)
  }
  if (bytes.length % wordBytes !== 0) {
    throw new AgentError(
      'invalid_argument',
      'On this chain an instruction is whole 32-bit words. Give it as a list of them.',
    )
  }
  return bytes
}

function encodeTyped({ variant, fields }: Exclude<Instruction, Buffer>, wordBytes: WordBytes): Buffer {
  const all: Field[] = variant === undefined ? fields : [{ type: 'u8', value: variant }, ...fields]
  return Buffer.concat(all.map((field) => encodeField(field, wordBytes)))
}

export function encodeField({ type, value }: Field, wordBytes: WordBytes, name = `A ${type} field`): Buffer {
  // The two encodings differ only in that no value is narrower than a word.
  const widen = (bytes: Buffer): Buffer => (wordBytes === 4 ? words([...bytes]) : bytes)
  switch (type) {
    case 'bool':
      return littleEndian(BigInt(parseWith(flagSchema, value, name)), wordBytes)
    case 'string': {
      const text = Buffer.from(parseWith(z.string(), value, name))
      return Buffer.concat([words([text.length]), text], 4 + Math.ceil(text.length / wordBytes) * wordBytes)
    }
    case 'bytes': {
      const bytes = parseWith(hexSchema, value, name)
      return Buffer.concat([words([bytes.length]), widen(bytes)])
    }
    case 'bytes32':
    case 'account': {
      const id = parseWith(z.string().transform(parsedBy(parseId)), value, name)
      // Only an account is written in base58, and among RISC Zero's words an account's id is that text.
      const isAccount = type === 'account' || !/^\s*(0x)?[0-9a-f]{64}\s*$/i.test(String(value))
      if (isAccount && wordBytes === 4) return encodeField({ type: 'string', value: toBase58(id) }, wordBytes)
      return widen(fromHex(id))
    }
    default: {
      const bits = Number(type.slice(1))
      const fits = baseUnitsSchema.refine((number) => number < 2n ** BigInt(bits), `It does not fit in a ${type}.`)
      const number = parseWith(fits, value, name)
      return littleEndian(number, Math.max(wordBytes, bits / 8))
    }
  }
}

function words(values: number[]): Buffer {
  return Buffer.concat(values.map((value) => littleEndian(BigInt(value), 4)))
}
