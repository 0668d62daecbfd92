// The parameters that a skill gains by taking or giving files. The skill itself never sees them.
import * as z from 'zod'
import { AgentError } from '../../../base/values/errors.ts'
import { isObject, type JsonObject } from '../../../base/values/json.ts'
import { jsonObjectSchema, parsedBy, parseWith } from '../../../base/values/schemas.ts'
import { partSchema } from '../protocol/wire.ts'
import { MAX_FILES, type SentFile, sentFileIn, storedFileIn } from './stored-file.ts'

export type FileUse = { takesFiles?: boolean; givesFiles?: boolean }

/** A call of a third-party skill: its own parameters, and paths or sent files. */
export type FileCall = { params: JsonObject; files: (string | SentFile)[]; outputDir?: string }

export const pathSchema = z.string().min(1, 'The path is empty.')

const givenFileSchema = z.unknown().transform(
  parsedBy((given): string | SentFile => {
    if (typeof given === 'string') return parseWith(pathSchema, given, 'A path')
    const file = sentFileIn(parseWith(partSchema, given, 'A file part'))
    if (file) return file
    throw new AgentError('invalid_argument', 'Send the file itself, or through Logos Storage. No other URL is fetched.')
  }),
)
const NO_FILE = 'The skill needs a file. Give one with --file.'
const filesSchema = z.array(givenFileSchema, NO_FILE).min(1, NO_FILE).max(MAX_FILES)

const FILES_FIELD = {
  type: 'array',
  items: { type: ['string', 'object'] },
  description: 'The files to work on: paths, or from a buyer the file parts of its message.',
}
const OUTPUT_FIELD = { type: 'string', description: 'The folder for the files that it makes. A buyer leaves it out.' }

/** The skill's own JSON Schema, as it is published. */
export function withFileFields(schema: JsonObject, { takesFiles, givesFiles }: FileUse): JsonObject {
  if (!takesFiles && !givesFiles) return schema
  const properties = isObject(schema.properties) ? { ...schema.properties } : {}
  const required = new Set(Array.isArray(schema.required) ? schema.required : [])
  if (takesFiles) {
    properties.files = FILES_FIELD
    required.add('files')
  }
  if (givesFiles) properties.output_dir = OUTPUT_FIELD
  return { ...schema, properties, required: [...required] }
}

/** The skill's own JSON Schema, without the parameters that the agent takes for itself. */
export function withoutFileFields(schema: JsonObject, { takesFiles }: FileUse): JsonObject {
  if (!takesFiles || !Array.isArray(schema.required)) return schema
  return { ...schema, required: schema.required.filter((name) => name !== 'files') }
}

/** Sets the files apart, and checks the other parameters with `own`. */
export function fileCallSchema(own: z.ZodType<JsonObject>, { takesFiles, givesFiles }: FileUse): z.ZodType<FileCall> {
  const added = z.object({
    files: takesFiles
      ? filesSchema
      : z
          .unknown()
          .optional()
          .transform((): FileCall['files'] => []),
    output_dir: givesFiles
      ? pathSchema.optional()
      : z
          .unknown()
          .optional()
          .transform((): undefined => undefined),
  })
  return jsonObjectSchema.transform(
    parsedBy((given) => {
      const { files, output_dir: outputDir } = parseWith(added, given, 'Its files')
      const isOwn = (name: string): boolean => !(name === 'files' ? takesFiles : name === 'output_dir' && givesFiles)
      const rest = Object.fromEntries(Object.entries(given).filter(([name]) => isOwn(name)))
      return { params: parseWith(own, rest, 'Its parameters'), files, outputDir }
    }),
  )
}

/** A skill that reads the parameter `files` by itself cannot fetch, so a stored file is refused before it is paid for. */
export function refusingStoredFiles(own: z.ZodType<JsonObject>, schema: JsonObject): z.ZodType<JsonObject> {
  if (!isObject(schema.properties) || schema.properties.files === undefined) return own
  const isStored = (given: unknown): boolean => storedFileIn(partSchema.safeParse(given).data ?? {}) !== undefined
  return own.refine(
    ({ files }) => !Array.isArray(files) || !files.some(isStored),
    'The skill takes files only as raw parts of the message, and not through Logos Storage.',
  )
}
