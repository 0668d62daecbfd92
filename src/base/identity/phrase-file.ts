import { readFile } from 'node:fs/promises'
import { writePrivateFile } from '../store/files.ts'
import { AgentError } from '../values/errors.ts'

const AGE_HEADER = 'age-encryption.org/v1\n'

/** With a passphrase the file is in the `age` format, so `age --decrypt` reads it too. */
export async function writePhraseFile(path: string, phrase: string, passphrase?: string): Promise<void> {
  if (!passphrase) return writePrivateFile(path, `${phrase}\n`)
  assertDecoded(passphrase)
  const encrypter = new (await import('age-encryption')).Encrypter()
  encrypter.setPassphrase(passphrase.normalize())
  return writePrivateFile(path, await encrypter.encrypt(`${phrase}\n`))
}

/** Refuses a new passphrase that could not be typed again. */
export function assertDecoded(passphrase: string): void {
  // Node puts this character in place of what it cannot decode in a variable or from a terminal.
  if (!passphrase.includes('\ufffd')) return
  throw new AgentError(
    'invalid_argument',
    'The passphrase is not UTF-8 text: it may be Windows-1252. Give it as UTF-8.',
  )
}

export async function isPhraseFileLocked(path: string): Promise<boolean> {
  return (await readFile(path, 'latin1')).startsWith(AGE_HEADER)
}

/** Rejects with `locked` if the file needs a passphrase and this is not it. A plain file needs none. */
export async function readPhraseFile(path: string, passphrase?: string): Promise<string> {
  if (!(await isPhraseFileLocked(path))) return readFile(path, 'utf8')
  if (!passphrase) throw new AgentError('locked', `A passphrase protects ${path}. Give it in AGENT_PASSPHRASE.`)
  const decrypter = new (await import('age-encryption')).Decrypter()
  decrypter.addPassphrase(passphrase.normalize())
  return decrypter.decrypt(await readFile(path), 'text').catch((cause: unknown) => {
    throw new AgentError('locked', 'The passphrase is wrong.', { cause })
  })
}
