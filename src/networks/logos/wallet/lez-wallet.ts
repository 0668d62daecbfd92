import * as z from 'zod'
import { AgentError } from '../../../base/values/errors.ts'
import type { ModuleBus } from '../bus.ts'
import { amountHex, fromHex, fromLittleEndian, type Id, isHex } from './ids.ts'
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

const balanceReply = z.string().regex(/^\d+$/).transform(BigInt)
const noteReply = jsonReply(z.object({ nonce: z.hex().length(32), program_owner: idSchema.optional() }))

/** The wallet in the stock `lez_core` module. */
export class LezWallet implements Wallet {
  readonly #options: LezWalletOptions
  readonly #module: LezModule
  readonly #home: WalletHome
  #profile: Profile | undefined
  #transferProgram: Id | undefined

  constructor(options: LezWalletOptions) {
    this.#options = options
    this.#module = new LezModule(options.bus, options.stopping)
    this.#home = new WalletHome(this.#module, options)
    const stopListening = options.bus.onReload(WALLET_MODULE, () => {
      this.#profile = undefined
    })
    options.stopping.addEventListener('abort', stopListening)
  }

  async open(): Promise<Profile> {
    if (this.#profile) return this.#profile
    const { release, takesStatistics } = detectRelease(await this.#options.bus.methods(WALLET_MODULE))
    this.#profile = await this.#home.open(release, takesStatistics)
    return this.#profile
  }

  async rescan(): Promise<void> {
    this.#profile = undefined
    const { dialect: release } = await this.open()
    this.#profile = undefined
    this.#profile = await this.#home.restore(release)
  }

  syncedHeight(): Promise<number> {
    return this.#reopenOnFailure(this.#module.ask('get_last_synced_block', [], z.int()))
  }

  async syncTo(height: number): Promise<void> {
    for (let synced = await this.syncedHeight(); synced < height; ) {
      synced = Math.min(height, synced + BLOCKS_A_SYNC)
      await this.#reopenOnFailure(this.#module.ask('sync_to_block', [synced], successReply))
    }
  }

  async noteIds(): Promise<Id[]> {
    const accounts = await this.#reopenOnFailure(this.#module.accounts())
    if (!accounts.some(({ id }) => id === this.#profile?.deposit)) {
      this.#profile = undefined
      throw new AgentError('unavailable', `${WALLET_MODULE} does not list the agent's accounts. Reload that module.`)
    }
    return accounts.filter(({ isPublic }) => !isPublic).map(({ id }) => id)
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
    const mustSign = accounts.map((id) => id === profile.signer)
    const last = releaseOf(profile).lastCallArguments(profile.feePayer)
    return this.#submit('send_generic_public_transaction', [accounts, mustSign, instruction, program, ...last])
  }

  async deploy(binary: Uint8Array, accounts: readonly Id[]): Promise<Submission> {
    const profile = await this.open()
    const args = releaseOf(profile).deployment.arguments(binary, accounts, profile.feePayer)
    return this.#submit('send_program_deployment_transaction', args)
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
      this.#profile = undefined
      throw error
    }
  }
}
