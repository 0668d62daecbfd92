import { handledLater } from '../../../base/store/blocks.ts'
import { hasCode } from '../../../base/values/errors.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import type { FolderSummary, KeptFileRecord } from '../catalogue.ts'
import type { AddedFile, VaultParts } from '../kept-files.ts'
import type { Head, Pack } from './manifest.ts'
import { NewPack } from './new-pack.ts'
import type { FolderThread, FolderThreads, Packs, PackWriter } from './packs.ts'
import type { Remarks } from './remarks.ts'
import { FRAME_BYTES, FRAMES_IN_PACK } from './sizes.ts'
import type { Tree } from './thread/walk.ts'

export type Taken = { record: AddedFile; isUnchanged: boolean; addedBytes: number; remarks: Remarks }

export type Scanned = Omit<Taken, 'record'> & { head: Head; folder: FolderSummary }

/** The last snapshot, and those of its packs that may serve again. */
type Earlier = { head: Head; usable: Pack[] }

export type Observer = Pick<SkillContext, 'signal' | 'progress'>

/** Frames that the first thread has been asked to fill. It goes on with them while the agent's own waits for a commit. */
const FILLS_AHEAD = 3
/** Frames that may be meant for the second thread at one time. */
const FRAMES_AHEAD = 6
/** Packs that may be on their way to the node before the scan waits for it. */
const PACKS_WAITING = 3

/** Stores what has changed in a folder since the snapshot that `findLast` gives. If nothing has, that one is returned. */
export function takeSnapshot(
  { catalogue }: VaultParts,
  packs: Packs,
  { tree, findLast, ...about }: { tree: Tree; findLast(): KeptFileRecord | undefined; label: string; isPack?: boolean },
  observer: Observer,
): Promise<Taken> {
  const { signal } = observer
  return packs.holding(signal, async (threads) => {
    const [scanner] = threads
    const last = findLast()
    const earlier = await earlierOf(packs, last, scanner, signal)
    const { isUnchanged, head, folder, addedBytes, remarks } = await scanFolder(
      packs,
      threads,
      { tree, earlier },
      observer,
    )
    if (last && isUnchanged && catalogue.named(last.name)) return { record: last, isUnchanged, addedBytes, remarks }
    const record = await packs.addManifest(
      await scanner.call('scannedManifest', head),
      head,
      { ...about, folder },
      signal,
    )
    return { record, isUnchanged: false, addedBytes: addedBytes + record.size, remarks }
  })
}

/** Opens a snapshot on the thread. A lost manifest must not stop the next backup, which then stores everything anew. */
export async function earlierOf(
  packs: Packs,
  last: KeptFileRecord | undefined,
  thread: FolderThread,
  signal: AbortSignal,
): Promise<Earlier | undefined> {
  if (!last?.folder) return undefined
  try {
    const head = await packs.open(last, thread, signal)
    const usable = head.packs.flatMap((pack) => (packs.uses.isMostlyWaste(pack) ? [] : (packs.current(pack) ?? [])))
    return { head, usable }
  } catch (error) {
    if (hasCode(error, 'damaged', 'not_found')) return undefined
    throw error
  }
}

/** Writes the new packs. The first thread has the earlier manifest open, and afterwards has the new one's entries. */
export async function scanFolder(
  writer: PackWriter,
  threads: FolderThreads,
  { tree, earlier }: { tree: Tree; earlier: Earlier | undefined },
  observer: Observer,
): Promise<Scanned> {
  const [scanner] = threads
  const usable = earlier?.usable ?? []
  // Files are stamped by the system's clock, whatever the agent's says.
  const startedMs = Date.now()
  await scanner.call('beginScan', tree, earlier && { head: earlier.head, usable: usable.map(({ number }) => number) })
  const added = await writePacks(writer, threads, (earlier?.head.packs.at(-1)?.number ?? -1) + 1, observer)
  const { isUnchanged, files, bytes, remarks, usedBytes } = await scanner.call('scanResult')
  const used = isUnchanged
    ? usable
    : [...usable, ...added].map((pack) => ({ ...pack, usedBytes: usedBytes.get(pack.number) ?? 0 }))
  return {
    isUnchanged,
    head: { startedMs, packs: used.filter((pack) => pack.usedBytes > 0) },
    folder: { files, bytes, problems: remarks.problems || undefined },
    addedBytes: added.reduce((sum, { size }) => sum + size, 0),
    remarks,
  }
}

/**
 * The first thread scans, and always has its next frame to fill. The second compresses the frames into a pack, and
 * whenever it falls behind, the first takes a frame for a pack of its own. A full pack goes to the node meanwhile.
 */
async function writePacks(
  packs: PackWriter,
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
