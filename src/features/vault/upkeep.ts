import { rm } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import { backoffMs } from '../../base/async/backoff.ts'
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, within } from '../../base/async/clock.ts'
import { Lock } from '../../base/async/concurrency.ts'
import { Lazy } from '../../base/async/lazy.ts'
import { collect } from '../../base/store/blocks.ts'
import { writePrivateFile } from '../../base/store/files.ts'
import type { Cell } from '../../base/store/store.ts'
import { hasCode, messageOf } from '../../base/values/errors.ts'
import { formatBytes } from '../../base/values/size.ts'
import type { Finding } from '../../core/gate/core.ts'
import { seal } from './age.ts'
import { ageRecipientOf } from './age-keys.ts'
import type { KeptFiles, VaultParts } from './kept-files.ts'

/** In the vault's folder: the keys of earlier eras, encrypted to the present owner. */
const EARLIER_KEYS_FILE = 'earlier-keys.age'
/** After so many failures in a row the node is taken to be down, and the rest waits for the next round. */
const FAILURES_TO_GIVE_UP = 3
const RECOVERY_WAIT_MS = 10 * SECOND_MS
const RECOVERY_BACKOFF = { firstMs: MINUTE_MS, longestMs: DAY_MS }

export const recoverySchema = z.object({ recovered: z.int(), failed: z.int() })
type Recovery = z.infer<typeof recoverySchema>

/** What keeps stored files alive with nobody watching: renewal, unfinished removals, and recovery after a restore. */
export class Upkeep {
  readonly #parts: VaultParts
  readonly #keptFiles: KeptFiles
  /** The id of the last restore whose files are all back. */
  readonly #recovered: Cell<string>
  readonly #warnedAtMs: Cell<number>
  /** The search of the node that is under way, which all callers share. */
  readonly #recovery: Lazy<Recovery> = new Lazy(() => this.#scan().finally(() => this.#recovery.forget()))
  readonly #keysFile = new Lock()

  constructor(parts: VaultParts, keptFiles: KeptFiles) {
    const { store, background, config, restorations } = parts.core
    this.#parts = parts
    this.#keptFiles = keptFiles
    this.#recovered = store.cell('vault.recovered', z.string())
    this.#warnedAtMs = store.cell('vault.warned_at', z.number())
    config.owner.changed.on(() => this.#handKeysToOwner())
    background.onStart(() => {
      this.#handKeysToOwner()
      if (this.recovering) this.#beginRecovery()
      restorations.noted.on(() => this.#beginRecovery())
      background.every('vault upkeep', HOUR_MS, () => this.#round(), SECOND_MS)
    })
    background.onStop(() => this.#keysFile.run(() => {}))
  }

  get recovering(): boolean {
    return this.#parts.core.restorations.latest()?.id !== this.#recovered.get()
  }

  /** Whether files that the index lacks may be about to come back. */
  get mayFindMore(): boolean {
    return this.recovering || this.#recovery.started !== undefined || this.#keptFiles.elsewhere?.mayHaveMore() === true
  }

  /** Gives a recovery that is under way a moment, so that a first look after a restore finds the files. */
  async settled(): Promise<void> {
    const { started } = this.#recovery
    if (started) await within(this.#parts.core.clock, RECOVERY_WAIT_MS, started, '').catch(() => {})
  }

  /** Finds this phrase's files among all that the node holds, and puts back those that the index lacks. */
  recover(): Promise<Recovery> {
    return this.#recovery.get()
  }

  async findings(): Promise<Finding[]> {
    const { count, example } = this.#parts.catalogue.problems()
    const { files } = this.#parts.catalogue.totals('own', 'pack', 'peer')
    const vault: Finding =
      count === 0
        ? { check: 'vault', state: 'ok', detail: `Files kept and renewed: ${files}.` }
        : {
            check: 'vault',
            state: 'failed',
            detail: `${count} of ${files} files could not be renewed. ${example}`,
            mend: 'Mend the cause; renewal is tried every hour. Drop a lost file with storage.remove.',
          }
    const recovery: Finding = {
      check: 'vault recovery',
      state: 'warning',
      detail: 'Not every file on the node has been taken back since the restore.',
      mend: 'It is tried again by itself. See `agent logs` for the cause.',
    }
    return [await this.#nodeFinding(), vault, ...(this.recovering ? [recovery] : [])]
  }

  async #nodeFinding(): Promise<Finding> {
    try {
      const { quotaBytes, usedBytes } = await this.#parts.transit.storage.space()
      const detail = `${formatBytes(usedBytes)} of the node's ${formatBytes(quotaBytes)} are used.`
      if (usedBytes < 0.9 * quotaBytes) return { check: 'storage', state: 'ok', detail }
      return { check: 'storage', state: 'warning', detail, mend: 'Remove files, or raise storage-quota on the node.' }
    } catch (error) {
      const mend = 'Load storage_module 2.1 or 3, or name a running node with --storage-url.'
      return { check: 'storage', state: 'failed', detail: messageOf(error), mend }
    }
  }

  async #round(): Promise<void> {
    const { core, catalogue, transit } = this.#parts
    await core.background.run('vault probe', async () => {
      // A node that was wiped or replaced, or that expires files early, needs everything again at once.
      for (const { cid } of catalogue.oldestAndNewest()) if (!(await transit.storage.has(cid))) catalogue.makeAllDue()
    })
    await this.#renewDue()
    await this.#keptFiles.finishRemovals(catalogue.removals())
  }

  async #renewDue(): Promise<void> {
    const { core, catalogue } = this.#parts
    const { clock, background } = core
    for (let failures = 0; failures < FAILURES_TO_GIVE_UP; ) {
      const record = catalogue.nextDue(clock.now(), this.#keptFiles.nextRenewalMs() + DAY_MS)
      if (!record) return
      try {
        await this.#keptFiles.renew(record, background.signal)
        core.counters.add('vault_renewals')
        failures = 0
      } catch (error) {
        background.signal.throwIfAborted()
        // One lost file says nothing about the node, and is not worth a search of the network every hour.
        const isLost = hasCode(error, 'damaged')
        if (!isLost) failures++
        const retryAtMs = Math.floor(clock.now()) + (isLost ? DAY_MS : HOUR_MS)
        const problem = messageOf(error)
        if (catalogue.schedule(record, { cid: record.cid, renew_at: retryAtMs, problem })) this.#warn(problem)
      }
    }
  }

  #warn(problem: string): void {
    const { clock, notices, log } = this.#parts.core
    log.warn({ error: problem }, 'a vault file could not be renewed')
    if (Math.abs(clock.now() - (this.#warnedAtMs.get() ?? 0)) < DAY_MS) return
    this.#warnedAtMs.set(clock.now())
    notices.emit({ kind: 'vault', text: `A stored file could not be renewed. ${problem}` })
  }

  #beginRecovery(): void {
    const { core, catalogue } = this.#parts
    // Nobody knows how long the restored files have left on the node, or whether it is the same node.
    catalogue.makeAllDue()
    void core.background.run('vault recovery', () => this.#recoverAfterRestore())
  }

  /** Goes on until no file of ours is left behind, because one that the index lacks is never renewed. */
  async #recoverAfterRestore(attempt = 1): Promise<void> {
    const { restorations, background } = this.#parts.core
    await background.run('vault recovery', async () => {
      if ((await this.recover()).failed === 0) this.#recovered.set(restorations.latest()?.id)
    })
    if (background.signal.aborted || !this.recovering) return
    background.after('vault recovery', backoffMs(RECOVERY_BACKOFF, attempt), () =>
      this.#recoverAfterRestore(attempt + 1),
    )
  }

  async #scan(): Promise<Recovery> {
    const { core, catalogue, keyring, transit } = this.#parts
    const { signal } = core.background
    const outcome = { recovered: 0, failed: 0 }
    for (const { cid, name } of await transit.storage.list()) {
      if (!keyring.recognises(name) || catalogue.isBeingRemoved(cid)) continue
      try {
        if (await this.#keptFiles.adopt(cid, name, signal)) outcome.recovered++
      } catch (error) {
        signal.throwIfAborted()
        // With the node gone this throws, and the scan is tried again. Otherwise the fault is this file's own.
        await transit.storage.space()
        core.log.warn({ address: cid, error: messageOf(error) }, 'a vault file could not be recovered')
        outcome.failed++
      }
    }
    if (outcome.recovered > 0) {
      const failures = outcome.failed > 0 ? ` ${outcome.failed} could not be read yet.` : ''
      core.notices.emit({ kind: 'vault', text: `Files recovered from the node: ${outcome.recovered}.${failures}` })
      this.#handKeysToOwner()
    }
    return outcome
  }

  /** A header cannot change without changing the address, so a new owner gets the keys of earlier eras instead. */
  #handKeysToOwner(): void {
    const { core, keyring } = this.#parts
    const path = join(this.#keptFiles.folder, EARLIER_KEYS_FILE)
    const write = async (): Promise<void> => {
      const owner = core.config.owner.get()
      const secrets = keyring.earlierSecrets()
      if (!owner || secrets.length === 0) return rm(path, { force: true })
      await core.store.durable()
      const { batches } = await seal([Buffer.from(`${secrets.join('\n')}\n`)], [ageRecipientOf(owner)])
      await writePrivateFile(path, await collect(batches))
    }
    void this.#keysFile.run(() => core.background.run('vault keys', write))
  }
}
