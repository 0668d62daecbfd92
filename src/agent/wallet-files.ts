import { existsSync, statSync } from 'node:fs'
import { mkdir } from 'node:fs/promises'
import { MINUTE_MS, SECOND_MS } from '../base/async/clock.ts'
import { Lock } from '../base/async/concurrency.ts'
import type { Core } from '../core/gate/core.ts'
import type { ModuleBus } from '../networks/logos/bus.ts'
import { WALLET_MODULE } from '../networks/logos/wallet/lez-module.ts'
import { packWallet, unpackWallet, walletPaths } from './wallet-archive.ts'

/** Progress along the chain is archived at most this often, and the larger the wallet, the less often. */
const MIN_ARCHIVE_INTERVAL_MS = MINUTE_MS
const ARCHIVE_BYTES_A_SECOND = 20_000

/** The folder for the files of `lez_core`, and the bus through which to call that module. */
export function walletFiles(core: Core, bus: ModuleBus): { dir: string; bus: ModuleBus } {
  if (!core.hasPassphrase) return { dir: walletPaths(core.home).folder, bus }
  const wallet = new WalletInMemory(core, bus)
  return { dir: wallet.dir, bus: wallet }
}

/**
 * `lez_core` reads only files that are in the clear, and rewrites them at every block. So in a home with a passphrase
 * they lie in memory, and the home has an encrypted archive of them.
 *
 * New keys must be durable: the module is told to `save` after it makes any, and that call ends only once the archive
 * has them. All else in the files is read from the chain, and after a kill is read again from where the archive ends.
 */
class WalletInMemory implements ModuleBus {
  readonly dir: string
  readonly on: ModuleBus['on']
  readonly onReload: ModuleBus['onReload']
  readonly #core: Core
  readonly #bus: ModuleBus
  readonly #archive: string
  /** Held while the folder is filled or archived, and taken by each call before it goes out. */
  readonly #files = new Lock()
  #callsUnderWay = 0
  /** The files are newer than the archive, and no call since has left it in doubt whether they are whole. */
  #isAhead = false
  #nextArchiveMs = 0

  constructor(core: Core, bus: ModuleBus) {
    this.#core = core
    this.#bus = bus
    this.#archive = walletPaths(core.home).archive
    this.dir = core.workFolder('wallet')
    this.on = bus.on.bind(bus)
    this.onReload = bus.onReload.bind(bus)
    core.background.onStop(() => this.#files.run(() => this.#archiveProgress()))
  }

  /** The wallet asks this first whenever it opens, before it looks at its folder. */
  async methods(module: string): ReturnType<ModuleBus['methods']> {
    if (module === WALLET_MODULE) await this.#files.run(() => this.#fill())
    return this.#bus.methods(module)
  }

  async call(...call: Parameters<ModuleBus['call']>): Promise<unknown> {
    const [module, method] = call
    if (module !== WALLET_MODULE) return this.#bus.call(...call)
    await this.#files.run(async () => {
      await this.#fill()
      this.#callsUnderWay++
    })
    let reply: unknown
    try {
      reply = await this.#bus.call(...call)
    } catch (error) {
      // The module may still be writing, or have died half way.
      this.#isAhead = false
      throw error
    } finally {
      this.#callsUnderWay--
    }
    if (method !== 'save' && method !== 'sync_to_block') return reply
    this.#isAhead = reply === 0
    if (this.#isAhead) await this.#files.run(() => (method === 'save' ? this.#archiveKeys() : this.#archiveIfDue()))
    return reply
  }

  async #fill(): Promise<void> {
    const { background, identity, notices } = this.#core
    background.signal.throwIfAborted()
    if (existsSync(this.dir)) return
    this.#isAhead = false
    const dir = this.#core.workFolder('wallet')
    if (existsSync(this.#archive)) {
      this.#planNextArchive(statSync(this.#archive).size)
      if (await unpackWallet(this.#archive, dir, identity)) return
      const text = `The wallet file ${this.#archive} is damaged. It was set aside, and the wallet is rebuilt from the recovery phrase.`
      notices.emit({ kind: 'wallet', text })
    }
    await mkdir(dir, { mode: 0o700 })
  }

  async #archiveKeys(): Promise<void> {
    await this.#pack()
    // The wallet notes that its file is complete only after the save, so the next archive must not wait.
    this.#nextArchiveMs = 0
  }

  async #archiveIfDue(): Promise<void> {
    if (this.#core.clock.elapsedMs() < this.#nextArchiveMs) return
    await this.#core.background.run('wallet archive', () => this.#archiveProgress())
  }

  async #archiveProgress(): Promise<void> {
    if (!this.#isAhead || this.#callsUnderWay > 0) return
    await this.#pack()
    this.#isAhead = false
  }

  async #pack(): Promise<void> {
    // This fails if the store has ended, and the home may then be another process's.
    await this.#core.store.durable()
    this.#planNextArchive(await packWallet(this.dir, this.#archive, this.#core.identity))
  }

  #planNextArchive(bytes: number): void {
    const intervalMs = Math.max(MIN_ARCHIVE_INTERVAL_MS, (bytes / ARCHIVE_BYTES_A_SECOND) * SECOND_MS)
    this.#nextArchiveMs = this.#core.clock.elapsedMs() + intervalMs
  }
}
