import * as z from 'zod'
import { AgentError, hasCode } from '../../../base/values/errors.ts'
import type { ModuleBus } from '../bus.ts'
import { amountHex, fromHex, fromLittleEndian, type Id, isHex } from './ids.ts'
import type { KeySpread } from './key-spread.ts'
import type { WalletKeys } from './key-tree.ts'
import { detectRelease, jsonReply, LezModule, successReply, WALLET_MODULE } from './lez-module.ts'
import {
  type AccountRef,
  type Destination,
  type Holding,
  idSchema,
  type Profile,
  releaseOf,
  type Submission,
  type Wallet,
} from './port.ts'
import type { Sequencer } from './sequencer.ts'
import { WalletHome, type WalletHomeOptions } from './wallet-home.ts'

export type LezWalletOptions = WalletHomeOptions & { bus: ModuleBus; sequencer: Sequencer; stopping: AbortSignal }

const BLOCKS_A_SYNC = 100
/** The module's code for any failed sync, such as one whose blocks do not fit in the sequencer's reply. */
const SYNC_FAILED = 13

const balanceReply = z.string().regex(/^\d+$/).transform(BigInt)
const noteReply = jsonReply(z.object({ nonce: z.hex().length(32), program_owner: idSchema.optional() }))

/** The wallet in the stock `lez_core` module. */
export class LezWallet implements Wallet {
  readonly #options: LezWalletOptions
  readonly #module: LezModule
  readonly #home: WalletHome
  #opened: WalletKeys | undefined
  #spread: KeySpread = { keys: [], notes: 0 }
  #transferProgram: Id | undefined

  constructor(options: LezWalletOptions) {
    this.#options = options
    this.#module = new LezModule(options.bus, options.stopping)
    this.#home = new WalletHome(this.#module, options)
    const stopListening = options.bus.onReload(WALLET_MODULE, () => {
      this.#opened = undefined
    })
    options.stopping.addEventListener('abort', stopListening)
  }

  async open(): Promise<Profile> {
    return (await this.#open()).profile
  }

  async rescan(): Promise<void> {
    this.#opened = undefined
    const known = await this.#open()
    this.#opened = undefined
    this.#opened = await this.#home.restore(known.profile.dialect, { ...known, profile: { ...known.profile } })
  }

  syncedHeight(): Promise<number> {
    return this.#reopenOnFailure(this.#module.ask('get_last_synced_block', [], z.int()))
  }

  async syncTo(height: number): Promise<void> {
    let blocks = BLOCKS_A_SYNC
    for (let synced = await this.syncedHeight(); synced < height; ) {
      const target = Math.min(height, synced + blocks)
      const reply = target - synced > 1 ? z.literal([0, SYNC_FAILED]) : successReply
      const code = await this.#reopenOnFailure(this.#module.ask<number>('sync_to_block', [target], reply))
      blocks = code === 0 ? Math.min(BLOCKS_A_SYNC, 2 * blocks) : Math.floor((target - synced) / 2)
      if (code !== 0) continue
      synced = target
      // The notes so far may call for more key pairs, which the next blocks must be read with.
      if (synced < height) await this.noteIds()
    }
  }

  async noteIds(): Promise<Id[]> {
    const opened = this.#opened
    const accounts = await this.#reopenOnFailure(this.#module.accounts())
    if (!opened || !accounts.some(({ id }) => id === opened.profile.deposit)) {
      this.#opened = undefined
      throw new AgentError('unavailable', `${WALLET_MODULE} does not list the agent's accounts. Reload that module.`)
    }
    const ids = accounts.filter(({ isPublic }) => !isPublic).map(({ id }) => id)
    // Each key pair is listed with one account that is no note.
    const notes = Math.max(0, ids.length - opened.keys.length)
    const kept = await this.#reopenOnFailure(this.#home.keepUp(opened, notes))
    if (kept === opened) {
      this.#spread = { keys: opened.keys, notes }
      return ids
    }
    if (this.#opened === opened) this.#opened = kept
    return this.noteIds()
  }

  keySpread(): KeySpread {
    return this.#spread
  }

  async note(id: Id): Promise<Holding> {
    const balance = await this.#reopenOnFailure(this.#module.ask('get_balance', [id, false], balanceReply))
    const { nonce, program_owner: owner } = await this.#module.ask('get_account_private', [id], noteReply)
    const spendable = owner === undefined || balance === 0n || owner === (await this.#transferProgramId())
    return { id, isPublic: false, balance: spendable ? balance : 0n, nonce: fromLittleEndian(fromHex(nonce)) }
  }

  async transfer(from: AccountRef, to: Destination, amount: bigint): Promise<Submission> {
    const { identifierBytes } = releaseOf(await this.open())
    const fromKind = from.isPublic ? 'transfer_shielded' : 'transfer_private'
    if ('invoice' in to) {
      const { npk, vpk, identifier } = to.invoice
      // The module would silently put a random identifier in its place, and a retry would then pay twice.
      if (!isHex(identifier, identifierBytes)) {
        return { outcome: 'refused', reason: 'the payment identifier is for another LEZ release' }
      }
      const keys = JSON.stringify({ nullifier_public_key: npk, viewing_public_key: vpk, identifier })
      return this.#submit(fromKind, [from.id, keys, amountHex(amount)])
    }
    const toPublic = from.isPublic ? 'transfer_public' : 'transfer_deshielded'
    return this.#submit(to.isPublic ? toPublic : `${fromKind}_owned`, [from.id, to.id, amountHex(amount)])
  }

  register(account: Id): Promise<Submission> {
    return this.#submit('register_public_account', [account])
  }

  async newPublicAccount(): Promise<Id> {
    const id = await this.#reopenOnFailure(this.#module.ask('create_account_public', [], idSchema))
    await this.#module.ask('save', [], successReply)
    return id
  }

  async call(program: Id, accounts: readonly Id[], instruction: Uint8Array): Promise<Submission> {
    const profile = await this.open()
    const mustSign = accounts.map((id) => id === profile.signer || profile.claimable.includes(id))
    const last = releaseOf(profile).lastCallArguments(profile.feePayer)
    return this.#submit('send_generic_public_transaction', [accounts, mustSign, instruction, program, ...last])
  }

  async deploy(binary: Uint8Array, accounts: readonly Id[]): Promise<Submission> {
    const profile = await this.open()
    const args = releaseOf(profile).deployment.arguments(binary, accounts, profile.feePayer)
    return this.#submit('send_program_deployment_transaction', args)
  }

  async #open(): Promise<WalletKeys> {
    if (this.#opened) return this.#opened
    const { release, takesStatistics } = detectRelease(await this.#options.bus.methods(WALLET_MODULE))
    try {
      this.#opened = await this.#home.open(release, takesStatistics)
      return this.#opened
    } catch (error) {
      // The module says only that it failed, and the cause is often its chain.
      if (hasCode(error, 'unavailable')) await this.#options.sequencer.assertFits(release)
      throw error
    }
  }

  #submit(method: string, args: unknown[]): Promise<Submission> {
    return this.#reopenOnFailure(this.#module.submit(method, args))
  }

  async #transferProgramId(): Promise<Id> {
    this.#transferProgram ??= (await this.#options.sequencer.programs()).authenticated_transfer
    if (this.#transferProgram) return this.#transferProgram
    throw new AgentError('unsupported', `The sequencer runs another LEZ release than ${WALLET_MODULE}. Match them.`)
  }

  /** After any failure the module may be another one, with no wallet open. */
  async #reopenOnFailure<Value>(call: Promise<Value>): Promise<Value> {
    try {
      return await call
    } catch (error) {
      this.#opened = undefined
      throw error
    }
  }
}
