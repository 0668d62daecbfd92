import { createPrivateKey, generateKeyPairSync, type KeyObject } from 'node:crypto'
import { existsSync, realpathSync } from 'node:fs'
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { dirname, join, sep } from 'node:path'
import { AgentError, messageOf } from '../src/base/values/errors.ts'

/** The path of this user's own key, beside those of `lgx keygen`. The key is made at the first use. */
export async function ownKeyFile(): Promise<string> {
  const path = join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'logos/keys/logos-agent.jwk')
  if (existsSync(path)) return path
  const key = generateKeyPairSync('ed25519').privateKey.export({ format: 'jwk' })
  await mkdir(dirname(path), { recursive: true, mode: 0o700 })
  await writeFile(path, JSON.stringify(key), { mode: 0o600, flag: 'wx', flush: true })
  return path
}

/** Reads a JWK, as `lgx keygen` writes, or PEM. Refuses a key in any of the folders whose files get published. */
export async function readKey(path: string, publishedFolders: readonly string[]): Promise<KeyObject> {
  const text = await readFile(path, 'utf8').then(
    (read) => read.trim(),
    (error) => Promise.reject(new AgentError('not_found', `The signing key cannot be read: ${messageOf(error)}`)),
  )
  const published = publishedFolders.find((folder) => realpathSync(path).startsWith(realpathSync(folder) + sep))
  if (published) {
    const problem = `The signing key is inside ${published}, so it could be committed or published with the bundles.`
    throw new AgentError('forbidden', `${problem} Move it out of that folder.`)
  }
  try {
    return createPrivateKey(text.startsWith('{') ? { key: JSON.parse(text), format: 'jwk' } : text)
  } catch {
    throw new AgentError('invalid_argument', `${path} holds no private key. Give an Ed25519 key as JWK or PEM.`)
  }
}
