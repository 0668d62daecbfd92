import { existsSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { isPhraseFileLocked } from '../../base/identity/phrase-file.ts'
import { homeFiles } from '../../base/store/home.ts'
import { AgentError } from '../../base/values/errors.ts'
import { explained } from '../../features/vault/local-files.ts'
import { askSecret } from './secret-prompt.ts'

export async function hasPassphrase(home: string): Promise<boolean> {
  const { phrase } = homeFiles(home)
  return existsSync(phrase) && (await isPhraseFileLocked(phrase))
}

/** The passphrase that was `given`, or else, if the home has one, what the person at the terminal types. */
export async function homePassphrase(home: string, given = process.env.AGENT_PASSPHRASE): Promise<string | undefined> {
  if (given) return given
  return process.stdin.isTTY && (await hasPassphrase(home)) ? askSecret('Passphrase of the home: ') : undefined
}

/** Asks twice, unless the first answer is empty. Spaces alone count as empty, as they do in a variable. */
export async function askNewPassphrase(question: string): Promise<string> {
  const typed = await askSecret(question)
  if (typed.trim() === '') return ''
  if (typed === (await askSecret('Once more: '))) return typed
  throw new AgentError('invalid_argument', 'The two passphrases differ. Nothing was written.')
}

/** The passphrase with which `agent up` starts a home. One that can hold real money is offered a new one. */
export async function passphraseToStart(
  home: string,
  given: string | undefined,
  { isOnLogos }: { isOnLogos: boolean },
): Promise<string | undefined> {
  if (await hasPassphrase(home)) return homePassphrase(home, given)
  return given ?? (isOnLogos ? offerPassphrase() : undefined)
}

/** For a home that has no passphrase. Nothing is asked without a terminal. */
export async function offerPassphrase(): Promise<string | undefined> {
  if (!process.stdin.isTTY) return undefined
  return askNewPassphrase('Choose a passphrase to encrypt this home, or press Enter for none: ')
}

export function readPassphraseFile(path: string): Promise<Buffer> {
  return explained(`read ${path}`, () => readFile(path))
}
