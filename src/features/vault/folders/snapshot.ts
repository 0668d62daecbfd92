import { hasCode } from '../../../base/values/errors.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import type { KeptFileRecord } from '../catalogue.ts'
import type { AddedFile, VaultParts } from '../kept-files.ts'
import type { Pack } from './manifest.ts'
import { NewPack } from './new-pack.ts'
import type { FolderThread, FolderThreads, Packs } from './packs.ts'
import type { Remarks } from './remarks.ts'
import { FRAME_BYTES } from './sizes.ts'
import type { Tree } from './thread/walk.ts'

export type Taken = { record: AddedFile; isUnchanged: boolean; addedBytes: number; remarks: Remarks }

type Observer = Pick<SkillContext, 'signal' | 'progress'>

/** Frames that are being compressed while the next is filled. */
const FRAMES_AHEAD = 3
/** Packs that may be on their way to the node before the scan waits for it. */
const PACKS_WAITING = 3

/** Stores what has changed in a folder since the last snapshot with this label. If nothing has, that one is returned. */
export function takeSnapshot(
  { catalogue }: VaultParts,
  packs: Packs,
  tree: Tree,
  label: string,
  observer: Observer,
): Promise<Taken> {
  const { signal } = observer
  return packs.holding(signal, async (threads) => {
    const [scanner] = threads
    const last = catalogue.version(label)
    const head = last?.folder ? await openIfWhole(packs, last, scanner, signal) : undefined
    const usable = (head?.packs ?? []).flatMap((pack) =>
      packs.uses.isMostlyWaste(pack) ? [] : (packs.current(pack) ?? []),
    )
    const firstPack = (head?.packs.at(-1)?.number ?? -1) + 1
    // Files are stamped by the system's clock, whatever the agent's says.
    const startedMs = Date.now()
    await scanner.call('beginScan', tree, head && { head, usable: usable.map(({ number }) => number) })
    const added = await writePacks(packs, threads, firstPack, observer)
    const { isUnchanged, files, bytes, remarks, usedBytes } = await scanner.call('scanResult')
    if (last && isUnchanged && catalogue.named(last.name)) return { record: last, isUnchanged, addedBytes: 0, remarks }

    const used = isUnchanged
      ? usable
      : [...usable, ...added].map((pack) => ({ ...pack, usedBytes: usedBytes.get(pack.number) ?? 0 }))
    const newHead = { startedMs, packs: used.filter((pack) => pack.usedBytes > 0) }
    const manifest = await scanner.call('scannedManifest', newHead)
    const folder = { files, bytes, problems: remarks.problems || undefined }
    const record = await packs.addManifest(manifest, newHead, { label, folder }, signal)
    return { record, isUnchanged: false, addedBytes: added.reduce((sum, { size }) => sum + size, record.size), remarks }
  })
}

/** A lost manifest must not stop the next backup, which then stores everything anew. */
function openIfWhole(packs: Packs, record: KeptFileRecord, thread: FolderThread, signal: AbortSignal) {
  return packs.open(record, thread, signal).catch((error: unknown) => {
    if (hasCode(error, 'damaged', 'not_found')) return undefined
    throw error
  })
}

/**
 * The first thread scans. The second compresses the frames into a pack, and whenever it falls behind, the first takes a
 * frame for a pack of its own. A full pack goes to the node while the next is being written.
 */
async function writePacks(
  packs: Packs,
  [scanner, helper]: FolderThreads,
  firstNumber: number,
  { signal, progress }: Observer,
): Promise<Pack[]> {
  const all: NewPack[] = []
  const open = new Map<FolderThread, NewPack>()
  const spaces: Uint8Array[] = []
  try {
    for (let isDone = false; !isDone; ) {
      // A snapshot with little news never starts the second thread.
      const thread = all.length === 0 || helper.waitingCalls >= FRAMES_AHEAD ? scanner : helper
      const number = open.get(thread)?.number ?? firstNumber + all.length
      const space = spaces.pop() ?? new Uint8Array(new SharedArrayBuffer(FRAME_BYTES))
      let length = 0
      while (length === 0 && !isDone) {
        const step = await scanner.call('fill', space, number)
        progress({ stage: 'reading files', done: step.files })
        length = step.length
        isDone = step.isDone
      }
      if (length === 0) break
      if (!isDone) helper.start()
      if (!open.has(thread))
        await Promise.all(
          all
            .slice(0, -PACKS_WAITING)
            .filter((one) => one.isClosed)
            .map((one) => one.stored),
        )
      const pack = open.get(thread) ?? new NewPack(packs, thread, number, signal)
      if (!open.has(thread)) all.push(pack)
      open.set(thread, pack)
      await pack.append(space.subarray(0, length), () => spaces.push(space))
      if (pack.isClosed) open.delete(thread)
    }
    for (const pack of open.values()) pack.close()
    return await Promise.all(all.map(({ stored }) => stored))
  } catch (error) {
    for (const pack of open.values()) pack.abandon(error)
    await Promise.allSettled(all.map(({ stored }) => stored))
    throw error
  }
}
