// The scan reads one file after another, so it would wait for the disk at each file that is not in memory. While that
// is so, other threads read the next files first, only to bring them into the system's cache.
import type { Stats } from 'node:fs'
import { Thread } from '../../../../base/async/threads.ts'
import { handledLater } from '../../../../base/store/blocks.ts'
import { onDisk } from '../names.ts'
import type { readingOperations } from './reading-operations.ts'

type Found = { path: string; stats: Stats }

const ENTRIES_IN_TURN = 64
const TURNS_AHEAD = 3
/** The threads take a moment to start, which a few files would not repay. */
const COLD_TURNS_TO_BEGIN = 3

/** Passes on what a walk finds, a little later. `mayBeRead` tells which of the files are worth fetching. */
export function* readAhead(
  root: string,
  walk: Iterable<Found>,
  mayBeRead: (stats: Stats) => boolean,
): Generator<Found> {
  const readers = [0, 1].map(() => new Thread<typeof readingOperations>('reading-thread'))
  const turns: Found[][] = []
  let blocksRead = process.resourceUsage().fsRead
  let coldTurns = 0
  try {
    for (const turn of inTurns(walk)) {
      const files = turn.filter(({ stats }) => stats.isFile() && stats.size > 0 && mayBeRead(stats))
      const before = blocksRead
      blocksRead = process.resourceUsage().fsRead
      if (files.length > 0 && blocksRead > before && ++coldTurns >= COLD_TURNS_TO_BEGIN) {
        const reader = readers[coldTurns % readers.length]
        const paths = files.map(({ path }) => onDisk(root, path))
        if (reader) handledLater(reader.call('read', paths))
      }
      if (turns.push(turn) > TURNS_AHEAD) yield* turns.shift() ?? []
    }
  } finally {
    for (const reader of readers) void reader.end()
  }
  yield* turns.flat()
}

function* inTurns(walk: Iterable<Found>): Generator<Found[]> {
  let turn: Found[] = []
  for (const found of walk) {
    if (turn.push(found) < ENTRIES_IN_TURN) continue
    yield turn
    turn = []
  }
  yield turn
}
