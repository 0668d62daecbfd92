import { hasCode } from '../../../base/values/errors.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import type { KeptFileRecord } from '../catalogue.ts'
import type { AddedFile, VaultParts } from '../kept-files.ts'
import { FRAME_BYTES, FRAMES_IN_PACK, sharedBytes, sizesOf } from './frames.ts'
import type { Pack } from './manifest.ts'
import type { FolderThread, FolderThreads, Packs } from './packs.ts'
import type { Remarks } from './remarks.ts'
import { END_OF_ARCHIVE } from './tar.ts'
import type { Tree } from './thread/walk.ts'

export type Taken = { record: AddedFile; isUnchanged: boolean; addedBytes: number; remarks: Remarks }

type Observer = Pick<SkillContext, 'signal' | 'progress'>

/** Frames that are being compressed while the next is filled. */
const FRAMES_AHEAD = 3
const PACKS_AT_ONCE = 3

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
    await scanner.call('beginScan', tree, firstPack, head && { head, usable: usable.map(({ number }) => number) })
    const added = await writePacks(packs, compressedFrames(threads, observer), firstPack, scanner, signal)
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

/** The first thread scans. The second compresses, and the first helps it whenever it falls behind. */
async function* compressedFrames([scanner, helper]: FolderThreads, { progress }: Observer): AsyncGenerator<Uint8Array> {
  const queue: { space: Uint8Array; compressed: Promise<Uint8Array> }[] = []
  let space = sharedBytes(FRAME_BYTES)
  for (let isDone = false; !isDone; ) {
    const step = await scanner.call('fill', space)
    isDone = step.isDone
    progress({ stage: 'reading files', done: step.files })
    if (step.length === 0) continue
    const thread = isDone || helper.waitingCalls >= FRAMES_AHEAD ? scanner : helper
    const compressed = thread.call('compress', space.subarray(0, step.length))
    compressed.catch(() => {})
    queue.push({ space, compressed })
    const oldest = queue.length > 2 * FRAMES_AHEAD ? queue.shift() : undefined
    if (oldest) yield await oldest.compressed
    space = oldest?.space ?? sharedBytes(FRAME_BYTES)
  }
  for (const { compressed } of queue) yield await compressed
}

/** A pack goes to the node while the next is being written. */
async function writePacks(
  packs: Packs,
  frames: AsyncGenerator<Uint8Array>,
  firstPack: number,
  thread: FolderThread,
  signal: AbortSignal,
): Promise<Pack[]> {
  const adding: Promise<Pack>[] = []
  let next = await frames.next()
  const end = next.done ? undefined : await thread.call('compress', END_OF_ARCHIVE)
  try {
    while (!next.done && end) {
      await adding.at(-PACKS_AT_ONCE)
      const number = firstPack + adding.length
      const written = Promise.withResolvers<void>()
      let bytes = 0
      const content = async function* (): AsyncGenerator<Uint8Array> {
        for (let count = 0; count < FRAMES_IN_PACK && !next.done; count++, next = await frames.next()) {
          bytes += sizesOf(next.value).plainBytes
          yield next.value
        }
        yield end
        written.resolve()
      }
      const pack = packs.add(content(), signal).then((stored) => ({ ...stored, number, bytes, usedBytes: 0 }))
      adding.push(pack)
      await Promise.race([written.promise, pack])
    }
    return await Promise.all(adding)
  } finally {
    await Promise.allSettled(adding)
  }
}
