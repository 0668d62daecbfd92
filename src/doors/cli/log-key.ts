import { homeKey } from '../../base/identity/home-keys.ts'
import { Identity } from '../../base/identity/identity.ts'
import { readPhraseFile } from '../../base/identity/phrase-file.ts'
import { homeFiles } from '../../base/store/home.ts'
import { hasPassphrase } from './passphrases.ts'

/** The key of a home's logs. Only a home with a passphrase has one. */
export async function logKeyOf(home: string, passphrase: string | undefined): Promise<Buffer | undefined> {
  if (!(await hasPassphrase(home))) return undefined
  return homeKey(new Identity(await readPhraseFile(homeFiles(home).phrase, passphrase)), 'log')
}
