// Brings one keeper up to date: deletions, the backup, new objects and checks, all in one request.
import { existsSync } from 'node:fs'
import { stat } from 'node:fs/promises'
import { DAY_MS, HOUR_MS } from '../../../base/async/clock.ts'
import { AgentError, hasCode } from '../../../base/values/errors.ts'
import { BATCH, costOf, type KeptObject, macOf } from '../wire.ts'
import type { Backup } from './backups.ts'
import { type Keeper, type KeeperParts, tagOf } from './keeper.ts'
import { hireRoom } from './lease.ts'

export const CHECK_EVERY_MS = 7 * DAY_MS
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
  // Room is left for the backup to grow, so that files never crowd it out.
  const backupBytes = latest?.bytes ?? 0
  const { files, bytes } = catalogue.totals('own', 'pack', 'peer')
  const hiring = hireRoom(core, keeper, bytes * OVERHEAD.share + files * OVERHEAD.bytes + 2 * backupBytes)
  // If more room cannot be had, what there is is still used.
  await hiring.catch((error: unknown) => {
    if ((keeper.state.room?.untilMs ?? 0) < core.clock.now()) throw error
  })

  const nowMs = core.clock.now()
  const { room = { bytes: 0, usedBytes: 0 } } = keeper.state
  const isNew = latest && (latest.name !== keeper.state.backup || latest.head !== keeper.state.head)
  const backup = isNew ? { object: await describeBackup(parts, latest), head: latest.head } : undefined
  const deleted = latest ? copies.due(id, 'drop', nowMs) : []
  const take = await chooseObjects(parts, keeper, room.bytes - room.usedBytes - (backup ? 2 : 1) * backupBytes)
  const claimed = copies.due(id, 'claimed', nowMs)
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

  let [lost, untaken] = [0, 0]
  if (backup && answer.head === backup.head && (await proves(backup.object.name, backups.pathOf(backup.object)))) {
    keeper.update({ backup: backup.object.name })
  } else if (backup) {
    keeper.spoilt.push(backup.object.name)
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
      copies.set(id, name, 'send', check.includes(name) ? 0 : nowMs + HOUR_MS)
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
    const { size: bytes } = await stat(path)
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
