import type { Encryption } from '../store/encryption.ts'
import { homeFiles } from '../store/home.ts'
import { Identity } from './identity.ts'
import { isPhraseFileLocked, readPhraseFile } from './phrase-file.ts'

/**
 * A passphrase encrypts the recovery phrase, and the phrase gives the keys of all else in the home. So changing the
 * passphrase rewrites one file, and the 24 words open a home whose passphrase is forgotten.
 */
export function homeKey(identity: Identity, use: 'database' | 'log' | 'wallet'): Buffer {
  return identity.derive(`home/${use}`)
}

/** What opens the database of a home as it is. Rejects with `locked` if it has a passphrase and this is not it. */
export async function encryptionOf(home: string, passphrase: string | undefined): Promise<Encryption> {
  const { phrase } = homeFiles(home)
  const identity = new Identity(await readPhraseFile(phrase, passphrase))
  return { key: homeKey(identity, 'database'), isOn: await isPhraseFileLocked(phrase) }
}
