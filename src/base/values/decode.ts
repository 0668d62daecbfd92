import { AgentError } from './errors.ts'

/**
 * The text of a file, a pipe or a page, in the character set that its source declares, or else UTF-8. Other bytes are
 * refused, because reading them would silently change the text. `subject` names the source in that error.
 */
export function decodeText(bytes: Uint8Array, subject: string, charset = 'utf-8'): string {
  const isUtf8 = /^utf-?8$/i.test(charset)
  // UTF-16 has a zero byte in each ASCII character, and is then valid UTF-8 too.
  if (isUtf8 && bytes.includes(0)) throw notUtf8(subject, 'UTF-16, for it holds a zero byte')
  try {
    return new TextDecoder(charset, { fatal: true }).decode(bytes)
  } catch {
    if (isUtf8) throw notUtf8(subject, 'Windows-1252')
    throw new AgentError('invalid_argument', `${subject} cannot be read as ${charset}, which it says it is.`)
  }
}

/** The character set that a content type, or an HTML or XML header, names. */
export function charsetIn(declaration: string | undefined): string | undefined {
  return /\b(?:charset|encoding)\s*=\s*["']?([\w:.-]{1,40})/i.exec(declaration ?? '')?.[1]
}

function notUtf8(subject: string, guess: string): AgentError {
  return new AgentError('invalid_argument', `${subject} is not UTF-8 text: it may be ${guess}. Save it as UTF-8.`)
}
