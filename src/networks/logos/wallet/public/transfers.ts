import * as z from 'zod'
import type { Clock } from '../../../../base/async/clock.ts'
import type { Emitter } from '../../../../base/async/emitter.ts'
import { Throttle } from '../../../../base/async/throttle.ts'
import type { Cell } from '../../../../base/store/store.ts'
import { atLeastZero } from '../../../../base/store/tally.ts'
import type { RailEvent, Spends } from '../../../rail.ts'
import { fromHex, type Id, ZERO_ID } from '../ids.ts'
import { releaseOf } from '../port.ts'
import type { PublicAccount } from './accounts.ts'
import { BlockSearch, type SearchParts } from './block-search.ts'
import { signMessage } from './transaction.ts'

const MAX_SENDS = 3
/** More than a transfer with two signatures takes. */
const TRANSFER_BYTES = 512

const signedSchema = z.object({
  /** A `payment` is the spend itself. The others move money between our own accounts. */
  purpose: z.enum(['payment', 'to-purse', 'to-wallet']),
  to: z.string(),
  amount: z.string(),
  wire: z.string(),
  hash: z.string(),
})
type Signed = z.infer<typeof signedSchema>
/** `marker` is the secret key that the invoice of a payment gives. */
type Transfer = Omit<Signed, 'wire' | 'hash'> & { marker?: string }

/**
 * The one public transfer that is under way, stored before it is sent. All its `tries` use the same `nonce` of the
 * account `from`, so the chain takes at most one. A payment is taken back by a try that pays our own wallet instead.
 */
const stepSchema = z.object({
  key: z.string().optional(),
  from: z.string(),
  nonce: z.string(),
  tries: z.array(signedSchema).min(1),
  sends: z.number(),
})
type Step = z.infer<typeof stepSchema>
type Holdings = { balance: bigint; nonce: bigint }

export interface TransferParts extends SearchParts {
  clock: Clock
  events: Emitter<RailEvent>
  inclusionWaitMs: number
}

/** Sends public transfers one at a time, and explains each change of the public accounts. */
export class PublicTransfers {
  readonly step: Cell<Step>
  /** The journal's end when the purse was last found to have been used without it. */
  readonly lossAfterSpend: Cell<number>
  readonly #parts: TransferParts
  readonly #search: BlockSearch
  readonly #reserve: Cell<string>
  readonly #fee: Cell<string>
  readonly #registrations = new Map<Id, Throttle>()
  readonly #failedChores: Throttle
  /** Ours that cannot be paid yet, on a release that registers accounts. */
  #unregistered: PublicAccount[] = []
  #lastRead = ''
  #sentAtMs: number

  constructor(parts: TransferParts) {
    const { store, clock } = parts
    this.#parts = parts
    this.step = store.cell('public.step', stepSchema)
    this.lossAfterSpend = store.cell('public.loss_after_spend', z.number())
    this.#reserve = store.cell('public.reserve', z.string())
    this.#fee = store.cell('public.fee', z.string())
    this.#search = new BlockSearch(parts)
    this.#failedChores = new Throttle(clock, { burst: 1, intervalMs: parts.inclusionWaitMs })
    this.#sentAtMs = clock.elapsedMs()
  }

  /** What the purse must hold for a transfer's fee, which is far more than it is charged. */
  reserve(): bigint {
    return BigInt(this.#reserve.get() ?? 0)
  }

  /** The most that one transfer is charged, at the prices of the last look. */
  fee(): bigint {
    return BigInt(this.#fee.get() ?? 0)
  }

  /** Whether a new invoice may name an account. The purse pays the fees for gathering its money and sending some back. */
  canBePaid(): boolean {
    const purse = this.#parts.accounts.purse()
    if (!purse || this.#search.height.get() === undefined) return false
    return this.#hasBeenReady(purse, this.reserve()) && purse.balance >= 2n * this.reserve()
  }

  /** Forgets a chain that no longer exists. */
  clear(): void {
    this.#parts.accounts.clear()
    this.step.set(undefined)
    this.#search.skipTo(0)
  }

  async look(spends: Spends): Promise<void> {
    const { store, sequencer, accounts, profile } = this.#parts
    const height = await sequencer.height()
    const readingOf = (watched: PublicAccount[]): string =>
      JSON.stringify([height, watched.map(({ id, isOffered }) => [id, isOffered])])
    const purse = accounts.purse()
    if (!purse || readingOf(accounts.live()) === this.#lastRead) return
    const { programFee } = releaseOf(profile())
    const feeFor = async (gasLimits: number): Promise<bigint> =>
      programFee === 'none' ? 0n : programFee(sequencer, gasLimits, TRANSFER_BYTES)
    // A transfer burns no gas, though its payer must be able to pay for some.
    const [reserve, fee] = await Promise.all([feeFor(1), feeFor(0)])
    const isReadyAsKnown = this.#hasBeenReady(purse, reserve)
    if (isReadyAsKnown || this.#hasBeenReady(await sequencer.account(purse.id), reserve))
      await this.#search.searchTo(height)
    else this.#search.skipTo(height)
    const watched = accounts.live()
    const states = await Promise.all(watched.map(({ id }) => sequencer.account(id)))
    let landed: Signed | undefined
    for (const signed of this.step.get()?.tries ?? []) if (await sequencer.isIncluded(signed.hash)) landed = signed
    if ((await sequencer.height()) !== height) return this.look(spends)
    this.#unregistered = watched.filter(({ isOffered }, index) => isOffered && states[index]?.owner === ZERO_ID)
    const changes = watched.flatMap(({ label }, index) => {
      const [before, state] = [accounts.find(label), states[index]]
      return before && state ? [{ before, balance: state.balance, nonce: state.nonce }] : []
    })
    store.atomically(() => {
      this.#record(changes, landed, spends)
      if (reserve !== this.reserve()) this.#reserve.set(String(reserve))
      if (fee !== this.fee()) this.#fee.set(String(fee))
    })
    this.#lastRead = readingOf(watched)
  }

  /** Returns whether it sent anything. A registration that is repeated or lost does no harm. */
  async register(): Promise<boolean> {
    const { clock, sequencer, accounts, profile, inclusionWaitMs } = this.#parts
    const waiting = new Set(this.#unregistered.map(({ id }) => id))
    for (const id of this.#registrations.keys()) if (!waiting.has(id)) this.#registrations.delete(id)
    let hasSent = false
    for (const { id, label } of this.#unregistered) {
      const tries = this.#registrations.get(id) ?? new Throttle(clock, { burst: 1, intervalMs: inclusionWaitMs })
      this.#registrations.set(id, tries)
      if (!tries.take()) continue
      const message = await releaseOf(profile()).publicMessages.registration(sequencer, id)
      if (message) await sequencer.send((await signMessage(message, [accounts.secretOf(label)])).wire)
      hasSent = true
    }
    return hasSent
  }

  /** Moves the money of one settled invoice to the purse, unless the fee for that would be more. */
  async gather(): Promise<boolean> {
    const { accounts, events } = this.#parts
    const purse = accounts.purse()
    const reserve = this.reserve()
    const isDue = ({ state, isSetAside, balance }: PublicAccount): boolean =>
      state === 'paid' && !isSetAside && balance > 0n
    const from = accounts.live().find(isDue)
    if (from && from.balance <= this.fee()) {
      accounts.save({ ...from, state: 'emptied' })
      const purpose = 'left in a public account, since moving it would cost more'
      events.emit({ type: 'upkeep', cost: { amount: from.balance, fee: 0n }, purpose })
      return true
    }
    const isPayable = purse && purse.balance >= reserve && !this.#unregistered.some(({ id }) => id === purse.id)
    if (!from || !isPayable || this.#failedChores.waitMs() > 0) return false
    await this.begin(from, { purpose: 'to-purse', to: purse.id, amount: String(from.balance) })
    return true
  }

  async begin(from: PublicAccount, transfer: Transfer, spend?: { key: string; mayGo(): boolean }): Promise<void> {
    const signed = await this.#sign(from, from.nonce, transfer)
    if (spend?.mayGo() === false) return
    await this.#submit({ key: spend?.key, from: from.label, nonce: String(from.nonce), tries: [signed], sends: 0 })
  }

  /** Once the transfer has been absent for too long: sends it again, or makes sure that it pays nobody else. */
  async follow(spends: Spends): Promise<boolean> {
    const { clock, accounts, profile, inclusionWaitMs } = this.#parts
    const [step, purse] = [this.step.get(), accounts.purse()]
    if (!step || !purse || clock.elapsedMs() - this.#sentAtMs < inclusionWaitMs * Math.min(step.sends, 32)) return false
    const isPayment = step.tries[0]?.purpose === 'payment'
    const isLate = step.key !== undefined && clock.now() >= (spends.get(step.key).expiresAtMs ?? Infinity)
    const hasLostAllowance = isPayment && step.key !== undefined && spends.hasLostAllowance(step.key)
    if (step.tries.length > 1 || (step.sends < MAX_SENDS && !isLate && !hasLostAllowance)) {
      await this.#submit(step)
    } else if (isPayment) {
      const back = await this.#sign(purse, BigInt(step.nonce), {
        purpose: 'to-wallet',
        to: profile().deposit,
        amount: '1',
      })
      await this.#submit({ ...step, tries: [...step.tries, back] })
    } else {
      this.#giveUp(step, 'The chain never included a transfer that it needed. Nothing was paid.')
    }
    return true
  }

  /** No invoice names an account before the purse is registered, or has funds for fees. The chain shows that for good. */
  #hasBeenReady({ balance, nonce }: Holdings, reserve: bigint): boolean {
    return nonce > 0n || (!releaseOf(this.#parts.profile()).registersAccounts && (balance > 0n || reserve === 0n))
  }

  /** The purse pays every fee, so it signs too. The chain takes a marker's first nonce once, and so its payment. */
  async #sign(from: PublicAccount, nonce: bigint, { marker, ...transfer }: Transfer): Promise<Signed> {
    const { sequencer, accounts, profile } = this.#parts
    const release = releaseOf(profile())
    const purse = accounts.purse() ?? from
    const signers = [{ ...from, nonce }, ...(release.programFee === 'none' || purse.id === from.id ? [] : [purse])]
    const parts = { from: from.id, to: transfer.to, amount: BigInt(transfer.amount), payer: purse.id }
    const message = await release.publicMessages.transfer(sequencer, {
      ...parts,
      nonces: [...signers.map(({ nonce }) => nonce), ...(marker ? [0n] : [])],
    })
    const secrets = [...signers.map(({ label }) => accounts.secretOf(label)), ...(marker ? [fromHex(marker)] : [])]
    return { ...transfer, ...(await signMessage(message, secrets)) }
  }

  async #submit(before: Step): Promise<void> {
    const { store, clock, sequencer, events } = this.#parts
    const step = { ...before, sends: before.sends + 1 }
    this.step.set(step)
    await store.durable()
    this.#sentAtMs = clock.elapsedMs()
    const outcome = await sequencer.send(step.tries.at(-1)?.wire ?? '')
    events.emit({ type: 'submitted' })
    if (outcome === 'refused' && step.sends === 1)
      this.#giveUp(step, 'The sequencer refused the transfer. Nothing was paid.')
    else if (step.key) events.emit({ type: 'progress', key: step.key, stage: 'waiting for a block' })
  }

  #giveUp({ key }: Step, reason: string): void {
    this.step.set(undefined)
    if (key) this.#parts.events.emit({ type: 'dropped', key, reason })
    else this.#failedChores.take()
  }

  #record(changes: (Holdings & { before: PublicAccount })[], landed: Signed | undefined, spends: Spends): void {
    const { accounts, events, profile } = this.#parts
    const step = this.step.get()
    const moved = BigInt(landed?.amount ?? 0)
    let [fee, unexplained, wasUsedByAnother] = [0n, 0n, false]
    for (const { before, balance, nonce } of changes) {
      // Until its marker has signed, whatever strangers send to an invoice's account pays nothing.
      if (before.state === 'registering') {
        if (nonce > 0n) accounts.save({ ...before, state: 'issued' })
        continue
      }
      const isFirstPayment = before.state === 'found'
      if (balance === before.balance && nonce === before.nonce && !isFirstPayment) continue
      const isOurs = landed !== undefined && (before.label === step?.from || before.state === 'purse')
      const hasSigned = nonce !== before.nonce && nonce > (releaseOf(profile()).registersAccounts ? 1n : 0n)
      const gain =
        balance - before.balance + (before.label === step?.from ? moved : 0n) - (before.id === landed?.to ? moved : 0n)
      const state = before.state === 'purse' ? before.state : balance > 0n ? 'paid' : 'emptied'
      accounts.save({ ...before, balance, nonce, state })
      wasUsedByAnother ||= hasSigned && !isOurs
      if (isFirstPayment) {
        const description = hasSigned ? 'funds found after a restore' : 'a public payment'
        const income = { amount: balance, description, reference: before.reference, isWhole: !hasSigned }
        if (balance > 0n) events.emit({ type: 'income', income })
        continue
      }
      if (landed && before.state === 'purse') fee = atLeastZero(-gain) - atLeastZero(-gain - this.reserve())
      unexplained += gain + (before.state === 'purse' ? fee : 0n)
    }
    if (wasUsedByAnother) {
      this.lossAfterSpend.set(spends.lastId())
      // The balances do not show what came and went meanwhile.
      events.emit({ type: 'loss', amount: 'unknown' })
    }
    if (unexplained < 0n) events.emit({ type: 'loss', amount: -unexplained })
    if (unexplained > 0n)
      events.emit({
        type: 'income',
        income: { amount: unexplained, description: 'a payment to the public purse', isWhole: true },
      })
    if (step && (landed || String(accounts.find(step.from)?.nonce) !== step.nonce)) this.#end(step, landed, fee)
  }

  /** With nothing `landed`, a lost home has used the nonce, and the spend is planned anew. */
  #end({ key, tries }: Step, landed: Signed | undefined, fee: bigint): void {
    const { events } = this.#parts
    this.step.set(undefined)
    if (!landed) return
    const amount = BigInt(landed.amount)
    if (key && landed.purpose === 'payment') {
      events.emit({ type: 'landed', key, cost: { amount, fee }, txHash: landed.hash })
      return
    }
    // The wallet reports what reaches it as income, so the history needs a line for its leaving here.
    const isToWallet = landed.purpose === 'to-wallet'
    const purpose = isToWallet ? 'moved from the public purse to the wallet' : 'the fee for a move to the public purse'
    events.emit({ type: 'upkeep', cost: { amount: isToWallet ? amount : 0n, fee }, purpose })
    if (key && tries.length > 1) {
      events.emit({ type: 'dropped', key, reason: 'The chain never included it, and now it cannot. Nothing was paid.' })
    }
  }
}
