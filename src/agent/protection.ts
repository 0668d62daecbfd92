// Brings a home's files into the state that its passphrase, or the lack of one, calls for. Each step is whole or not
// done, and every opening of the home takes the steps that are left, so a kill loses nothing.
import { existsSync } from 'node:fs'
import { readdir, rename, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { homeKey } from '../base/identity/home-keys.ts'
import type { Identity } from '../base/identity/identity.ts'
import { draftPathOf } from '../base/store/encryption.ts'
import { isTemporaryName, syncPath, temporaryPathFor } from '../base/store/files.ts'
import { homeFiles } from '../base/store/home.ts'
import { TASK_FILES_FOLDER } from '../features/tasks/files/call-files.ts'
import { TRANSIT_FOLDER } from '../features/vault/transit.ts'
import { convertLog } from './log-file.ts'
import { packWallet, unpackWallet, walletPaths } from './wallet-archive.ts'

/** What a home without a passphrase may hold in the clear, and can do without. */
const DISPENSABLE = [TRANSIT_FOLDER, TASK_FILES_FOLDER, 'lmao', 'console-history']

/** The database converts itself as it opens, and the caller must hold it. */
export async function convertFiles(home: string, identity: Identity, hasPassphrase: boolean): Promise<void> {
  const unfinished = (await readdir(home)).filter(isTemporaryName)
  await remove(draftPathOf(homeFiles(home).database))
  for (const name of [...unfinished, ...(hasPassphrase ? DISPENSABLE : [])]) await remove(join(home, name))
  for (const log of [homeFiles(home).log, join(home, 'logoscore/daemon.log')]) {
    await convertLog(log, { key: homeKey(identity, 'log'), isOn: hasPassphrase })
  }
  await (hasPassphrase ? encryptWallet(home, identity) : decryptWallet(home, identity))
}

async function encryptWallet(home: string, identity: Identity): Promise<void> {
  const { folder, archive } = walletPaths(home)
  if (!existsSync(folder)) return
  await packWallet(folder, archive, identity)
  // The folder goes in one step, so that half of it is never taken for the wallet.
  const discarded = temporaryPathFor(folder)
  await rename(folder, discarded)
  await syncPath(home)
  await remove(discarded)
}

async function decryptWallet(home: string, identity: Identity): Promise<void> {
  const { folder, archive } = walletPaths(home)
  if (!existsSync(archive)) return
  if (!existsSync(folder)) await unpackWallet(archive, folder, identity)
  await remove(archive)
}

function remove(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true })
}
