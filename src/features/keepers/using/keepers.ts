import * as z from 'zod'
import { DAY_MS, HOUR_MS, isoTime, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { PendingReplies } from '../../../base/async/pending-replies.ts'
import type { Address } from '../../../base/values/address.ts'
import { secondsSchema } from '../../../base/values/duration.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { addressSchema, flagSchema, listOf, wholeNumber } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Elsewhere } from '../../vault/kept-files.ts'
import type { VaultInside } from '../../vault/vault.ts'
import { discardReturnedDatabase, hasReturnedDatabase, returnedCell, searchCell } from '../returned-database.ts'
import { ANSWER_FRAME, answerSchema, machineTag, thisMachine } from '../wire.ts'
import { Backups } from './backups.ts'
import { CopyTable } from './copy-table.ts'
import { keeperFindings } from './findings.ts'
import { HomeFolders } from './home-folders.ts'
import { type FoundBackup, fetchBackup, findBackups, ofPresentOwner, waitFor } from './homecoming.ts'
import type { KeeperParts } from './keeper.ts'
import { type KeeperSettings, Roster } from './roster.ts'
import { KeeperSearch } from './search.ts'

/** How long after a restore a keeper that has not answered is waited for, before unused packs are removed. */
const WAIT_FOR_KEEPERS_MS = 30 * DAY_MS

export interface Keepers {
  /**
   * Call once the agent has started. At the first start from a phrase it looks for a backup, and returns true if one
   * has come back. The home must then be opened anew.
   */
  comeHome(comingOwner?: string): Promise<boolean>
}

/** Keeps the vault and a backup with other machines, and gets them back. Wire it last, for it watches every setting. */
export function addKeepers(core: Core, channel: Channel, vault: VaultInside): Keepers {
  const { store, background, restorations, counters } = core
  const copies = new CopyTable(store, vault.catalogue)
  const backups = new Backups(core, vault.transit, copies)
  const machine = machineTag(thisMachine(), core.identity.address)
  const parts: KeeperParts = { ...vault, core, machine, channel, copies, backups, answers: new PendingReplies() }
  const roster = new Roster(parts, defineSettings(core))
  const search = new KeeperSearch(core, channel, (place) => roster.found(place))
  const homeFolders = new HomeFolders(parts, roster)
  const sought = searchCell(store)
  const isFirstStart = restorations.latest()?.from === 'phrase' && sought.get() !== backups.line
  roster.isOnlyListing = isFirstStart

  channel.handle(ANSWER_FRAME, answerSchema, ({ from, body }) => {
    parts.answers.answer(`${from.address} ${body.id}`, body)
  })
  vault.keptFiles.elsewhere = elsewhere(parts, roster)
  core.checks.push(() => [...keeperFindings(parts, roster), ...homeFolders.findings()])
  addSkills(parts, roster, search, homeFolders)

  const noteChange = (): void => {
    backups.noteChange()
    roster.wake(SECOND_MS + channel.pace().streamMs)
  }
  let callsSeen = 0
  const round = (): void => {
    // Nearly all that is worth a backup comes of a call. The rest is in the daily one.
    if (counters.get('calls_succeeded') > callsSeen) backups.noteChange()
    callsSeen = counters.get('calls_succeeded')
    roster.wake(0)
    homeFolders.look()
  }
  background.onStart(() => {
    for (const source of [vault.catalogue.added, vault.catalogue.removed, restorations.noted]) source.on(noteChange)
    for (const setting of core.settings.all()) setting.changed.on(noteChange)
    tellOfReturn(core)
    if (sought.get() === backups.line && search.isWorthIt) search.begin()
    // The last run may have ended between a change and its backup.
    noteChange()
    background.every('keepers', HOUR_MS, round, MINUTE_MS)
  })

  return {
    async comeHome(comingOwner) {
      if (!isFirstStart) return false
      const owner = comingOwner ? core.config.owner.parse(comingOwner) : core.config.owner.get()
      let found: FoundBackup[] = []
      await background.run('keepers', async () => {
        channel.assertNotStandingBy()
        // A keeper answers only a few calls in a row, and a start that did not finish may have used them up.
        for (const { place } of copies.keepers()) roster.found(place)
        found = await findBackups(parts, roster, search)
      })
      const trusted = ofPresentOwner(found, owner)
      if (trusted.length > 0) await background.run('keepers', async () => void (await fetchBackup(parts, trusted)))
      if (hasReturnedDatabase(core.home)) return true
      sought.set(backups.line)
      roster.beginWork()
      homeFolders.look()
      return false
    },
  }
}

function tellOfReturn({ store, notices, log }: Core): void {
  const madeAtMs = returnedCell(store).get()
  if (madeAtMs === undefined) return
  returnedCell(store).set(undefined)
  log.info({ made_at: isoTime(madeAtMs) }, "restored from a keeper's backup")
  const advice = 'If you changed a limit, a device or the owner after that, do it again.'
  notices.emit({
    kind: 'vault',
    text: `The agent was restored from a keeper's backup of ${isoTime(madeAtMs)}. ${advice}`,
  })
}

function defineSettings({ settings, identity }: Core): KeeperSettings {
  const other = addressSchema.refine((address) => address !== identity.address, 'An agent cannot be its own keeper.')
  return {
    listed: settings.define<Address[]>({
      key: 'keepers',
      description: 'The addresses of agents that hold encrypted copies of the vault and a backup, the preferred first.',
      schema: listOf(other, 16),
      initial: [],
    }),
    wanted: settings.define({
      key: 'keeper_copies',
      description: 'How many of `keepers` are used at once. The others take the place of one that fails.',
      schema: wholeNumber(1, 16),
      initial: 2,
    }),
  }
}

function elsewhere({ core, copies, transit, keptFiles }: KeeperParts, roster: Roster): Elsewhere {
  const isTakingBack = (): boolean => roster.sources().some(({ id }) => copies.has(id, 'back'))
  const isUnheard = (): boolean => roster.isOnlyListing || roster.sources().some(({ isListed }) => !isListed)
  const isJustRestored = (): boolean =>
    core.clock.now() - (core.restorations.latest()?.atMs ?? -Infinity) < WAIT_FOR_KEEPERS_MS
  return {
    singleCopy: () => copies.single(),
    isTakingBack,
    mayHaveMore: () => isJustRestored() && (isTakingBack() || isUnheard()),
    async mend(record, fromNetwork, signal = core.background.signal) {
      if (roster.sources().length === 0) return fromNetwork()
      const fromKeeper = async (): Promise<boolean> => {
        await roster.bringBack(record, signal)
        return keptFiles.isWhole(record)
      }
      // A search of the network for what only a keeper has takes a minute to fail.
      if (await transit.storage.has(record.cid)) {
        await fromNetwork().catch(async (error: unknown) => {
          if (!(await fromKeeper())) throw error
        })
      } else if (!(await fromKeeper())) await fromNetwork()
      copies.arrived(record.name)
    },
  }
}

function addSkills(parts: KeeperParts, roster: Roster, search: KeeperSearch, homeFolders: HomeFolders): void {
  const { core, copies, backups } = parts
  core.skills.add({
    name: 'storage.sync',
    description: 'Sends the keepers a new backup and all that they lack now, and waits for them.',
    effect: 'write',
    trustedResult: true,
    resumable: true,
    input: z.strictObject({
      wait_seconds: secondsSchema(1, 86_400).default(60).describe('The longest to wait. The work goes on afterwards.'),
    }),
    output: () => z.object({ single_copy: z.int(), keepers: z.int(), up_to_date: z.int() }),
    async run({ wait_seconds }, { signal }) {
      const endMs = core.clock.elapsedMs() + wait_seconds * SECOND_MS
      const until = (isDone: () => boolean): Promise<void> =>
        waitFor(parts, roster, isDone, { timeoutMs: Math.max(0, endMs - core.clock.elapsedMs()), signal })
      homeFolders.look()
      await until(() => !homeFolders.isBusy)
      backups.noteChange('urgent')
      roster.wake('now')
      await until(() => !roster.isBusy && !homeFolders.isBusy)
      const inUse = roster.inUse()
      const current = inUse.filter(({ id, state }) => backups.isLatest(state.backup) && !copies.has(id, 'send'))
      return { single_copy: copies.single(), keepers: inUse.length, up_to_date: current.length }
    },
  })

  core.skills.add({
    name: 'storage.restore',
    description:
      "Fetches a keeper's backup that this home does not have. At the next start it replaces the agent's settings, contacts and history.",
    effect: 'settings',
    input: z.strictObject({
      discard: flagSchema.default(false).describe("Keep this home as it is, and let its backups replace the keepers'."),
    }),
    output: () => z.object({ status: z.enum(['fetched', 'discarded']), made_at: z.string(), note: z.string() }),
    async run({ discard }) {
      const found = await findBackups(parts, roster, search)
      if (!found[0]) throw new AgentError('not_found', 'No keeper that answers holds a backup that this home lacks.')
      if (!discard) {
        const { madeAtMs } = await fetchBackup(parts, found)
        const note = 'Restart the agent now. What it does until then is not in that backup.'
        return { status: 'fetched' as const, made_at: isoTime(madeAtMs), note }
      }
      await discardReturnedDatabase(core.home)
      for (const { head } of found) backups.disregard(head)
      roster.wake('now')
      const note = "This home's backup will take its place."
      return { status: 'discarded' as const, made_at: isoTime(found[0].head.madeAtMs), note }
    },
  })
}
