import { isoTime } from '../../../base/async/clock.ts'
import { formatBytes } from '../../../base/values/size.ts'
import type { Finding } from '../../../core/gate/core.ts'
import { hasReturnedDatabase } from '../returned-database.ts'
import type { Keeper, KeeperParts } from './keeper.ts'
import type { Roster } from './roster.ts'

const NAME_KEEPERS =
  "Run `agent configure keepers ADDRESS` for an agent that offers storage.keep, or leave `agent owner chat` open on the owner's own machine."

/** The lines of `agent doctor`: one for the files, and one for each keeper that matters now. */
export function keeperFindings(parts: KeeperParts, roster: Roster): Finding[] {
  const inUse = roster.inUse()
  const shown = roster.sources().filter((keeper) => inUse.includes(keeper) || keeper.ahead || keeper.state.failedAtMs)
  return [filesFinding(parts, inUse), ...shown.map((keeper) => keeperFinding(parts, keeper, inUse.includes(keeper)))]
}

function filesFinding({ copies, catalogue }: KeeperParts, inUse: Keeper[]): Finding {
  const single = copies.single()
  const detail = `Files that are on one machine only: ${single} of ${catalogue.totals('own', 'peer').files}.`
  if (single === 0) return { check: 'file copies', state: 'ok', detail }
  const mend = inUse.length > 0 ? 'They are copied as soon as a keeper is in reach and has room.' : NAME_KEEPERS
  return { check: 'file copies', state: 'warning', detail, mend }
}

function keeperFinding({ core, backups }: KeeperParts, keeper: Keeper, isInUse: boolean): Finding {
  const { title, ahead, state } = keeper
  const warning = (problem: string, mend: string): Finding => ({
    check: 'keeper',
    state: 'warning',
    detail: `${title} ${problem}`,
    mend,
  })
  if (ahead) {
    const ofOther =
      ahead.owner && ahead.owner !== core.config.owner.get() ? `, from when ${ahead.owner} was the owner` : ''
    return warning(
      `holds a backup of ${isoTime(ahead.madeAtMs)} that this home does not have${ofOther}, so it is sent no backup.`,
      hasReturnedDatabase(core.home)
        ? 'A backup has been fetched. Restart the agent to use it.'
        : 'Take it with `agent call storage.restore`, or let it be replaced with `agent call storage.restore \'{"discard":true}\'`.',
    )
  }
  if (!isInUse) return warning('has failed, and another has taken its place.', 'Take it out of `keepers`.')
  if (state.trouble) {
    const mend = 'It is tried again by itself. After a day, the next in `keepers` takes its place.'
    return warning(`has been in trouble since ${isoTime(state.trouble.sinceMs)}. ${state.trouble.problem}`, mend)
  }
  const head = backups.open(state.head)
  if (!state.room || !head) return warning('holds no backup yet.', 'It is sent one as soon as it is in reach.')
  const holds = `holds ${formatBytes(state.room.usedBytes)} of ${formatBytes(state.room.bytes)}, with the backup of ${isoTime(head.madeAtMs)}.`
  if (state.isOnThisMachine) return warning(`${holds} It runs on this same machine.`, 'Name a keeper elsewhere.')
  return { check: 'keeper', state: 'ok', detail: `${title} ${holds}` }
}
