import { realpath, stat } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import type { Batches } from '../../../base/store/blocks.ts'
import { syncFileSystem, temporaryPathFor } from '../../../base/store/files.ts'
import { diskFull, SMALL_FILE_BYTES, spareBytes } from '../../../base/store/room.ts'
import { AgentError, hasCode, messageOf } from '../../../base/values/errors.ts'
import { followLinks } from '../../../core/gate/paths.ts'
import type { FolderSummary } from '../catalogue.ts'
import type { Downloads } from '../downloads.ts'
import { inStage, type TransferObserver } from '../files.ts'
import { badManifest, type Head, type Pack, PIECE_BYTES, type Piece } from './manifest.ts'
import { bytesOf } from './names.ts'
import type { FolderThread, FolderThreads, PackSource } from './packs.ts'
import { type Remarks, someOf } from './remarks.ts'

/** A snapshot whose manifest the first of the threads has open. */
export type OpenSnapshot = {
  threads: FolderThreads
  head: Head
  summary: FolderSummary
  source: PackSource
  isForeign: boolean
}

export type RestoreOptions = { target: string; only: string; overwrite: boolean; closed: string[] }
export type Restored = { files: number; bytes: number; remarks: Remarks }

/** Pieces of one file that are held in memory together. */
const PIECES_AT_ONCE = 16

/** Each thread takes one pack after another, and writes its pieces into all the files that need them. */
export async function restoreFolder(
  snapshot: OpenSnapshot,
  downloads: Downloads,
  { only, overwrite, closed, ...given }: RestoreOptions,
  observer: TransferObserver,
): Promise<Restored> {
  const { threads, head, summary, source, isForeign } = snapshot
  const [planner, helper] = threads
  if (head.packs.length > 1) helper.start()
  const target = await followLinks(given.target)
  // The target may be a disk of its own, and nothing can be moved to another disk.
  const exists = (await stat(target).catch(() => undefined))?.isDirectory()
  const draft = temporaryPathFor(exists ? join(target, 'inside') : target)
  const to = { target: bytesOf(target), draft: bytesOf(draft), closed, overwrite, isForeign }
  const plan = await planner.call('planRestoration', to, only, summary)
  const waiting = plan.packs.map((number) => packNumbered(head, number))
  const { signal, onProgress } = inStage('restoring', observer)

  return downloads.drafting(draft, async () => {
    if (plan.bytesToWrite > Math.max(SMALL_FILE_BYTES, await spareBytes(await realpath(dirname(draft)))))
      throw diskFull()
    await planner.call('beginRestoration')
    const unfinished: string[][] = []
    let damage: unknown = 'A pack lacks what its manifest names.'
    let doneBytes = 0
    const work = async (thread: FolderThread): Promise<void> => {
      for (let pack = waiting.shift(); pack; pack = waiting.shift()) {
        await thread.call('beginPack', to.draft, await planner.call('takePlacements', pack.number))
        try {
          const written = await source(pack, signal, (file) => thread.call('unpack', file))
          doneBytes += written
          onProgress?.(doneBytes, plan.bytesToWrite)
        } catch (error) {
          // One lost pack must not cost the owner the files of all the others.
          if (isForeign || !hasCode(error, 'damaged')) throw error
          damage = error
        }
        unfinished.push(await thread.call('unfinished'))
      }
    }
    const stopOther = (error: unknown): Promise<unknown> => Promise.all(threads.map((thread) => thread.end(error)))
    const outcomes = await Promise.allSettled(
      threads.map((thread) => work(thread).catch((error) => stopOther(error).then(() => Promise.reject(error)))),
    )
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason
    if (isForeign && unfinished.flat().length > 0) throw badManifest('a pack lacks what its manifest names')
    const { remarks, lost } = await planner.call('finishRestoration', unfinished.flat())
    await syncFileSystem(dirname(draft))
    if (lost.length === 0) return { files: plan.files, bytes: plan.bytes, remarks }
    throw new AgentError('damaged', `All was restored but these files: ${someOf(lost)}. ${messageOf(damage)}`)
  })
}

/** The content of one file of a snapshot, in order. */
export async function* fileIn(
  { threads: [thread], head, source }: OpenSnapshot,
  pieces: Piece[],
  signal?: AbortSignal,
): Batches {
  for (let start = 0; start < pieces.length; start += PIECES_AT_ONCE) {
    const next = pieces
      .slice(start, start + PIECES_AT_ONCE)
      .map((piece) => ({ ...piece, offset: piece.offset - start * PIECE_BYTES }))
    const space = new Uint8Array(new SharedArrayBuffer(next.reduce((sum, { length }) => sum + length, 0)))
    for (const number of new Set(next.map(({ pack }) => pack))) {
      const wanted = next.filter(({ pack }) => pack === number)
      const found = await source(packNumbered(head, number), signal, (file) =>
        thread.call('copyPieces', file, wanted, space),
      )
      if (found < wanted.length) throw badManifest('a pack lacks what its manifest names')
    }
    yield [space]
  }
}

export function packNumbered({ packs }: Head, number: number): Pack {
  const pack = packs.find((one) => one.number === number)
  if (!pack) throw badManifest('it needs a pack that it does not name')
  return pack
}
