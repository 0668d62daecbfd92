import { isUtf8 } from 'node:buffer'
import { AgentError } from '../../base/values/errors.ts'

/**
 * The text of a file or a pipe that a person hands to the CLI. Any encoding but UTF-8 is refused, because reading it as
 * UTF-8 would silently change the text. `subject` names the source in that error.
 */
export function decodeText(bytes: Buffer, subject: string): string {
  // UTF-16 has a zero byte in each ASCII character, and is then valid UTF-8 too.
  const hasZeros = bytes.includes(0)
  if (isUtf8(bytes) && !hasZeros) return bytes.toString()
  const encoding = hasZeros ? 'UTF-16' : 'Windows-1252'
  throw new AgentError('invalid_argument', `${subject} is not UTF-8 text: it may be ${encoding}. Save it as UTF-8.`)
}
