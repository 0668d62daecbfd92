import { basename } from 'node:path'
import type { KeptFileRecord } from '../catalogue.ts'
import type { KeptFiles, VaultParts } from '../kept-files.ts'
import type { Pack } from './manifest.ts'
import { ROOT, textOf } from './names.ts'
import type { Packs } from './packs.ts'
import { packNumbered } from './restore.ts'

/**
 * A snapshot of its own with one path of `record`, for others. A pack's key opens all of the pack, which may hold files
 * that were deleted or lie elsewhere, so only a pack that is needed in full is named as it is. Others are written anew.
 * Returns the copy's address, and the label that its readers see.
 */
export function sharedCopyOf(
  { catalogue, transit }: VaultParts,
  keptFiles: KeptFiles,
  packs: Packs,
  { record, only }: { record: KeptFileRecord; only: string },
  signal: AbortSignal,
): Promise<{ address: string; label: string }> {
  const label = only === ROOT ? record.label : basename(textOf(only))
  const copyOf = `${record.address}/${textOf(only)}`

  /** The pack under the address at which the node serves it now. */
  async function served(pack: Pack): Promise<Pack | undefined> {
    const kept = catalogue.named(pack.name)
    if (!kept) return undefined
    return { ...pack, address: (await transit.storage.has(kept.cid)) ? kept.cid : await keptFiles.renew(kept, signal) }
  }

  return packs.holding(signal, async ([thread]) => {
    for (const copy of catalogue.sharedCopies(record.label).filter(({ folder }) => folder?.copyOf === copyOf)) {
      let isServed = true
      for (const pack of (await packs.open(copy, thread, signal)).packs)
        isServed &&= (await served(pack))?.address === pack.address
      if (isServed) return { address: copy.address, label }
    }

    const head = await packs.open(record, thread, signal)
    const { summary, needs } = await thread.call('beginExcerpt', only, record.folder ?? { files: 0, bytes: 0 })
    const shared: Pack[] = []
    for (const { source, number, usedBytes } of needs) {
      const pack = packNumbered(head, source)
      const whole = usedBytes === pack.bytes ? await served(pack) : undefined
      const stored =
        whole ??
        (await packs.own(pack, signal, (file) =>
          packs.add(thread, number, () => thread.call('appendNeeded', number, source, file), signal),
        ))
      shared.push({ ...stored, number, bytes: usedBytes, usedBytes })
    }
    const newHead = { startedMs: 0, packs: shared }
    const manifest = await thread.call('excerptManifest', newHead)
    const copy = await packs.addManifest(
      manifest,
      newHead,
      { label: record.label, folder: { ...summary, copyOf } },
      signal,
    )
    return { address: copy.address, label }
  })
}
