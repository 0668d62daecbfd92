import { mkdir, readdir, readFile, stat, utimes, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import { readTextIfPresent } from '../../store/files.ts'
import { AgentError } from '../../values/errors.ts'
import { noteId } from './ids.ts'
import { idReply, jsonReply, type LezModule, successReply, WALLET_MODULE } from './lez-module.ts'
import { type Dialect, GAS_LIMIT, IDENTIFIER_BYTES, type Profile } from './port.ts'

export interface WalletHomeOptions {
  dir: string
  sequencerUrl: string
  phrase(): string
  /** Hears that a damaged wallet file was left as it is, and that a new one is being made from the phrase. */
  onDamage(path: string): void
}

/** Four keys of each kind: the root, and the three that a profile uses. */
const RESTORE_DEPTH = 3

const keysReply = jsonReply(z.object({ nullifier_public_key: idReply, viewing_public_key: z.hex() }))

/** Written once a wallet file is complete. It holds no secret, and losing it costs only a rescan. */
const markerSchema = z.object({
  generation: z.int(),
  profile: z.object({
    dialect: z.enum(['0.4', '0.5']),
    npk: idReply,
    vpk: z.hex(),
    deposit: idReply,
    signer: idReply,
    feePayer: idReply,
  }),
})

/**
 * Gets the module to hold the wallet of our recovery phrase. Wallet files are numbered, and a new wallet always takes
 * a new number, so that no file is ever made over another.
 */
export class WalletHome {
  readonly #module: LezModule
  readonly #options: WalletHomeOptions

  constructor(module: LezModule, options: WalletHomeOptions) {
    this.#module = module
    this.#options = options
  }

  async open(dialect: Dialect, takesStatistics: boolean): Promise<Profile> {
    await mkdir(this.#options.dir, { recursive: true, mode: 0o700 })
    const marker = markerSchema.safeParse(parseOrNothing(await readTextIfPresent(this.#path('profile')))).data
    const latest = await this.#latestGeneration()
    const known = marker?.generation === latest && marker.profile.dialect === dialect ? marker.profile : undefined
    if ((await this.#module.ask('get_sequencer_addr', [], z.string())) !== '') {
      if (known && (await this.#holds(known.deposit))) return known
      if (await this.#savesHere(latest)) return this.restore(dialect)
      throw new AgentError(
        'conflict',
        `${WALLET_MODULE} has another wallet open, and holds only one. Reload it, or give the agent its own logoscore.`,
      )
    }
    await writeFile(this.#path('config'), JSON.stringify(configFor(dialect, this.#options.sequencerUrl)))
    const paths = (generation: number): string[] => [
      this.#path('config'),
      this.#storagePath(generation),
      ...(takesStatistics ? [this.#path('statistics')] : []),
    ]
    if (known) {
      if (parseOrNothing(await readFile(this.#storagePath(latest), 'utf8')) !== undefined) {
        await this.#module.ask('open', paths(latest), successReply)
        return known
      }
      this.#options.onDamage(this.#storagePath(latest))
    }
    // The module reopens only unencrypted storage, so the password is empty.
    await this.#module.ask('create_new', [...paths(latest + 1), ''], z.string().min(1))
    return this.restore(dialect)
  }

  /** Replaces the open wallet, which must be ours, with the one that the phrase gives. */
  async restore(dialect: Dialect): Promise<Profile> {
    const module = this.#module
    const restoreTo = (depth: number): Promise<0> =>
      module.ask('restore_storage', [this.#options.phrase(), '', depth], successReply)
    const newPublic = (): Promise<string> => module.ask('create_account_public', [], idReply)
    await writeFile(this.#path('profile'), '')

    // Listed accounts have no order. Only in a wallet with none yet do the first ones show which they are.
    await restoreTo(1)
    const first = await module.ask('create_account_private', [], idReply)
    const keys = await module.ask('get_private_account_keys', [first], keysReply)
    const [npk, vpk] = [keys.nullifier_public_key, keys.viewing_public_key]
    if (noteId({ npk, vpk, identifier: '00'.repeat(IDENTIFIER_BYTES[dialect]) }) !== first) {
      const problem = `${WALLET_MODULE} derives private accounts in an unknown way, so payments could not be matched`
      throw new AgentError('unsupported', `${problem}. Install release 0.4 or 0.5.`)
    }
    const [deposit, signer, feePayer] = [await newPublic(), await newPublic(), await newPublic()]

    // This finds the notes of those keys, and then drops the keys that the chain has never seen.
    await restoreTo(RESTORE_DEPTH)
    if (!(await this.#holdsKey(npk)) && (await module.ask('create_account_private', [], idReply)) !== first) {
      throw notRestored()
    }
    for (const id of [deposit, signer, feePayer]) {
      if (!(await this.#holds(id)) && (await newPublic()) !== id) throw notRestored()
    }
    await module.ask('save', [], successReply)
    const profile = { dialect, npk, vpk, deposit, signer, feePayer }
    await writeFile(this.#path('profile'), JSON.stringify({ generation: await this.#latestGeneration(), profile }))
    return profile
  }

  async #holds(id: string): Promise<boolean> {
    return (await this.#module.accounts()).some((account) => account.id === id)
  }

  async #holdsKey(npk: string): Promise<boolean> {
    for (const { id, isPublic } of await this.#module.accounts()) {
      const keys = isPublic ? undefined : await this.#module.ask('get_private_account_keys', [id], keysReply)
      if (keys?.nullifier_public_key === npk) return true
    }
    return false
  }

  /** The module cannot say which file it has open. A save shows it, and harms nobody else's wallet. */
  async #savesHere(latest: number): Promise<boolean> {
    if (latest > 0) await utimes(this.#storagePath(latest), 0, 0)
    await this.#module.ask('save', [], successReply)
    const saved = await this.#latestGeneration()
    return saved > 0 && (await stat(this.#storagePath(saved))).mtimeMs > 0
  }

  async #latestGeneration(): Promise<number> {
    const names = await readdir(this.#options.dir)
    return Math.max(0, ...names.map((name) => Number(/^storage-(\d+)\.json$/.exec(name)?.[1] ?? 0)))
  }

  #storagePath(generation: number): string {
    return this.#path(`storage-${generation}`)
  }

  #path(name: string): string {
    return join(this.#options.dir, `${name}.json`)
  }
}

/** Always written: for a missing file the module makes one that points at the public testnet. */
function configFor(dialect: Dialect, url: string): object {
  const sequencer = { sequencer_addr: url }
  return {
    ...(dialect === '0.4' ? { sequencers: [sequencer] } : { sequencer, gas_limit: GAS_LIMIT }),
    seq_poll_timeout: '12s',
    seq_tx_poll_max_blocks: 5,
    seq_poll_max_retries: 5,
    seq_block_poll_max_amount: 100,
  }
}

function parseOrNothing(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '')
  } catch {
    return undefined
  }
}

function notRestored(): AgentError {
  return new AgentError('unsupported', `${WALLET_MODULE} gave other accounts for the same phrase. Install 0.4 or 0.5.`)
}
