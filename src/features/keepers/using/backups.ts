import { randomBytes } from 'node:crypto'
import { mkdir, readdir, rm, stat } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import { DAY_MS, HOUR_MS } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import { Throttle } from '../../../base/async/throttle.ts'
import { syncPath } from '../../../base/store/files.ts'
import { homeFiles } from '../../../base/store/home.ts'
import { diskFull, SMALL_FILE_BYTES, spareBytes } from '../../../base/store/room.ts'
import type { Cell } from '../../../base/store/store.ts'
import { addressSchema } from '../../../base/values/schemas.ts'
import { LANE_BYTES, Lane } from '../../../core/channel/wire.ts'
import type { Core } from '../../../core/gate/core.ts'
import { ageRecipientFor } from '../../vault/age-keys.ts'
import { sealTo } from '../../vault/large-files.ts'
import type { Transit } from '../../vault/transit.ts'
import { KEEPERS_FOLDER, readSealed } from '../wire.ts'
import type { CopyTable } from './copy-table.ts'

/** Each backup is the whole database. */
const BACKUP_RATE = { burst: 6, intervalMs: HOUR_MS }
const FIRST_LINE = 'first'

/**
 * Each restore begins a new line of the agent's history. This has, for each line, the serial number of the last backup
 * that the home descends from. So no clock decides whether a home knows all that a backup does.
 */
const historySchema = z.record(z.string(), z.int())

const headSchema = z.object({
  name: z.string(),
  key: z.base64(),
  size: z.int(),
  madeAtMs: z.number(),
  /** Who owned the agent then. */
  owner: addressSchema.nullable(),
  line: z.string(),
  /** Above that of every backup that it descends from. */
  serial: z.int(),
})
export type Head = z.infer<typeof headSchema>

const madeSchema = z.object({
  name: z.string(),
  bytes: z.int(),
  head: z.string(),
  line: z.string(),
  madeAtMs: z.number(),
  /** Set once it has been on the node. */
  cid: z.string().optional(),
})
export type Backup = z.infer<typeof madeSchema>

/** The backups that go to keepers: the database as one `age` file, and a sealed head that holds its key. */
export class Backups {
  readonly #core: Core
  readonly #transit: Transit
  readonly #copies: CopyTable
  readonly #folder: string
  readonly #heads: Lane
  readonly #history: Cell<z.infer<typeof historySchema>>
  /** The latest comes last. An earlier one stays while a keeper may still come for it. */
  readonly #made: Cell<Backup[]>
  readonly #making = new Lock()
  readonly #rate: Throttle
  #change: 'none' | 'some' | 'urgent' = 'none'

  constructor(core: Core, transit: Transit, copies: CopyTable) {
    this.#core = core
    this.#transit = transit
    this.#copies = copies
    this.#folder = join(core.home, KEEPERS_FOLDER, 'backups')
    this.#heads = new Lane(core.identity.derive('keepers/heads', LANE_BYTES))
    this.#history = core.store.cell('keepers.history', historySchema)
    this.#made = core.store.cell('keepers.backups', z.array(madeSchema))
    this.#rate = new Throttle(core.clock, BACKUP_RATE)
  }

  get line(): string {
    return this.#core.restorations.latest()?.id ?? FIRST_LINE
  }

  /** Only this phrase can make a head that opens. */
  open(head: string | undefined): Head | undefined {
    return head === undefined ? undefined : readSealed(headSchema, this.#heads, Buffer.from(head, 'base64'))
  }

  /** Whether this home descends from that backup, so that nothing is lost if its own takes that one's place. */
  supersedes({ line, serial }: Head): boolean {
    return serial <= (this.#history.get()?.[line] ?? 0)
  }

  /** Goes on as if this home descended from it. */
  disregard(head: Head): void {
    if (!this.supersedes(head)) this.#history.set({ ...this.#history.get(), [head.line]: head.serial })
    this.noteChange('urgent')
  }

  /** An urgent change gets a new backup whatever the rate. */
  noteChange(change: 'some' | 'urgent' = 'some'): void {
    if (this.#change !== 'urgent') this.#change = change
  }

  isLatest(name: string | undefined): boolean {
    return this.#change === 'none' && name !== undefined && name === this.#made.get()?.at(-1)?.name
  }

  /** Makes a new one first if it is due. `inUse` names those that keepers have been sent for. */
  latest(inUse: () => (string | undefined)[]): Promise<Backup> {
    return this.#making.run(async () => {
      const latest = this.#made.get()?.at(-1)
      const isFresh = latest?.line === this.line && Math.abs(this.#core.clock.now() - latest.madeAtMs) < DAY_MS
      const isDue = this.#change === 'urgent' || (this.#change === 'some' && this.#rate.waitMs() === 0)
      if (latest && isFresh && !isDue && (await stat(this.pathOf(latest)).catch(() => false))) return latest
      const made = await this.#make()
      await this.#sweep([made.name, ...inUse()])
      return made
    })
  }

  /** Puts it on the node, and returns its CID. */
  async publish(backup: Backup): Promise<string> {
    const cid = await this.#transit.storage.upload(this.pathOf(backup), { signal: this.#core.background.signal })
    this.#made.set(this.#made.get()?.map((made) => (made.name === backup.name ? { ...made, cid } : made)))
    return cid
  }

  pathOf({ name }: { name: string }): string {
    return join(this.#folder, name)
  }

  async #make(): Promise<Backup> {
    const { store, clock, identity, home, config } = this.#core
    const name = `${randomBytes(20).toString('hex')}.age`
    await mkdir(this.#folder, { recursive: true, mode: 0o700 })
    const neededBytes = 2 * (await stat(homeFiles(home).database)).size
    if (neededBytes > Math.max(SMALL_FILE_BYTES, await spareBytes(home))) throw diskFull()
    return this.#transit.inFolder(async (folder) => {
      const { line } = this
      const earlier = this.#history.get() ?? {}
      const serial = Math.max(0, ...Object.values(earlier)) + 1
      const madeAtMs = Math.floor(clock.now())
      this.#history.set({ ...earlier, [line]: serial })
      this.#copies.releaseDrops()
      this.#change = 'none'
      this.#rate.take()
      try {
        // In a home with a passphrase the copy is encrypted as the database is, under a key from the phrase.
        const path = homeFiles(folder).database
        store.snapshot(path)
        const owner = config.owner.get()
        const reader = ageRecipientFor(identity.derive('keepers/backups'))
        const sealed = await sealTo(this.pathOf({ name }), { path, size: (await stat(path)).size }, [reader])
        await syncPath(this.pathOf({ name }))
        const key = Buffer.from(sealed.fileKey).toString('base64')
        const described: Head = { name, key, size: sealed.size, madeAtMs, owner, line, serial }
        const head = this.#heads.wrap(Buffer.from(JSON.stringify(described))).toString('base64')
        const made = { name, bytes: sealed.sealedBytes, head, line, madeAtMs }
        this.#made.set([...(this.#made.get() ?? []), made])
        return made
      } catch (error) {
        this.noteChange('urgent')
        await rm(this.pathOf({ name }), { force: true })
        throw error
      }
    })
  }

  async #sweep(wanted: (string | undefined)[]): Promise<void> {
    const all = this.#made.get() ?? []
    this.#made.set(all.filter(({ name }) => wanted.includes(name)))
    for (const { name, cid } of all) if (cid && !wanted.includes(name)) await this.#transit.drop(cid)
    for (const name of await readdir(this.#folder)) if (!wanted.includes(name)) await rm(this.pathOf({ name }))
  }
}
