import { chmod, mkdir, readdir, readFile, stat, utimes } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import { readTextIfPresent, writePrivateFile } from '../../../base/store/files.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { noteId } from './ids.ts'
import { jsonReply, type LezModule, successReply, WALLET_MODULE } from './lez-module.ts'
import { idSchema, type Profile, profileSchema } from './port.ts'
import { GAS_LIMIT } from './releases/0.5.ts'
import { KNOWN_RELEASES, RELEASES, type ReleaseName } from './releases/releases.ts'
import { withoutCredentials } from './sequencer.ts'

export interface WalletHomeOptions {
  dir: string
  sequencerUrl: string
  phrase(): string
  /** Hears that a damaged wallet file was left as it is, and that a new one is being made from the phrase. */
  onDamage(path: string): void
}

/** The depth of a restore that derives no key below the roots. */
const ROOT_ONLY = 1

const keysReply = jsonReply(z.object({ nullifier_public_key: idSchema, viewing_public_key: z.hex() }))

/** Written once a wallet file is complete. It holds no secret, and losing it costs only a rescan. */
const markerSchema = z.object({ generation: z.int(), profile: profileSchema })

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

  async open(release: ReleaseName, takesStatistics: boolean): Promise<Profile> {
    await mkdir(this.#options.dir, { recursive: true, mode: 0o700 })
    const marker = markerSchema.safeParse(parseOrNothing(await readTextIfPresent(this.#path('profile')))).data
    const latest = await this.#latestGeneration()
    const known = marker?.generation === latest && marker.profile.dialect === release ? marker.profile : undefined
    if ((await this.#module.ask('get_sequencer_addr', [], z.string())) !== '') {
      if (known && (await this.#holds(known.deposit))) return known
      if (await this.#savesHere(latest)) return this.restore(release)
      throw new AgentError(
        'conflict',
        `${WALLET_MODULE} has another wallet open, and holds only one. Reload it, or give the agent its own logoscore.`,
      )
    }
    await writePrivateFile(this.#path('config'), JSON.stringify(configFor(this.#options.sequencerUrl)))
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
    return this.restore(release)
  }

  /**
   * Replaces the open wallet, which must be ours, with the one that the phrase gives. Payments go to the root key pair:
   * a restore of any depth scans for it, and it is then the only one, though listed accounts have no order.
   */
  async restore(release: ReleaseName): Promise<Profile> {
    const module = this.#module
    const newPublic = (): Promise<string> => module.ask('create_account_public', [], idSchema)
    await writePrivateFile(this.#path('profile'), '')
    await module.ask('restore_storage', [this.#options.phrase(), '', ROOT_ONLY], successReply)

    const notes = (await module.accounts()).filter(({ isPublic }) => !isPublic).map(({ id }) => id)
    const keys = await module.ask('get_private_account_keys', [notes[0] ?? ''], keysReply)
    const [npk, vpk] = [keys.nullifier_public_key, keys.viewing_public_key]
    if (!notes.includes(noteId({ npk, vpk, identifier: '00'.repeat(RELEASES[release].identifierBytes) }))) {
      const problem = `${WALLET_MODULE} derives private accounts in an unknown way, so payments could not be matched`
      throw new AgentError('unsupported', `${problem}. Install release ${KNOWN_RELEASES}.`)
    }
    const [deposit, signer, feePayer] = [await newPublic(), await newPublic(), await newPublic()]
    await module.ask('save', [], successReply)
    const generation = await this.#latestGeneration()
    await chmod(this.#storagePath(generation), 0o600)
    const profile = { dialect: release, npk, vpk, deposit, signer, feePayer }
    await writePrivateFile(this.#path('profile'), JSON.stringify({ generation, profile }))
    return profile
  }

  async #holds(id: string): Promise<boolean> {
    return (await this.#module.accounts()).some((account) => account.id === id)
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
function configFor(sequencerUrl: string): object {
  const { url, credentials } = withoutCredentials(sequencerUrl)
  const sequencer = { sequencer_addr: url, basic_auth: credentials }
  return {
    // 0.5.1 reads the first and earlier releases the second. Each ignores the keys that it does not know.
    sequencer,
    sequencers: [sequencer],
    gas_limit: GAS_LIMIT,
    seq_poll_timeout: '12s',
    // A deployment waits this many polls for each of its blocks. The default gives up before the next block is due.
    seq_tx_poll_max_blocks: 50,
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
