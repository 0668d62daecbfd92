import { wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Storage } from '../../networks/logos/storage/port.ts'
import { Catalogue } from './catalogue.ts'
import { Downloads } from './downloads.ts'
import { Files } from './files.ts'
import { KeptFiles } from './kept-files.ts'
import { Keyring } from './keyring.ts'
import { addRemoteSkills, RemoteVault } from './remote.ts'
import { addSharing, type SharingPorts } from './shares.ts'
import { addFileSkills } from './skills.ts'
import { Transit } from './transit.ts'
import { Upkeep } from './upkeep.ts'

export type Vault = RemoteVault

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

  addFileSkills(core, files, catalogue, upkeep, downloads)
  addSharing(core, files, catalogue, sharing)
  addRemoteSkills(core, files, transit)
  core.status.push(() => ({
    storage: {
      ...catalogue.totals('own', 'peer'),
      shared_with_me: catalogue.totals('shared', 'offered').files,
      recovering: upkeep.recovering || undefined,
    },
  }))
  core.checks.push(() => upkeep.findings())
  return new RemoteVault(transit, downloads)
}
