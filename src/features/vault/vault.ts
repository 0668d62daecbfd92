import { wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Storage } from '../../networks/logos/storage/port.ts'
import { addBackups } from './backups.ts'
import { Catalogue } from './catalogue.ts'
import { addDownloadSkills } from './download-skills.ts'
import { Downloads } from './downloads.ts'
import { Files } from './files.ts'
import { Folders } from './folders/folders.ts'
import { KeptFiles, type VaultParts } from './kept-files.ts'
import { Keyring } from './keyring.ts'
import { addRemoteSkills, RemoteVault } from './remote.ts'
import { addSearch } from './search.ts'
import { addSharing, type SharingPorts } from './shares.ts'
import { addFileSkills } from './skills.ts'
import { Transit } from './transit.ts'
import { Upkeep } from './upkeep.ts'
import { Versions } from './versions.ts'

/** What keepers and tasks work with. */
export type VaultInside = Pick<VaultParts, 'catalogue' | 'keyring' | 'transit'> & {
  keptFiles: KeptFiles
  files: Files
  folders: Folders
  versions: Versions
  upkeep: Upkeep
}

export type Vault = RemoteVault & { inside: VaultInside }

/** Adds the `storage.*` skills. The storage node is first asked when a file needs it. */
export function addVault(core: Core, { storage, ...sharing }: { storage: Storage } & SharingPorts): Vault {
  const renewDays = core.settings.define({
    key: 'storage_renew_days',
    description:
      'How often each file is uploaded again. Keep it well under the block-ttl of the node, 30 days by default.',
    schema: wholeNumber(1, 3650),
    initial: 10,
    tightens: (next, current) => next < current,
  })
  const peerBytes = core.settings.define({
    key: 'storage_peer_bytes',
    description: 'How much all peers together may store, if storage.upload is on offer.',
    schema: wholeNumber(0, Number.MAX_SAFE_INTEGER),
    initial: 2 ** 30,
    tightens: (next, current) => next < current,
  })
  const catalogue = new Catalogue(core.store)
  const transit = new Transit(core, storage)
  const parts = { core, catalogue, transit, renewDays, keyring: new Keyring(core) }
  const keptFiles = new KeptFiles(parts)
  const upkeep = new Upkeep(parts, keptFiles)
  const files = new Files(parts, keptFiles, upkeep, peerBytes)
  const downloads = new Downloads(core)
  const folders = new Folders(parts, { keptFiles, upkeep, files, downloads })
  const versions = new Versions(parts, files, folders.packs, upkeep)
  const services = { catalogue, files, folders, versions, upkeep, downloads }

  addFileSkills(core, services)
  addDownloadSkills(core, services)
  addSearch(core, catalogue, versions, folders.packs)
  addBackups(core, folders, versions)
  addSharing(core, services, sharing)
  addRemoteSkills(parts, services)
  core.status.push(() => ({
    storage: {
      files: catalogue.totals('own', 'peer').files,
      bytes: catalogue.totals('own', 'pack', 'peer').bytes,
      shared_with_me: catalogue.totals('shared', 'offered').files,
      single_copy: keptFiles.elsewhere?.singleCopy(),
      recovering: upkeep.recovering || keptFiles.elsewhere?.isTakingBack() || undefined,
    },
  }))
  core.checks.push(() => upkeep.findings())
  return Object.assign(new RemoteVault(transit, services), {
    inside: { ...parts, keptFiles, files, folders, versions, upkeep },
  })
}
