import { handledLater } from '../../../base/store/blocks.ts'
import { hasCode } from '../../../base/values/errors.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import type { KeptFileRecord } from '../catalogue.ts'
import type { AddedFile, VaultParts } from '../kept-files.ts'
import type { Pack } from './manifest.ts'
import { NewPack } from './new-pack.ts'
import type { FolderThread, FolderThreads, Packs } from './packs.ts'
import type { Remarks } from './remarks.ts'
import { FRAME_BYTES, FRAMES_IN_PACK } from './sizes.ts'
import type { Tree } from './thread/walk.ts'

export type Taken = { record: AddedFile; isUnchanged: boolean; addedBytes: number; remarks: Remarks }

type Observer = Pick<SkillContext, 'signal' | 'progress'>

/** Frames that the first thread has been asked to fill. It goes on with them while the agent's own waits for a commit. */
const FILLS_AHEAD = 3
/** Frames that may be meant for the second thread at one time. */
const FRAMES_AHEAD = 6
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
 * The first thread scans, and always has its next frame to fill. The second compresses the frames into a pack, and
 * whenever it falls behind, the first takes a frame for a pack of its own. A full pack goes to the node meanwhile.
 */
async function writePacks(
  packs: Packs,
  threads: FolderThreads,
  firstNumber: number,
  { signal, progress }: Observer,
): Promise<Pack[]> {
  const laneOf = (thread: FolderThread) => ({ thread, number: firstNumber, frames: 0, unfinished: 0 })
  const [scanner, helper] = [laneOf(threads[0]), laneOf(threads[1])]
  const all = new Map<number, NewPack>()
  const spaces: Uint8Array[] = []
  const appends: Promise<void>[] = []
  let nextNumber = firstNumber

  function fillNext() {
    // A snapshot with little news never starts the second thread.
    const lane = scanner.frames >= 2 && helper.unfinished < FRAMES_AHEAD ? helper : scanner
    if (lane.frames++ % FRAMES_IN_PACK === 0) lane.number = nextNumber++
    lane.unfinished++
    const space = spaces.pop() ?? new Uint8Array(new SharedArrayBuffer(FRAME_BYTES))
    return { lane, number: lane.number, space, filled: handledLater(scanner.thread.call('fill', space, lane.number)) }
  }

  try {
    const frames = Array.from({ length: FILLS_AHEAD }, fillNext)
    for (let frame = frames.shift(); frame; frame = frames.shift()) {
      const { lane, number, space, filled } = frame
      const { length, isDone, files } = await filled
      progress({ stage: 'reading files', done: files })
      if (length === 0) break
      const pack = all.get(number) ?? new NewPack(packs, lane.thread, number, signal)
      all.set(number, pack)
      const release = (): void => {
        spaces.push(space)
        lane.unfinished--
      }
      appends.push(handledLater(pack.append(space.subarray(0, length)).then(release)))
      if (isDone) break
      helper.thread.start()
      await appends.at(-FRAMES_AHEAD - 1)
      await [...all.values()].filter(({ isClosed }) => isClosed).at(-PACKS_WAITING)?.stored
      frames.push(fillNext())
    }
    for (const pack of all.values()) pack.close()
    return (await Promise.all([...all.values()].map(({ stored }) => stored))).sort((a, b) => a.number - b.number)
  } catch (error) {
    for (const pack of all.values()) pack.abandon(error)
    await Promise.allSettled([...all.values()].map(({ stored }) => stored))
    throw error
  }
}
