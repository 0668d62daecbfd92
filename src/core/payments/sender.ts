import { DAY_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { creationNullifier, deploymentHash, fromHex, type Id, noteId } from '../../networks/logos/wallet/ids.ts'
import { type Holding, type Profile, segmentCount, type Wallet } from '../../networks/logos/wallet/port.ts'
import type { Sequencer } from '../../networks/logos/wallet/sequencer.ts'
import type { Accountant, Records } from './accountant.ts'
import { measure } from './effects.ts'
import { type Entry, isPending } from './entry.ts'
import type { Observer } from './observer.ts'
import { type Plan, plan, voidLabel } from './plan.ts'
import { type Act, idOf, ownInvoice, type Step, submitStep } from './step.ts'

export type SenderParts = Records & {
  wallet: Wallet
  sequencer: Sequencer
  observer: Observer
  accountant: Accountant
  /** How long a transaction may be absent from the chain before it is taken for dropped. It doubles with each try. */
  patienceMs: number
  /** Applies the limits again, and returns whether the entry is now held. */
  holdIfOverLimit(entry: Entry): boolean
}

const MAX_TRIES = 3
/** Counts the tries with no answer too: a transaction that ends the wallet's process each time never gets one. */
const MAX_SENDS = 10
/** How often, for each try at registering the signer, a call that waits for it takes its turn again. */
const LOOKS_A_TRY = 10
/** Strangers can keep paying into the signer's account, and each time it must be emptied before a call. */
const MAX_MOVES_BEFORE_PROGRAM = 100
/** About a week of the public chain. */
export const RECENT_BLOCKS = 10_000

/** Takes the journal's spends to the chain, one transaction at a time. */
export class Sender {
  readonly progress = new Emitter<{ key: string; stage: string }>()
  /** Whether the wallet is working on a transaction, and so answers nothing else. */
  proving = false
  readonly #parts: SenderParts
  #sentAtMs: number
  #registeredAtMs = -Infinity

  constructor(parts: SenderParts) {
    this.#parts = parts
    this.#sentAtMs = parts.core.clock.elapsedMs()
  }

  /** Does the next thing that is due, on books that are up to date. Returns whether there was any. */
  async advance(profile: Profile): Promise<boolean> {
    const { core, journal, step } = this.#parts
    if (await this.#register()) return true
    if (core.config.paused.get()) return false
    const underWay = step.get()
    if (underWay) return this.#follow(underWay)
    const entry = journal.next()
    return entry !== undefined && (entry.state === 'queued' ? this.#admit(entry) : this.#begin(profile, entry))
  }

  async #register(): Promise<boolean> {
    const { core, observer, wallet, patienceMs } = this.#parts
    if (observer.unregistered.length === 0 || core.clock.elapsedMs() - this.#registeredAtMs < patienceMs) return false
    this.#registeredAtMs = core.clock.elapsedMs()
    for (const id of observer.unregistered) await wallet.register(id)
    return true
  }

  /** After a restore, the agent that was lost may have made this very spend. */
  async #admit(entry: Entry): Promise<boolean> {
    const { core, books, journal, holdIfOverLimit } = this.#parts
    const gap = books.gap.get()
    const predatesGap = gap !== undefined && entry.id <= gap.lastEntry
    if (gap && (predatesGap || core.clock.now() - gap.foundAtMs < DAY_MS)) {
      const firstBlock = Math.max(gap.firstBlock, gap.lastBlock - RECENT_BLOCKS)
      if (await this.#endIfUsed(entry, firstBlock, gap.lastBlock)) return true
    }
    if (journal.find(entry.key)?.state !== 'queued') return true
    if (!(predatesGap && holdIfOverLimit(entry))) journal.begin(entry)
    return true
  }

  async #begin(profile: Profile, entry: Entry): Promise<boolean> {
    const { core, books, journal, observer, accountant, patienceMs } = this.#parts
    const { action } = entry
    const means = { books, profile, ownInvoice: (label: string) => ownInvoice(core.identity, profile, label) }
    const next = plan(entry, means)
    const isProgram = action.kind === 'call' || action.kind === 'deploy'
    if (isProgram && (next.next === 'done' || entry.id <= (books.gap.get()?.lastEntry ?? 0))) {
      const message = 'It may have run before the agent was restored. Check the program, then ask again if need be.'
      journal.end(entry, 'failed', { code: 'interrupted', message })
      return true
    }
    if (next.next === 'done') {
      journal.execute(entry, { amount: entry.amount, fee: 0n }, undefined)
      return true
    }
    if (next.next === 'short' || this.#isLate(entry) || (isProgram && entry.moves > MAX_MOVES_BEFORE_PROGRAM)) {
      accountant.giveUp(entry, 'The wallet could not bring the funds together. Nothing was paid. See `agent balance`.')
      return true
    }
    if (
      action.kind === 'call' &&
      action.accounts.includes(profile.signer) &&
      observer.unregistered.includes(profile.signer)
    ) {
      if (entry.round < MAX_TRIES * LOOKS_A_TRY) journal.requeue(entry, patienceMs / LOOKS_A_TRY)
      else accountant.giveUp(entry, "The agent's signer could not be registered on the chain. Nothing was spent.")
      return true
    }

    await observer.assertSameChain()
    const { guard, ...details } =
      next.next === 'transfer' ? transferStep(entry, next) : await this.#programStep(profile, entry)
    if (guard && !(await observer.confirms(guard))) {
      observer.distrust()
      return true
    }
    if (journal.find(entry.key)?.state !== 'sending' || core.config.paused.get()) return true
    if (!details.final) journal.countMove(entry)
    const voidTo = means.ownInvoice(voidLabel(guard?.id ?? '', guard?.nonce ?? 0n))
    await this.#send(entry, {
      ...details,
      key: entry.key,
      afterBlock: books.mark.get()?.height ?? 0,
      guard: guard && { id: guard.id, isPublic: guard.isPublic, nonce: String(guard.nonce) },
      touches: [...details.touches, noteId(voidTo)],
      ...{ voidTo, voiding: false, sends: 0, answers: 0, taken: { amount: '0', fee: '0' } },
    })
    return true
  }

  async #programStep(profile: Profile, { action }: Entry): Promise<StepDetails> {
    const { books, sequencer } = this.#parts
    const { dialect, signer, feePayer } = profile
    const signs = action.kind === 'call' && action.accounts.includes(signer)
    const touches = [...(signs ? [signer] : []), ...(dialect === '0.5' ? [feePayer] : [])]
    const binary = action.kind === 'deploy' ? fromHex(action.binary) : undefined
    const accounts = binary && dialect === '0.5' ? await this.#unusedAccounts(1 + segmentCount(binary)) : []
    const effect =
      action.kind === 'call'
        ? { program: action.program, accounts: action.accounts, postcondition: action.postcondition }
        : { accounts: accounts.slice(0, 1) }
    return {
      act: { kind: 'program', effect, before: await measure(sequencer, effect), accounts },
      final: true,
      guard: touches[0] === undefined ? undefined : books.get(touches[0]),
      touches,
      hashes: binary && dialect === '0.4' ? [deploymentHash(binary)] : [],
    }
  }

  /** A wallet that was rebuilt from the phrase offers the accounts of earlier deployments again. */
  async #unusedAccounts(count: number): Promise<Id[]> {
    const accounts: Id[] = []
    while (accounts.length < count) {
      const id = await this.#parts.wallet.newPublicAccount()
      const { nonce, balance, data } = await this.#parts.sequencer.account(id)
      if (nonce + balance === 0n && Object.keys(data).length === 0) accounts.push(id)
    }
    return accounts
  }

  /** Once a step has been absent for too long: sends it again, or makes sure that it can never land. */
  async #follow(step: Step): Promise<boolean> {
    const { core, books, journal, accountant, patienceMs } = this.#parts
    // With no answer at all, the wallet may never have been asked.
    const waitMs =
      step.answers === 0 && step.act.kind === 'transfer'
        ? patienceMs / 5
        : patienceMs * 2 ** Math.min(Math.max(step.answers - 1, 0), 5)
    if (core.clock.elapsedMs() - this.#sentAtMs < waitMs) return false
    const entry = journal.find(step.key) as Entry
    if (step.final && step.answers > 0 && !step.voiding) {
      const height = books.mark.get()?.height ?? 0
      // A refund that is back for another round would never end if its identifier was used up long ago.
      const firstBlock = entry.round > 0 ? 1 : Math.min(height - RECENT_BLOCKS, books.gap.get()?.firstBlock ?? Infinity)
      if (await this.#endIfUsed(entry, firstBlock, height)) return true
    }
    // The wallet takes a fresh nonce for each public transaction, so a signed one could land twice if it were repeated.
    const repeatable = step.act.kind === 'transfer' || (entry.action.kind === 'deploy' && !step.guard)
    const hasTriesLeft = step.answers < MAX_TRIES && step.sends < MAX_SENDS
    const retry = repeatable && !step.voiding && hasTriesLeft && isPending(entry.state) && !this.#isLate(entry)
    if (retry || step.guard) {
      await this.#send(entry, { ...step, voiding: !retry })
    } else {
      this.#parts.step.set(undefined)
      accountant.giveUp(entry, 'It was not seen on the chain. It carried no money, so nothing was spent.')
    }
    return true
  }

  async #send(entry: Entry, planned: Step): Promise<void> {
    const { core, books, wallet, observer, accountant, step: cell } = this.#parts
    const step = { ...planned, sends: planned.sends + 1 }
    const { guard, voiding, act } = step
    cell.set(step)
    await core.store.durable()
    const work = voiding
      ? 'taking back a dropped transaction'
      : step.final
        ? 'proving'
        : 'proving a move between its own accounts'
    this.proving = true
    this.progress.emit({ key: entry.key, stage: act.kind === 'program' && !voiding ? 'submitting' : work })
    const submitting =
      voiding && guard
        ? wallet.transfer(guard, { invoice: step.voidTo }, books.get(guard.id)?.balance ?? 0n)
        : submitStep(wallet, step, entry)
    const submission = await submitting.finally(() => {
      this.proving = false
      this.#sentAtMs = core.clock.elapsedMs()
    })
    core.counters.add('wallet_transactions')
    if (submission.outcome === 'refused' && step.sends === 1) {
      cell.set(undefined)
      observer.distrust()
      const current = this.#parts.journal.find(entry.key) as Entry
      if (isPending(current.state))
        accountant.giveUp(current, `The wallet refused it: ${submission.reason}. Nothing was paid.`)
      return
    }
    const hashes = submission.outcome === 'queued' && !voiding ? [...step.hashes, submission.txHash] : step.hashes
    cell.set({ ...step, answers: step.answers + 1, hashes })
    this.progress.emit({ key: entry.key, stage: 'waiting for a block' })
  }

  /**
   * Ends a payment whose identifier those blocks show to be used up, so that nothing of ours can land on it.
   * In a gap it was we who used it.
   */
  async #endIfUsed(entry: Entry, firstBlock: number, lastBlock: number): Promise<boolean> {
    const { books, journal, sequencer, step } = this.#parts
    const { action } = entry
    if (!('invoice' in action)) return false
    const block = await sequencer.find(creationNullifier(noteId(action.invoice)), firstBlock, lastBlock)
    if (!block || !isPending((journal.find(entry.key) as Entry).state)) return false
    step.set(undefined)
    const gap = books.gap.get()
    if (action.kind === 'stamp') {
      journal.execute(entry, { amount: 0n, fee: 0n }, undefined, { block: block.height })
    } else if (gap && block.height >= gap.firstBlock && block.height <= gap.lastBlock) {
      journal.execute(entry, { amount: entry.amount, fee: 0n }, undefined)
    } else {
      const message = 'Its one-time identifier was used up by another payment. Nothing was paid: ask for a new invoice.'
      journal.end(entry, 'failed', { code: 'payment_failed', message })
    }
    return true
  }

  #isLate({ expiresAtMs = Infinity }: Entry): boolean {
    return this.#parts.core.clock.now() >= expiresAtMs
  }
}

type StepDetails = { act: Act; final: boolean; guard: Holding | undefined; touches: Id[]; hashes: Id[] }

function transferStep({ action }: Entry, { from, to, amount, final }: Plan & { next: 'transfer' }): StepDetails {
  const staysOurs = !final || action.kind === 'stamp'
  const touches = staysOurs ? [from.id, idOf(to)] : [from.id]
  return { act: { kind: 'transfer', to, amount: String(amount) }, final, guard: from, touches, hashes: [] }
}
