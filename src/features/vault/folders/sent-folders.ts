// A folder on the owner's device becomes a snapshot in the agent's vault. The device scans it beside the label's last
// manifest, so it sends only new content, and keeps nothing. No file is ever in the clear on the agent's disk.
import * as z from 'zod'
import { flatten } from '../../../base/store/blocks.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Parcel } from '../../../core/channel/parcels.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import type { FolderSummary } from '../catalogue.ts'
import { inStage } from '../files.ts'
import type { VaultParts } from '../kept-files.ts'
import { parcelSchema, type Transit } from '../transit.ts'
import { badManifest, LARGEST_MANIFEST_BYTES, type Pack } from './manifest.ts'
import { type FolderThread, type Packs, type PackWriter, withFolderThreads, writtenBy } from './packs.ts'
import { earlierOf, type Observer, type Scanned, scanFolder } from './snapshot.ts'
import type { Tree } from './thread/walk.ts'

/** In a manifest that is on its way, the name of each pack that travels with it. */
const TRAVELLING = 'new'

/** A label's last snapshot: where its manifest is, and the numbers of the packs that may serve again. */
export const lastSnapshotSchema = parcelSchema.extend({ address: z.string(), usable: z.array(z.int()) })
export type LastSnapshot = z.infer<typeof lastSnapshotSchema>

/** The device's end. `sent` hears of each parcel on the node. If nothing has changed, there is no manifest. */
export function sendFolder(
  transit: Transit,
  { tree, last, sent }: { tree: Tree; last: LastSnapshot | undefined; sent: (parcel: Parcel) => void },
  observer: Observer,
): Promise<Scanned & { manifest?: Parcel }> {
  const { signal } = observer
  return withFolderThreads(signal, async (threads) => {
    const [scanner] = threads
    const head = last && (await openSent(transit, last, scanner, signal))
    const earlier = head && { head, usable: head.packs.filter(({ number }) => last.usable.includes(number)) }
    return transit.inFolder(async (folder) => {
      const add: PackWriter['add'] = async (thread, number, fill) => {
        const parcel = await transit.send(writtenBy(thread, number, fill), { signal })
        sent(parcel)
        return { address: parcel.cid, name: TRAVELLING, key: parcel.key, size: parcel.size }
      }
      const scanned = await scanFolder({ folder, add }, threads, { tree, earlier }, observer)
      if (scanned.isUnchanged) return scanned
      const manifest = await transit.send([await scanner.call('scannedManifest', scanned.head)], { signal })
      sent(manifest)
      return { ...scanned, manifest }
    })
  })
}

/** The agent's end, before the device begins. */
export function describeLast(
  { catalogue }: VaultParts,
  packs: Packs,
  label: string,
  signal: AbortSignal,
): Promise<{ address: string; usable: number[] } | undefined> {
  return withFolderThreads(signal, async ([thread]) => {
    const last = catalogue.version(label)
    const earlier = await earlierOf(packs, last, thread, signal)
    return last && earlier && { address: last.address, usable: earlier.usable.map(({ number }) => number) }
  })
}

/** The agent's end, once the device has sent all. Each new pack is encrypted anew, as the vault's own. */
export function receiveFolder(
  { transit }: VaultParts,
  packs: Packs,
  sent: Parcel & { label: string; folder: FolderSummary },
  context: SkillContext,
) {
  const { signal } = context
  const { label, folder } = sent
  return packs.holding(signal, async ([thread]) => {
    const head = await openSent(transit, sent, thread, signal)
    await thread.call('check', folder)
    const { onProgress } = inStage('downloading', context)
    const kept: Pack[] = []
    for (const pack of head.packs) {
      const stored =
        pack.name === TRAVELLING
          ? await packs.foreign(pack, signal, (_, plain) => packs.store(flatten(plain), signal))
          : packs.current(pack)
      if (!stored) throw new AgentError('conflict', `The last version of "${label}" has just gone. Put it again.`)
      onProgress?.(kept.push({ ...pack, ...stored }), head.packs.length)
    }
    const newHead = { ...head, packs: kept }
    return packs.addManifest(await thread.call('manifestWith', newHead), newHead, { label, folder }, signal)
  })
}

function openSent(transit: Transit, manifest: Parcel, thread: FolderThread, signal: AbortSignal) {
  if (manifest.size > LARGEST_MANIFEST_BYTES) throw badManifest('its manifest is too large')
  return transit.receiveOnce(manifest, { signal }, async (_, file) => thread.call('open', await file.open()))
}
