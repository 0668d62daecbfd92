import { existsSync, readdirSync } from 'node:fs'
import { mkdir } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import * as z from 'zod'
import { DAY_MS, isoTime } from '../../../base/async/clock.ts'
import type { Timer } from '../../../base/async/timer.ts'
import { readTextIfPresent, writePrivateFile } from '../../../base/store/files.ts'
import { jsonColumn } from '../../../base/store/rows.ts'
import { hasCode, messageOf } from '../../../base/values/errors.ts'
import type { Finding } from '../../../core/gate/core.ts'
import type { KeptFileRecord } from '../../vault/catalogue.ts'
import { KEEPERS_FOLDER } from '../wire.ts'
import type { KeeperParts } from './keeper.ts'
import type { Roster } from './roster.ts'

const FOLDERS = ['files', 'skills']
/** So long after a restore, a snapshot that no keeper can complete is given up. */
const GIVE_UP_AFTER_MS = 30 * DAY_MS

/**
 * By label, the time of the newest snapshot whose content this disk has had. It is a file, for it must stay with the
 * folders: a database that comes back from a keeper would claim what a lost disk had.
 */
const hadSchema = jsonColumn(z.record(z.string(), z.number())).catch({})

/**
 * Keeps the home's `files` and `skills` folders with the keepers, as snapshots that the vault does not list. A label is
 * the folder's name and the line of the agent's history. No snapshot is deleted before this disk has had its content.
 */
export class HomeFolders {
  readonly #parts: KeeperParts
  readonly #roster: Roster
  readonly #hadFile: string
  readonly #timer: Timer
  readonly #problems = new Map<string, string>()
  #had: z.infer<typeof hadSchema> = {}
  #isRestoreDue = true
  #isSnapshotDue = true
  #isWorking = false

  constructor(parts: KeeperParts, roster: Roster) {
    const { core, catalogue } = parts
    this.#parts = parts
    this.#roster = roster
    this.#hadFile = join(core.home, KEEPERS_FOLDER, 'folders.json')
    this.#timer = core.background.timer("the home's folders", () => this.#work())
    roster.changed.on(() => this.#wake())
    catalogue.added.on((record) => {
      if (record.kind === 'pack' && record.folder && !this.#hasHad(record)) this.#isRestoreDue = true
    })
  }

  get isBusy(): boolean {
    return this.#isWorking || this.#timer.isSet
  }

  /** Looks for changes now, or as soon as there is a keeper. */
  look(): void {
    this.#isRestoreDue = true
    this.#isSnapshotDue = true
    this.#wake()
  }

  findings(): Finding[] {
    const mend = 'It is tried again each hour.'
    return [...this.#problems.values()].map((detail) => ({ check: 'file copies', state: 'warning', detail, mend }))
  }

  #wake(): void {
    const isDue = this.#isRestoreDue || (this.#isSnapshotDue && this.#roster.inUse().length > 0)
    if (isDue && !this.isBusy && this.#haveKeepersGivenAll()) this.#timer.set(0)
  }

  /** Until then a newer snapshot, or a pack, may still be on its way. */
  #haveKeepersGivenAll(): boolean {
    const { core, copies } = this.#parts
    const sources = this.#roster.sources()
    const listed = sources.filter(({ isListed }) => isListed)
    if (this.#roster.isOnlyListing || (sources.length > 0 && listed.length === 0)) return false
    return listed.every(({ id }) => copies.due(id, 'back', core.clock.now(), 1).length === 0)
  }

  async #work(): Promise<void> {
    const isKept = this.#roster.inUse().length > 0
    this.#isRestoreDue = false
    this.#isSnapshotDue = !isKept
    if (!isKept && this.#parts.catalogue.unlistedSnapshots().length === 0) return this.#roster.changed.emit()
    this.#isWorking = true
    try {
      await this.#parts.upkeep.settled()
      this.#had = hadSchema.parse((await readTextIfPresent(this.#hadFile)) ?? '{}')
      this.#problems.clear()
      for (const name of FOLDERS) {
        for (const record of this.#snapshotsOf(name)) {
          await this.#tried(`The folder ${name} has not all come back`, () => this.#bringBack(name, record))
        }
        if (isKept) await this.#tried(`The folder ${name} is not all copied to keepers`, () => this.#store(name))
      }
    } finally {
      this.#isWorking = false
      this.#roster.changed.emit()
    }
  }

  async #tried(problem: string, work: () => Promise<void>): Promise<void> {
    const { background, log } = this.#parts.core
    try {
      await work()
    } catch (error) {
      background.signal.throwIfAborted()
      this.#problems.set(problem, `${problem}. ${messageOf(error)}`)
      log.warn({ error: messageOf(error) }, problem)
    }
  }

  /** Nothing is replaced. If this disk has a version of its own, the other goes into a new folder inside it. */
  async #bringBack(name: string, record: KeptFileRecord): Promise<void> {
    const { core, folders } = this.#parts
    if (this.#hasHad(record)) return
    const folder = join(core.home, name)
    const day = isoTime(record.stored_at).slice(0, 10)
    // Two levels down, so that no old skill is loaded unasked.
    const beside = join(folder, `restored-${day}-${record.name.slice(0, 6)}`, name)
    const restoreBeside = async (): Promise<void> => {
      await folders.restoreUnlisted(record, beside)
      core.notices.emit({ kind: 'vault', text: `The folder ${name} as it was on ${day} is now in ${beside}.` })
    }
    try {
      if (this.#snapshotsOf(name).some((other) => this.#hasHad(other))) await restoreBeside()
      else {
        await folders.restoreUnlisted(record, folder).catch((error: unknown) => {
          if (!hasCode(error, 'conflict')) throw error
          return restoreBeside()
        })
      }
    } catch (error) {
      if (!hasCode(error, 'damaged') || !this.#isHopeless()) throw error
      core.notices.emit({ kind: 'vault', text: `No keeper has all of the folder ${name}. ${messageOf(error)}` })
    }
    await this.#noteHad(record)
  }

  #isHopeless(): boolean {
    const { core, copies } = this.#parts
    if (core.clock.now() - (core.restorations.latest()?.atMs ?? 0) < GIVE_UP_AFTER_MS) return false
    return this.#roster.sources().every(({ id, isListed }) => isListed && !copies.has(id, 'back'))
  }

  async #store(name: string): Promise<void> {
    const { core, folders, keptFiles, backups } = this.#parts
    const folder = join(core.home, name)
    const had = (): KeptFileRecord[] => this.#snapshotsOf(name).filter((record) => this.#hasHad(record))
    // It may be a link to a disk that is not mounted.
    if (!existsSync(folder)) return
    const isEmpty = readdirSync(folder).length === 0
    const taken = isEmpty ? undefined : await folders.putUnlisted(folder, `${name} ${backups.line}`, () => had()[0])
    if (taken) await this.#noteHad(taken.record)
    // The last whole version stays while the newest lacks a file.
    const whole = taken && had().find((record) => !record.folder?.problems)
    const older = had().filter((record) => record.name !== taken?.record.name && record.name !== whole?.name)
    for (const record of older) await keptFiles.remove(record)
    if (older.length > 0) await folders.packs.tidy()
    const missed = taken?.remarks.listed.find(({ problem }) => problem)
    if (missed) throw new Error(`${missed.path}: ${missed.reason}.`)
  }

  /** Newest first. */
  #snapshotsOf(name: string): KeptFileRecord[] {
    return this.#parts.catalogue.unlistedSnapshots().filter(({ label }) => label.startsWith(`${name} `))
  }

  #hasHad({ label, stored_at }: KeptFileRecord): boolean {
    return label.endsWith(` ${this.#parts.backups.line}`) || stored_at <= (this.#had[label] ?? -1)
  }

  async #noteHad({ label, stored_at }: Pick<KeptFileRecord, 'label' | 'stored_at'>): Promise<void> {
    if (stored_at <= (this.#had[label] ?? -1)) return
    this.#had[label] = stored_at
    await mkdir(dirname(this.#hadFile), { recursive: true, mode: 0o700 })
    await writePrivateFile(this.#hadFile, JSON.stringify(this.#had))
  }
}
