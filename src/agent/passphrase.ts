import { isPhraseFileLocked, writePhraseFile } from '../base/identity/phrase-file.ts'
import { homeFiles, readHomeRecord } from '../base/store/home.ts'
import { AgentError } from '../base/values/errors.ts'
import { stopCore } from '../core/gate/core.ts'
import { openHome } from './home.ts'

/** Sets, changes or, with no `next`, removes the passphrase of a home that is not running. */
export async function changePassphrase(
  home: string,
  { current, next }: { current?: string; next?: string },
): Promise<void> {
  const role = (await readHomeRecord(home))?.role
  if (!role) throw new AgentError('not_found', `${home} holds no agent or owner. Pass its folder with --home.`)
  const { phrase } = homeFiles(home)
  if (await isPhraseFileLocked(phrase)) {
    const { core } = await openHome({ home, role, passphrase: current })
    await writePhraseFile(phrase, core.identity.phrase(), next).finally(() => stopCore(core))
    if (next) return
  }
  // Opening a home encrypts or decrypts all that is in it.
  await stopCore((await openHome({ home, role, passphrase: next })).core)
}
