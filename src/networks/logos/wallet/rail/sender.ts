import { backoffMs } from '../../../../base/async/backoff.ts'
import { type Clock, DAY_MS } from '../../../../base/async/clock.ts'
import type { Emitter } from '../../../../base/async/emitter.ts'
import { Throttle } from '../../../../base/async/throttle.ts'
import type { Store } from '../../../../base/store/store.ts'
import type { RailEvent, Spends } from '../../../rail.ts'
import { accountWaitMs } from '../account-wait.ts'
import { creationNullifier, fromHex, type Id, noteId } from '../ids.ts'
import { feePayersOf, type Holding, type Profile, releaseOf, type Wallet } from '../port.ts'
import { measure } from '../programs/effects.ts'
import type { Sequencer } from '../sequencer.ts'
import { type LezAction, type LezSpend, lezSpend } from './action.ts'
import { type Books, freeIn } from './books.ts'
import type { Observer } from './observer.ts'
import type { OwnKeys } from './own-keys.ts'
import { type Means, type Plan, plan, voidLabel } from './plan.ts'
import { idOf, type Step, submitStep } from './step.ts'
import { MAY_HAVE_RUN } from './verdict.ts'

interface Parts {
  store: Store
  clock: Clock
  ownKeys: OwnKeys
  wallet: Wallet
  sequencer: Sequencer
  books: Books
  observer: Observer
  events: Emitter<RailEvent>
  /** How long a transaction may be absent from the chain before it is taken for dropped. It doubles with each try. */
  inclusionWaitMs: number
}

const MAX_TRIES = 3
/** Counts the tries with no answer too: a transaction that ends the wallet's process each time never gets one. */
const MAX_SENDS = 10
/** Strangers can keep paying into the signer's account, and each time it must be emptied before a call. */
const MAX_MOVES_BEFORE_PROGRAM = 100
/** About a week of the public chain. */
export const RECENT_BLOCKS = 10_000

const PASSED_OVER =
  'The chain left it out of its blocks, which is how it refuses a call or a program. Nothing was spent. ' +
  'Check the program, the accounts and the instruction.'

/** Takes spends to the chain, one transaction at a time. Each method needs books that are up to date. */
export class Sender {
  /** Whether the wallet is working on a transaction, and so answers nothing else. */
  isProving = false
  readonly #parts: Parts
  readonly #registrations: Throttle
  #sentAtMs: number
  /** The head at the first look since the wallet last answered. */
  #sentByBlock: number | undefined

  constructor(parts: Parts) {
    this.#parts = parts
    this.#registrations = new Throttle(parts.clock, { burst: 1, intervalMs: parts.inclusionWaitMs })
    this.#sentAtMs = parts.clock.elapsedMs()
  }

  /** Registers our public accounts that need it. Returns whether it asked the wallet for anything. */
  async register(): Promise<boolean> {
    const { observer, wallet } = this.#parts
    if (observer.unregistered.length === 0 || !this.#registrations.take()) return false
    for (const id of observer.unregistered) await wallet.register(id)
    return true
  }

  /** After a restore, the agent that was lost may have made this very spend. */
  async endIfMade(spend: LezSpend, spends: Spends): Promise<void> {
    const { clock, books, events } = this.#parts
    const gap = books.gap.get()
    if (!gap || (!books.predatesGap(spend.id) && clock.now() - gap.foundAtMs >= DAY_MS)) return
    const profile = books.profile.get()
    const ending = profile && this.#endingIfMade(spend, plan(spend, this.#means(profile)))
    if (ending) return spends.get(spend.key).isWanted ? events.emit(ending) : undefined
    await this.#endIfUsed(spend, spends, Math.max(gap.firstBlock, gap.lastBlock - RECENT_BLOCKS), gap.lastBlock)
  }

  async send(profile: Profile, spend: LezSpend, spends: Spends): Promise<void> {
    const { books, observer, events } = this.#parts
    const { key } = spend
    const means = this.#means(profile)
    const next = plan(spend, means)
    const obstacle = this.#endingIfMade(spend, next) ?? this.#obstacle(profile, spend, next)
    if (obstacle) return events.emit(obstacle)

    await observer.assertSameChain(profile)
    const { act, final, guard, touches, hashes } =
      next.next === 'transfer' ? transferStep(spend.action, next) : await this.#programStep(profile, spend.action)
    if (guard && !(await observer.confirms(guard))) return observer.distrust()
    if (!spends.get(key).isWanted || spends.isPaused()) return
    if (!final) events.emit({ type: 'moved', key })
    if (next.next === 'transfer' && next.stages) books.markStaged(idOf(next.to))
    const voidTo = means.ownInvoice(voidLabel(guard?.id ?? '', guard?.nonce ?? 0n))
    await this.#submit(spend.action, {
      key,
      act,
      final,
      guard: guard && { id: guard.id, isPublic: guard.isPublic, nonce: String(guard.nonce) },
      voidTo,
      voiding: false,
      touches: [...touches, noteId(voidTo)],
      afterBlock: books.head.get()?.height ?? 0,
      sends: 0,
      answers: 0,
      hashes,
      taken: { amount: '0', fee: '0' },
    })
  }

  /** Once the step has been absent for too long: sends it again, or makes sure that it can never land. */
  async follow(profile: Profile, spends: Spends): Promise<boolean> {
    const { clock, books, events } = this.#parts
    const step = books.step.get()
    if (!step) return false
    const isPassedOver = await this.#isPassedOver(profile, step)
    if (!isPassedOver && clock.elapsedMs() - this.#sentAtMs < this.#waitMsFor(step)) return false
    const spend = lezSpend(spends.get(step.key))
    // With no money in the signer there is nothing to take back, and other spends need not wait for a proof.
    if (isPassedOver && spend.amount === 0n) {
      books.step.set(undefined)
      if (step.guard) books.passedOverNonce.set(step.guard.nonce)
      events.emit({ type: 'failed', key: step.key, failure: { code: 'payment_failed', message: PASSED_OVER } })
      return true
    }
    const isAllowed = spend.isWanted && !this.#isLate(spend) && !(step.final && spends.hasLostAllowance(step.key))
    // Before it is given up, the chain must show that no other home has made it.
    if (step.final && (step.answers > 0 || !isAllowed) && !step.voiding) {
      const height = books.head.get()?.height ?? 0
      // A refund that is back for another round would never end if its identifier was used up long ago.
      const firstBlock = spend.round > 0 ? 1 : Math.min(height - RECENT_BLOCKS, books.gap.get()?.firstBlock ?? Infinity)
      if (await this.#endIfUsed(spend, spends, firstBlock, height)) return true
    }
    // The wallet takes a fresh nonce for each public transaction, so a signed one could land twice if it were repeated.
    const repeatable = step.act.kind === 'transfer' || (spend.action.kind === 'deploy' && !step.guard)
    const hasTriesLeft = step.answers < MAX_TRIES && step.sends < MAX_SENDS
    const retry = repeatable && !step.voiding && hasTriesLeft && isAllowed
    if (retry || step.guard) {
      await this.#submit(spend.action, { ...step, voiding: !retry })
    } else if (step.hashes.length === 0 && spend.action.kind === 'call') {
      books.step.set(undefined)
      const message = "The wallet's answer was lost, so it may have run. Check the program, then ask again if need be."
      events.emit({ type: 'failed', key: step.key, failure: { code: 'interrupted', message } })
    } else {
      books.step.set(undefined)
      const reason = 'It was not seen on the chain. It carried no money, so nothing was spent.'
      events.emit({ type: 'dropped', key: step.key, reason })
    }
    return true
  }

  /** The sequencer takes transactions in their order. So one that is in no block when a later block has room was dropped. */
  async #isPassedOver(profile: Profile, { act, answers, hashes, voiding }: Step): Promise<boolean> {
    const { books, sequencer } = this.#parts
    const isQueued = act.kind === 'program' && answers > 0 && hashes.length > 0 && !voiding
    if (!isQueued || releaseOf(profile).refusedCalls !== 'dropped') return false
    const height = books.head.get()?.height ?? 0
    this.#sentByBlock ??= height
    // The next block may have been begun before the transaction came.
    if (height < this.#sentByBlock + 2 || !(await sequencer.hadRoom(height))) return false
    for (const hash of hashes) if (await sequencer.isIncluded(hash)) return false
    return true
  }

  #means(profile: Profile): Means {
    const { books, ownKeys } = this.#parts
    return { books, profile, ownInvoice: (label) => ownKeys.invoice(label) }
  }

  /** How the spend ends, if the books show that a lost home has made it, or may have. */
  #endingIfMade({ id, key, action, amount }: LezSpend, { next }: Plan): RailEvent | undefined {
    if (isProgram(action) && (next === 'done' || this.#parts.books.predatesGap(id))) {
      return { type: 'failed', key, failure: MAY_HAVE_RUN }
    }
    return next === 'done' ? foundPaid(key, amount) : undefined
  }

  /** What becomes of the spend instead, if no transaction is to be made for it now. */
  #obstacle(profile: Profile, spend: LezSpend, { next }: Plan): RailEvent | undefined {
    const { observer, inclusionWaitMs } = this.#parts
    const { key, action } = spend
    if (next === 'abandoned') {
      const reason = 'It was begun before the agent was restored, and given up. Nothing was paid: use a new key to pay.'
      return { type: 'dropped', key, reason }
    }
    if (next === 'short' || this.#isLate(spend) || (isProgram(action) && spend.moves > MAX_MOVES_BEFORE_PROGRAM)) {
      const reason = 'The wallet could not bring the funds together. Nothing was paid. See `agent balance`.'
      return { type: 'dropped', key, reason }
    }
    if (!isSigned(action, profile) || !observer.unregistered.includes(profile.signer)) return undefined
    const delayMs = accountWaitMs(inclusionWaitMs, spend.round)
    if (delayMs) return { type: 'postponed', key, delayMs }
    const reason = "The agent's signer could not be registered on the chain. Nothing was spent."
    return { type: 'dropped', key, reason }
  }

  async #programStep(profile: Profile, action: LezAction): Promise<StepDetails> {
    const { books, sequencer } = this.#parts
    const { deployment } = releaseOf(profile)
    const touches = [...(isSigned(action, profile) ? [profile.signer] : []), ...feePayersOf(profile)]
    const binary = action.kind === 'deploy' ? fromHex(action.binary) : undefined
    const accounts = binary ? await this.#unusedAccounts(deployment.accounts(binary)) : []
    const effect =
      action.kind === 'call'
        ? { program: action.program, accounts: action.accounts, postcondition: action.postcondition }
        : { accounts: accounts.slice(0, 1) }
    return {
      act: { kind: 'program', effect, before: await measure(sequencer, effect), accounts },
      final: true,
      guard: touches[0] === undefined ? undefined : books.get(touches[0]),
      touches,
      hashes: binary ? deployment.hashes(binary) : [],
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

  #waitMsFor({ act, answers }: Step): number {
    const { inclusionWaitMs } = this.#parts
    // With no answer at all, the wallet may never have been asked.
    if (answers === 0 && act.kind === 'transfer') return inclusionWaitMs / 5
    return backoffMs({ firstMs: inclusionWaitMs, longestMs: 32 * inclusionWaitMs }, Math.max(answers, 1))
  }

  async #submit(action: LezAction, planned: Step): Promise<void> {
    const { store, clock, books, wallet, observer, events } = this.#parts
    const step = { ...planned, sends: planned.sends + 1 }
    const { key, guard, voiding } = step
    books.step.set(step)
    await store.durable()
    this.isProving = true
    events.emit({ type: 'progress', key, stage: stageOf(step) })
    const guarded = guard && books.get(guard.id)
    // What is set aside for others stays in its note, unless that is all there is to move.
    const submitting =
      voiding && guard
        ? wallet.transfer(guard, { invoice: step.voidTo }, guarded ? freeIn(guarded) || guarded.balance : 0n)
        : submitStep(wallet, step, action)
    const submission = await submitting.finally(() => {
      this.isProving = false
      this.#sentAtMs = clock.elapsedMs()
      this.#sentByBlock = undefined
    })
    events.emit({ type: 'submitted' })
    if (submission.outcome === 'refused' && step.sends === 1) {
      books.step.set(undefined)
      observer.distrust()
      events.emit({ type: 'dropped', key, reason: `The wallet refused it: ${submission.reason}. Nothing was paid.` })
      return
    }
    const hashes = submission.outcome === 'queued' && !voiding ? [...step.hashes, submission.txHash] : step.hashes
    books.step.set({ ...step, answers: step.answers + 1, hashes })
    events.emit({ type: 'progress', key, stage: 'waiting for a block' })
  }

  /**
   * Ends a payment whose identifier those blocks show to be used up, so that nothing of ours can land on it.
   * In a gap it was we who used it.
   */
  async #endIfUsed(spend: LezSpend, spends: Spends, firstBlock: number, lastBlock: number): Promise<boolean> {
    const { books, sequencer, events } = this.#parts
    const { key, action, amount } = spend
    if (!('invoice' in action)) return false
    const block = await sequencer.find(creationNullifier(noteId(action.invoice)), firstBlock, lastBlock)
    if (!block || !spends.get(key).isWanted) return false
    books.step.set(undefined)
    const gap = books.gap.get()
    if (action.kind === 'stamp') {
      events.emit({ type: 'landed_earlier', key, cost: { amount: 0n, fee: 0n }, details: { block: block.height } })
    } else if (gap && block.height >= gap.firstBlock && block.height <= gap.lastBlock) {
      events.emit(foundPaid(key, amount))
    } else {
      const message = 'Its one-time identifier was used up by another payment. Nothing was paid: ask for a new invoice.'
      events.emit({ type: 'failed', key, failure: { code: 'payment_failed', message } })
    }
    return true
  }

  #isLate({ expiresAtMs = Infinity }: LezSpend): boolean {
    return this.#parts.clock.now() >= expiresAtMs
  }
}

type StepDetails = Pick<Step, 'act' | 'final' | 'touches' | 'hashes'> & { guard: Holding | undefined }

function transferStep(action: LezAction, { from, to, amount, final }: Plan & { next: 'transfer' }): StepDetails {
  const staysOurs = !final || action.kind === 'stamp'
  const touches = staysOurs ? [from.id, idOf(to)] : [from.id]
  return { act: { kind: 'transfer', to, amount: String(amount) }, final, guard: from, touches, hashes: [] }
}

/** A note hides its sum, so a key that comes again with another sum cannot be told from a repeat. */
function foundPaid(key: string, amount: bigint): RailEvent {
  return { type: 'landed_earlier', key, cost: { amount, fee: 0n }, hidesSum: true }
}

function isProgram({ kind }: LezAction): boolean {
  return kind === 'call' || kind === 'deploy'
}

function isSigned(action: LezAction, { signer }: Profile): boolean {
  return action.kind === 'call' && action.accounts.includes(signer)
}

function stageOf({ act, final, voiding }: Step): string {
  if (voiding) return 'taking back a dropped transaction'
  if (act.kind === 'program') return 'submitting'
  return final ? 'proving' : 'proving a move between its own accounts'
}
