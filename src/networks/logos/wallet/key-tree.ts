import * as z from 'zod'
import { AgentError } from '../../../base/values/errors.ts'
import { type Id, noteId, type ShieldedKeys } from './ids.ts'
import { keysInUse, keysToHold } from './key-spread.ts'
import { jsonReply, type LezModule, successReply, WALLET_MODULE } from './lez-module.ts'
import { idSchema, type Profile } from './port.ts'
import { KNOWN_RELEASES, RELEASES, type ReleaseName } from './releases/releases.ts'

/** Each scan reads the whole chain, so the next one looks for this many times the key pairs that it must. */
const SCAN_AHEAD = 4

const SHALLOW =
  `This ${WALLET_MODULE} does not scan the chain for further keys, so some of the wallet's money would stay unseen. ` +
  'Install a later release.'

const publicReply = jsonReply(z.object({ nonce: z.hex() }))
const keysReply = jsonReply(z.object({ nullifier_public_key: idSchema, viewing_public_key: z.hex() }))

export type WalletKeys = { profile: Profile; keys: ShieldedKeys[] }

/**
 * Makes the keys of a phrase in the open wallet. The module makes them in a fixed order but lists them in none, so
 * their order is learnt by making them one by one. Nothing here saves the wallet.
 */
export class KeyTree {
  readonly #module: LezModule
  readonly #release: ReleaseName

  constructor(module: LezModule, release: ReleaseName) {
    this.#module = module
    this.#release = release
  }

  /** Replaces the wallet with that of `phrase`, with all its notes. `known` are its keys, if it was open before. */
  async restore(phrase: string, known?: WalletKeys): Promise<WalletKeys> {
    const { profile, keys: first } = known ?? (await this.#restoreRoot(phrase))
    let keys = known ? await this.#scan(phrase, known) : first
    let notesBefore = 0
    for (let scanned = first.length; ; ) {
      const notes = (await this.#privateIds()).length - keys.length
      if (notes < notesBefore) throw new AgentError('unsupported', SHALLOW)
      notesBefore = notes
      if (keysInUse(notes) <= scanned) {
        return { profile, keys: await this.extend(keys, Math.max(keysToHold(notes), first.length)) }
      }
      scanned = SCAN_AHEAD * keysInUse(notes)
      keys = await this.#scan(phrase, { profile, keys: await this.extend(keys, scanned) })
    }
  }

  /** `held` must be all the key pairs that the wallet has. */
  async extend(held: readonly ShieldedKeys[], count: number): Promise<ShieldedKeys[]> {
    const keys = [...held]
    while (keys.length < count) {
      keys.push(await this.#keysOf(await this.#module.ask('create_account_private', [], idSchema)))
    }
    return keys
  }

  /** `held` must be all of them that the wallet has, and it must have made no other public account since. */
  async extendClaimable(held: readonly Id[]): Promise<Id[]> {
    const ids = [...held]
    while (ids.length < RELEASES[this.#release].claimableAccounts) ids.push(await this.#newPublic())
    return ids
  }

  async #restoreRoot(phrase: string): Promise<WalletKeys> {
    await this.#restoreStorage(phrase, 1)
    const notes = await this.#privateIds()
    const root = await this.#keysOf(notes[0] ?? '')
    if (!notes.includes(this.#firstAccountOf(root))) {
      const problem = `${WALLET_MODULE} derives private accounts in an unknown way, so payments could not be matched`
      throw new AgentError('unsupported', `${problem}. Install release ${KNOWN_RELEASES}.`)
    }
    const [deposit, signer, feePayer] = [await this.#newPublic(), await this.#newPublic(), await this.#newPublic()]
    const claimable = await this.extendClaimable([])
    return { profile: { dialect: this.#release, ...root, deposit, signer, feePayer, claimable }, keys: [root] }
  }

  /** The module drops the last keys of each kind if the chain has never seen them. Returns the key pairs that are left. */
  async #scan(phrase: string, { profile, keys }: WalletKeys): Promise<ShieldedKeys[]> {
    await this.#restoreStorage(phrase, keys.length)
    const listed = new Set((await this.#module.accounts()).map(({ id }) => id))
    const kept = keys.filter((pair) => listed.has(this.#firstAccountOf(pair)))
    // A used account outlasts a scan, unless the host has lost the depth on its way to the module.
    if (!listed.has(profile.deposit) && keysInUse(listed.size - kept.length) > 1) {
      const { nonce } = await this.#module.ask('get_account_public', [profile.deposit], publicReply)
      if (/[^0]/.test(nonce)) throw new AgentError('unsupported', SHALLOW)
    }
    for (const id of [profile.deposit, profile.signer, profile.feePayer, ...profile.claimable]) {
      if (listed.has(id) || (await this.#newPublic()) === id) continue
      throw new AgentError(
        'unsupported',
        `${WALLET_MODULE} makes accounts in an unknown order. Install ${KNOWN_RELEASES}.`,
      )
    }
    return kept
  }

  /** A restore of depth d derives 2^(d-1) key pairs. */
  async #restoreStorage(phrase: string, keyCount: number): Promise<void> {
    await this.#module.ask('restore_storage', [phrase, '', 1 + Math.ceil(Math.log2(keyCount))], successReply)
  }

  /** Each key pair is listed with this account, though the chain does not have it. */
  #firstAccountOf(keys: ShieldedKeys): Id {
    return noteId({ ...keys, identifier: '00'.repeat(RELEASES[this.#release].identifierBytes) })
  }

  async #keysOf(account: Id): Promise<ShieldedKeys> {
    const keys = await this.#module.ask('get_private_account_keys', [account], keysReply)
    return { npk: keys.nullifier_public_key, vpk: keys.viewing_public_key }
  }

  async #privateIds(): Promise<Id[]> {
    return (await this.#module.accounts()).filter(({ isPublic }) => !isPublic).map(({ id }) => id)
  }

  #newPublic(): Promise<Id> {
    return this.#module.ask('create_account_public', [], idSchema)
  }
}
