// Brings one keeper up to date: the backup, new objects and checks in one request, and deletions after those.
import { existsSync } from 'node:fs'
import { DAY_MS, HOUR_MS } from '../../../base/async/clock.ts'
import { AgentError, hasCode } from '../../../base/values/errors.ts'
import { BATCH, costOf, type KeptObject, macOf } from '../wire.ts'
import type { Backup } from './backups.ts'
import { type Keeper, type KeeperParts, tagOf } from './keeper.ts'
import { hireRoom } from './lease.ts'

export const CHECK_EVERY_MS = 7 * DAY_MS
const NO_ROOM = { bytes: 0, usedBytes: 0 }
const BATCH_BYTES = 2 ** 30
/** More than the header and the tags of an `age` file add to its content, as a share and for each file. */
const OVERHEAD = { share: 1.001, bytes: 4096 }

/** Returns whether there was anything to do. Throws `damaged` if the keeper has lost what it had proved to hold. */
export async function bringUpToDate(
  parts: KeeperParts,
  keeper: Keeper,
  inUse: () => (string | undefined)[],
): Promise<boolean> {
  const { core, copies, catalogue, backups } = parts
  const { id } = keeper
  if (!keeper.state.isTracked) {
    copies.track(id)
    keeper.update({ isTracked: true })
  }
  const latest = keeper.ahead ? undefined : await backups.latest(inUse)
  keeper.sending = latest?.name
  // These are the deletions that this backup knows of. Another keeper may soon be made a later one.
  const gone = latest ? copies.due(id, 'drop', core.clock.now()) : []
  // Room is left for the backup to grow, so that files never crowd it out.
  const backupBytes = latest?.bytes ?? 0
  const { files, bytes } = catalogue.totals('own', 'pack', 'peer')
  const vaultBytes = bytes * OVERHEAD.share + files * OVERHEAD.bytes + 2 * backupBytes
  // A new version needs room beside the one that it replaces. What the keeper says can at most double the need.
  const { room: before = NO_ROOM } = keeper.state
  const besideBytes = before.usedBytes + copies.unsentBytes(id) * OVERHEAD.share + 2 * backupBytes
  const hiring = hireRoom(
    core,
    keeper,
    Math.max(vaultBytes, gone.length > 0 ? Math.min(besideBytes, 2 * vaultBytes) : 0),
  )
  // If more room cannot be had, what there is is still used.
  await hiring.catch((error: unknown) => {
    if ((keeper.state.room?.untilMs ?? 0) < core.clock.now()) throw error
  })

  const nowMs = core.clock.now()
  const { room = NO_ROOM } = keeper.state
  if (room.bytes > before.bytes) copies.hurry(id)
  const isNew = latest && (latest.name !== keeper.state.backup || latest.head !== keeper.state.head)
  const replaces = keeper.state.head
  const backup = isNew ? { object: await describeBackup(parts, latest), head: latest.head, replaces } : undefined
  const freeBytes = room.bytes - room.usedBytes
  const take = await chooseObjects(parts, keeper, freeBytes - (backup ? 2 : 1) * backupBytes)
  const claimed = copies.due(id, 'claimed', nowMs)
  // An old version stays until the keeper has proved that it holds what came after it, unless that cannot fit beside it.
  const isWaiting = take.length + claimed.length > 0 || (backup !== undefined && backupBytes <= freeBytes)
  const deleted = isWaiting ? [] : gone
  // Checks that are nearly due go along, so that they stay together in few messages.
  const isCheckDue = copies.due(id, 'proved', nowMs, 1).length > 0
  const recheck = isCheckDue ? copies.due(id, 'proved', nowMs + CHECK_EVERY_MS / 2, BATCH - claimed.length) : []
  const check = [...claimed, ...recheck]
  if (!backup && deleted.length + take.length + check.length === 0) return hiring.then(() => false)

  const answer = await keeper.ask({ drop: [...deleted, ...keeper.spoilt], backup, take, check }, HOUR_MS)
  keeper.spoilt = []
  for (const name of deleted) copies.delete(id, name)
  if (deleted.length > 0) copies.hurry(id)
  const proves = async (name: string, path: string): Promise<boolean> => {
    const proof = answer.proofs?.[name]
    if (proof === undefined || !existsSync(path)) return false
    return proof === (await macOf(answer.id, '', path, core.background.signal))
  }

  const serialOf = (head: string | undefined): number => backups.open(head)?.serial ?? 0

  let [lost, untaken] = [0, 0]
  if (backup && answer.head === backup.head && (await proves(backup.object.name, backups.pathOf(backup.object)))) {
    keeper.update({ backup: backup.object.name })
  } else if (backup && answer.head !== backup.head && serialOf(answer.head) > serialOf(replaces)) {
    // It has a later backup than this home knew of. If that is not this home's own, it may have other files too.
    if (keeper.ahead) keeper.update({ listedIn: undefined })
  } else if (backup) {
    // What it holds by this name is bad. Only another backup can take its place.
    if (answer.head === backup.head) backups.noteChange('urgent')
    untaken++
  }
  for (const name of [...take.map((object) => object.name), ...check]) {
    const record = catalogue.named(name)
    if (!record) copies.set(id, name, 'back', nowMs + HOUR_MS)
    else if (await proves(name, parts.keptFiles.pathOf(record))) copies.set(id, name, 'proved', nowMs + CHECK_EVERY_MS)
    // The keeper's copy may be the good one.
    else if (answer.proofs?.[name] && !(await parts.keptFiles.isWhole(record))) copies.set(id, name, 'back')
    else {
      if (copies.is(id, name, 'proved')) lost++
      if (!check.includes(name)) untaken++
      if (answer.proofs?.[name] && keeper.spoilt.length < BATCH) keeper.spoilt.push(name)
      // It stays due, behind the others, so the keeper is in trouble until it has taken it.
      copies.set(id, name, 'send', check.includes(name) ? 0 : nowMs)
    }
  }
  if (lost > 0) throw new AgentError('damaged', `It no longer has ${lost} of the objects that it took.`)
  if (untaken === 0) return true
  throw new AgentError(
    'unavailable',
    "It could not take what it was sent. It may be full, or not reach this agent's node.",
  )
}

async function describeBackup({ core, backups }: KeeperParts, backup: Backup): Promise<KeptObject> {
  const { name, bytes } = backup
  const cid = await backups.publish(backup)
  return { name, address: cid, cid, bytes, tag: await tagOf(core, name, cid, backups.pathOf(backup)) }
}

/** The next objects that fit, oldest first, so that packs go before their manifest. The others are put off. */
async function chooseObjects(parts: KeeperParts, { id }: Keeper, freeBytes: number): Promise<KeptObject[]> {
  const { copies, core } = parts
  const chosen: KeptObject[] = []
  let chosenBytes = 0
  while (chosen.length === 0) {
    const names = copies.due(id, 'send', core.clock.now())
    if (names.length === 0) break
    for (const name of names) {
      if (chosenBytes >= BATCH_BYTES) break
      const object = await describeObject(parts, name, freeBytes - chosenBytes)
      if (object) chosen.push(object)
      else copies.set(id, name, 'send', core.clock.now() + HOUR_MS)
      chosenBytes += object ? costOf(object.bytes) : 0
    }
  }
  return chosen
}

/** `undefined` if it is too large, or not whole here. */
async function describeObject(parts: KeeperParts, name: string, maxBytes: number): Promise<KeptObject | undefined> {
  const { core, catalogue, keptFiles, transit } = parts
  const record = catalogue.named(name)
  if (!record) return undefined
  const path = keptFiles.pathOf(record)
  try {
    const bytes = await keptFiles.keptBytes(record)
    // A tag vouches for the bytes, so they are checked first.
    if (costOf(bytes) > maxBytes || !(await keptFiles.isWhole(record))) return undefined
    const isOnNode = await transit.storage.has(record.cid)
    const cid = isOnNode ? record.cid : await keptFiles.renew(record, core.background.signal)
    return { name, address: record.address, cid, bytes, tag: await tagOf(core, name, record.address, path) }
  } catch (error) {
    if (hasCode(error, 'not_found', 'damaged', 'ENOENT')) return undefined
    throw error
  }
}
