import { AgentError } from '../../../../base/values/errors.ts'
import type { Json } from '../../../../base/values/json.ts'
import { ChainReset } from '../../../rail.ts'
import { creationNullifier, type Id, noteId, ZERO_ID } from '../ids.ts'
import { feePayersOf, type Holding, type Profile, type Wallet } from '../port.ts'
import { measure } from '../programs/effects.ts'
import type { BlockHeader, Sequencer } from '../sequencer.ts'
import type { Books } from './books.ts'
import type { Step } from './step.ts'

/** The wallet at one block: its public accounts, and the notes that may have changed. */
export interface View {
  head: BlockHeader
  holdings: Holding[]
  /** Which of the step's hashes is in a block. */
  includedHash?: Id
  /** The present value of what a program step is judged by. */
  measured?: Json
  /** The step's funds went elsewhere: its note is spent, and the note that it would create is not there. */
  overtaken: boolean
}

/** Reads the chain and the wallet, as little of them as it can. */
export class Observer {
  /** Public accounts of ours that cannot be paid yet, on a release that registers them. */
  unregistered: Id[] = []
  readonly #wallet: Wallet
  readonly #sequencer: Sequencer
  readonly #books: Books
  readonly #known = new Set<Id>()
  /** The opening of the wallet in which every unspent note was last read. */
  #verified: Profile | undefined

  constructor(wallet: Wallet, sequencer: Sequencer, books: Books) {
    this.#wallet = wallet
    this.#sequencer = sequencer
    this.#books = books
  }

  /** Makes the next look read every unspent note. */
  distrust(): void {
    this.#verified = undefined
    this.#known.clear()
  }

  /** Returns nothing if no block has come since the last look. `isJustRestored` has each new block read thoroughly. */
  async look(profile: Profile, step: Step | undefined, isJustRestored: boolean): Promise<View | undefined> {
    const thorough = this.#verified !== profile
    const height = await this.#sequencer.height()
    // A repeated deployment is in a block already, and makes no new one.
    if (!thorough && (!step || step.guard) && height === this.#books.head.get()?.height) return undefined
    if (thorough) await this.#sequencer.assertFits(profile.dialect)
    // Public accounts are read at the head, and notes in a wallet that any module can sync. The view is of one block
    // only if neither moved meanwhile.
    let before = await this.#publicHoldings(profile)
    for (;;) {
      await this.assertSameChain(profile)
      const view = await this.#read(step, thorough || isJustRestored)
      const after = await this.#publicHoldings(profile)
      if (!differ(before, after) && (await this.#wallet.syncedHeight()) === view.head.height) {
        this.#verified = profile
        return { ...view, holdings: [...after, ...view.holdings] }
      }
      before = after
    }
  }

  /** Whether the account is as the books have it. Only someone else with our keys can make it differ. */
  async confirms(holding: Holding): Promise<boolean> {
    const { id, isPublic, balance, nonce } = holding
    const found = isPublic ? await this.#sequencer.account(id) : await this.#wallet.note(id)
    return found.nonce === nonce && found.balance === balance
  }

  /** A chain that the wallet does not fit is not called reset, for there is no starting over on it. */
  async assertSameChain({ dialect }: Profile): Promise<void> {
    const known = this.#books.head.get()
    const read = Math.max(known?.height ?? 0, await this.#wallet.syncedHeight())
    const isLongEnough = (await this.#sequencer.height()) >= read
    if (isLongEnough && (!known || (await this.#sequencer.header(known.height))?.hash === known.hash)) return
    await this.#sequencer.assertFits(dialect)
    const before = this.#books.profile.get()?.dialect ?? dialect
    const cause =
      before === dialect ? 'a chain reset' : `a chain reset, and a change from lez_core ${before} to ${dialect}`
    throw new ChainReset(
      `Spending has stopped after ${cause}: the sequencer lacks blocks that the wallet has read. ` +
        'If it is the right sequencer, `agent call wallet.rescan` starts over on the new chain.',
    )
  }

  async #read(step: Step | undefined, thorough: boolean): Promise<View> {
    let includedHash: Id | undefined
    for (const hash of step?.hashes ?? []) if (await this.#sequencer.isIncluded(hash)) includedHash = hash
    const measured = step?.act.kind === 'program' ? await measure(this.#sequencer, step.act.effect) : undefined
    const head = await this.#sequencer.header(await this.#sequencer.height())
    if (!head) throw new AgentError('unavailable', 'The sequencer has no blocks yet. Wait for its first one.')
    await this.#wallet.syncTo(head.height)

    // Only we can change a note of ours, so one that is known is read again only with a reason.
    const again = new Set([...(thorough ? this.#books.unspentNoteIds() : []), ...(step?.touches ?? [])])
    const holdings: Holding[] = []
    for (const id of await this.#wallet.noteIds()) {
      if (this.#isKnown(id) && !again.has(id)) continue
      const note = await this.#wallet.note(id)
      // A key's first account is listed before it exists.
      if (note.nonce > 0n || note.balance > 0n) holdings.push(note)
    }
    const overtaken = step !== undefined && !includedHash && (await this.#isOvertaken(step, holdings, head))
    return { head, holdings, includedHash, measured, overtaken }
  }

  async #isOvertaken(
    { act, guard, final, afterBlock }: Step,
    holdings: Holding[],
    head: BlockHeader,
  ): Promise<boolean> {
    const isSpent = holdings.some(({ id, nonce }) => id === guard?.id && String(nonce) !== guard.nonce)
    if (!final || !isSpent || act.kind !== 'transfer' || !('invoice' in act.to)) return false
    return !(await this.#sequencer.find(creationNullifier(noteId(act.to.invoice)), afterBlock + 1, head.height))
  }

  #isKnown(id: Id): boolean {
    if (!this.#known.has(id) && this.#books.get(id)) this.#known.add(id)
    return this.#known.has(id)
  }

  async #publicHoldings(profile: Profile): Promise<Holding[]> {
    const ids = [profile.deposit, profile.signer, ...feePayersOf(profile)]
    const accounts = await Promise.all(ids.map(async (id) => ({ id, ...(await this.#sequencer.account(id)) })))
    this.unregistered = accounts.filter(({ owner }) => owner === ZERO_ID).map(({ id }) => id)
    return accounts.map(({ id, balance, nonce }) => ({ id, isPublic: true, balance, nonce }))
  }
}

function differ(before: Holding[], after: Holding[]): boolean {
  return before.some(({ balance, nonce }, index) => balance !== after[index]?.balance || nonce !== after[index]?.nonce)
}
