// Gets the agent's database back from its keepers.
import { abortable, isoTime, sleep, withTimeout } from '../../../base/async/clock.ts'
import { readBlocks } from '../../../base/store/blocks.ts'
import type { Address } from '../../../base/values/address.ts'
import { AgentError, hasCode, messageOf } from '../../../base/values/errors.ts'
import { maxSealedBytes, unseal } from '../../vault/age.ts'
import { saveReturnedDatabase } from '../returned-database.ts'
import type { Head } from './backups.ts'
import type { Keeper, KeeperParts } from './keeper.ts'
import type { Roster } from './roster.ts'
import type { KeeperSearch } from './search.ts'

/** Resolves when `isDone` holds, or the time is up. */
export async function waitFor(
  { core }: KeeperParts,
  roster: Roster,
  isDone: () => boolean,
  { timeoutMs, signal = core.background.signal }: { timeoutMs: number; signal?: AbortSignal },
): Promise<void> {
  if (isDone()) return
  const { promise, resolve } = Promise.withResolvers<void>()
  const stop = roster.changed.on(() => isDone() && resolve())
  try {
    await withTimeout(core.clock, { timeoutMs, message: '', signal }, (limited) => abortable(promise, limited))
  } catch (error) {
    if (!hasCode(error, 'timeout')) throw error
  } finally {
    stop()
  }
}

export type FoundBackup = { keeper: Keeper; head: Head }

/** Calls the keepers, and returns the backups that this home does not descend from, the newest first. */
export async function findBackups(parts: KeeperParts, roster: Roster, search: KeeperSearch): Promise<FoundBackup[]> {
  const { clock, timings, background } = parts.core
  search.begin()
  // The first to answer need not have the newest, so all get the same time.
  await sleep(clock, timings.ownerListenMs, background.signal)
  await waitFor(parts, roster, () => roster.answering().every(({ isListed }) => isListed), {
    timeoutMs: timings.ownerSilenceMs,
  })
  return roster
    .sources()
    .flatMap((keeper) => (keeper.ahead ? [{ keeper, head: keeper.ahead }] : []))
    .sort((one, other) => other.head.serial - one.head.serial || other.head.madeAtMs - one.head.madeAtMs)
}

/**
 * The backups that a first start takes by itself. A former owner's device may have kept one that gives that person the
 * agent again, and the phrase does not tell who owns it now. So whoever starts the agent must name the backup's owner.
 */
export function ofPresentOwner(found: FoundBackup[], owner: Address | null): FoundBackup[] {
  const [newest] = found
  if (owner === null && newest?.head.owner) {
    throw new AgentError(
      'invalid_argument',
      `${newest.keeper.title} has a backup of ${isoTime(newest.head.madeAtMs)}, when the owner was ${newest.head.owner}. ` +
        "Start again with --owner and the present owner's address, which `agent owner init` prints on their machine.",
    )
  }
  return found.filter(({ head }) => head.owner === null || head.owner === owner)
}

/**
 * Fetches the first of the backups that arrives whole, for the next start. If that is not the newest, the restored
 * home finds the newer one with its keeper, and says so.
 */
export async function fetchBackup(parts: KeeperParts, backups: FoundBackup[]): Promise<Head> {
  const { core, transit } = parts
  const { signal } = core.background
  const problems: string[] = []
  for (const { keeper, head } of backups) {
    try {
      const { payeeAnswerMs } = core.timings
      const limit = { timeoutMs: 2 * payeeAnswerMs, message: 'It does not answer.', signal }
      const { served = [] } = await withTimeout(core.clock, limit, (limited) =>
        abortable(keeper.ask({ serve: [head.name] }, payeeAnswerMs), limited),
      )
      if (!served[0]) throw new AgentError('not_found', 'It did not give it.')
      // The head is authentic and holds the file's key, so only the backup that it describes opens.
      await transit.fetch(served[0].cid, { signal, maxBytes: maxSealedBytes(head.size) }, (path) =>
        saveReturnedDatabase(
          core,
          head.madeAtMs,
          unseal(readBlocks(path, { signal }), [Buffer.from(head.key, 'base64')]),
        ),
      )
      return head
    } catch (error) {
      signal.throwIfAborted()
      problems.push(`${keeper.title} has a backup of ${isoTime(head.madeAtMs)}. ${messageOf(error)}`)
    }
  }
  throw new AgentError('unavailable', `No backup could be fetched. ${problems.join(' ')}`)
}
