import { chmod, mkdir, readdir, readFile, stat, utimes } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import { readTextIfPresent, writePrivateFile } from '../../../base/store/files.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { keysInUse, keysToHold } from './key-spread.ts'
import { KeyTree, type WalletKeys } from './key-tree.ts'
import { type LezModule, successReply, WALLET_MODULE } from './lez-module.ts'
import { idSchema, profileSchema } from './port.ts'
import { GAS_LIMIT } from './releases/0.5.ts'
import type { ModuleRelease, ReleaseName } from './releases/releases.ts'
import { withoutCredentials } from './sequencer.ts'

/** The one that was given, or the choice of one by the module's release. */
export type SequencerUrl = string | ((release: ModuleRelease) => string)

export function urlFor(given: SequencerUrl, release: ModuleRelease): string {
  return typeof given === 'string' ? given : given(release)
}

export interface WalletHomeOptions {
  dir: string
  sequencerUrl: SequencerUrl
  phrase(): string
  /** Hears that a damaged wallet file was left as it is, and that a new one is being made from the phrase. */
  onDamage(path: string): void
}

/** A sequencer refuses a reply over 10 MiB. So many blocks of 1 MiB fit in one, and a restore cannot ask for fewer. */
const BLOCKS_A_REQUEST = 7

/** Written once a wallet file is complete. It holds no secret, and losing it costs only a rescan. */
const markerSchema = z.object({
  generation: z.int(),
  profile: profileSchema,
  /** Absent if the wallet has only ever had its root key pair. */
  keys: z.array(z.object({ npk: idSchema, vpk: z.hex() })).optional(),
})
type Marker = z.infer<typeof markerSchema>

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

  async open(release: ReleaseName, takesStatistics: boolean): Promise<WalletKeys> {
    await mkdir(this.#options.dir, { recursive: true, mode: 0o700 })
    const marker = markerSchema.safeParse(parseOrNothing(await readTextIfPresent(this.#path('profile')))).data
    const latest = await this.#latestGeneration()
    const known = marker?.generation === latest && marker.profile.dialect === release ? marker : undefined
    if ((await this.#module.ask('get_sequencer_addr', [], z.string())) !== '') {
      if (known && (await this.#holds(known.profile.deposit))) return this.#complete(known)
      if (await this.#savesHere(latest)) return this.restore(release)
      throw new AgentError(
        'conflict',
        `${WALLET_MODULE} has another wallet open, and holds only one. Reload it, or give the agent its own logoscore.`,
      )
    }
    await writePrivateFile(this.#path('config'), JSON.stringify(configFor(urlFor(this.#options.sequencerUrl, release))))
    const paths = (generation: number): string[] => [
      this.#path('config'),
      this.#storagePath(generation),
      ...(takesStatistics ? [this.#path('statistics')] : []),
    ]
    if (known) {
      if (parseOrNothing(await readFile(this.#storagePath(latest), 'utf8')) !== undefined) {
        await this.#module.ask('open', paths(latest), successReply)
        return this.#complete(known)
      }
      this.#options.onDamage(this.#storagePath(latest))
    }
    // The module reopens only unencrypted storage, so the password is empty.
    await this.#module.ask('create_new', [...paths(latest + 1), ''], z.string().min(1))
    return this.restore(release)
  }

  /** Replaces the open wallet, which must be ours, with the one that the phrase gives. */
  restore(release: ReleaseName, known?: WalletKeys): Promise<WalletKeys> {
    return this.#change(release, (tree) => tree.restore(this.#options.phrase(), known))
  }

  /** Gives the wallet the key pairs that so many notes call for. */
  async keepUp(held: WalletKeys, notes: number): Promise<WalletKeys> {
    const { profile, keys } = held
    if (keys.length >= keysToHold(notes)) return held
    // Blocks have been read without key pairs that a copy of this wallet may have handed out by then.
    if (keys.length < keysInUse(notes)) return this.restore(profile.dialect, held)
    return this.#change(profile.dialect, async (tree) => ({
      profile,
      keys: await tree.extend(keys, keysToHold(notes)),
    }))
  }

  async #complete({ profile, keys }: Marker): Promise<WalletKeys> {
    if (keys) return { profile, keys }
    const notes = (await this.#module.accounts()).filter(({ isPublic }) => !isPublic).length - 1
    return this.#change(profile.dialect, async (tree) => ({
      profile: { ...profile, claimable: await tree.extendClaimable([]) },
      keys: await tree.extend([{ npk: profile.npk, vpk: profile.vpk }], keysToHold(notes)),
    }))
  }

  /** The marker is void meanwhile, so a change that is cut short leads to a restore. */
  async #change(release: ReleaseName, work: (tree: KeyTree) => Promise<WalletKeys>): Promise<WalletKeys> {
    await writePrivateFile(this.#path('profile'), '')
    const made = await work(new KeyTree(this.#module, release))
    await this.#module.ask('save', [], successReply)
    const generation = await this.#latestGeneration()
    await chmod(this.#storagePath(generation), 0o600)
    await writePrivateFile(this.#path('profile'), JSON.stringify({ generation, ...made }))
    return made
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
    seq_block_poll_max_amount: BLOCKS_A_REQUEST,
  }
}

function parseOrNothing(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '')
  } catch {
    return undefined
  }
}
