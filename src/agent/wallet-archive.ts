// A home with a passphrase keeps the files of `lez_core` as one archive: tar inside age, like a backup.
import { mkdir, readdir, rename, rm, stat } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { homeKey } from '../base/identity/home-keys.ts'
import type { Identity } from '../base/identity/identity.ts'
import { readBlocks, writeBatches } from '../base/store/blocks.ts'
import { syncPath, temporaryPathFor } from '../base/store/files.ts'
import { hasCode } from '../base/values/errors.ts'
import type { FileToPack } from '../features/backup/archive.ts'
import { seal, unseal } from '../features/vault/age.ts'
import { ageRecipientFor, spellAgeSecret } from '../features/vault/age-keys.ts'
import { saveFile } from '../features/vault/local-files.ts'

export function walletPaths(home: string): { folder: string; archive: string } {
  return { folder: join(home, 'wallet'), archive: join(home, 'wallet.age') }
}

/** Replaces `archive`, whole or not at all, and returns its size. Nothing may write to `folder` meanwhile. */
export async function packWallet(folder: string, archive: string, identity: Identity): Promise<number> {
  async function* files(): AsyncGenerator<FileToPack> {
    for (const entry of await readdir(folder, { withFileTypes: true })) {
      if (!entry.isFile()) continue
      const path = join(folder, entry.name)
      const { size, mtime } = await stat(path)
      yield { path: entry.name, mode: 0o600, size, modified: mtime, content: readBlocks(path) }
    }
  }
  const { pack } = await import('../features/backup/archive.ts')
  const { batches } = await seal(pack(files(), {}), [ageRecipientFor(homeKey(identity, 'wallet'))])
  return saveFile(archive, batches)
}

/**
 * Makes `folder`, whole or not at all, and returns whether it did. A damaged archive is set aside, since the recovery
 * phrase can rebuild the wallet.
 */
export async function unpackWallet(archive: string, folder: string, identity: Identity): Promise<boolean> {
  const draft = temporaryPathFor(folder)
  await mkdir(draft, { mode: 0o700 })
  try {
    const { unpack } = await import('../features/backup/archive.ts')
    await unpack(unseal(readBlocks(archive), [spellAgeSecret(homeKey(identity, 'wallet'))]), async (file, content) => {
      await writeBatches(join(draft, file.path), content)
      await syncPath(join(draft, file.path))
    })
    await syncPath(draft)
    await rename(draft, folder)
    await syncPath(dirname(folder))
    return true
  } catch (error) {
    if (!hasCode(error, 'damaged', 'locked')) throw error
    await rename(archive, `${archive}.damaged`)
    return false
  } finally {
    await rm(draft, { recursive: true, force: true })
  }
}
