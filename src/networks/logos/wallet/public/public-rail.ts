import * as z from 'zod'
import { restoredCell } from '../../../../base/store/restored.ts'
import { formatAmount } from '../../../../base/values/amount.ts'
import { parseWith } from '../../../../base/values/schemas.ts'
import type { Action, Estimate, Fields, Reference, Spend, Spends, Turn } from '../../../rail.ts'
import { accountWaitMs } from '../account-wait.ts'
import { fromHex, type Invoice, publicName, toHex, ZERO_ID } from '../ids.ts'
import { idSchema, releaseOf } from '../port.ts'
import type { LezAction } from '../rail/action.ts'
import { LezRail, type LezRailOptions } from '../rail/lez-rail.ts'
import { PublicAccounts } from './accounts.ts'
import { chainNameOf } from './chain-name.ts'
import { accountOf, markerSchema } from './transaction.ts'
import { PublicTransfers } from './transfers.ts'

const UPKEEP_KEY = 'public:upkeep'

const withAccountSchema = z
  .object({ account: idSchema.optional(), marker: markerSchema.optional() })
  .refine(({ account, marker }) => !account === !marker, 'An account comes with a marker.')
type PublicTerms = { account: string; marker: string }

export interface PublicRailOptions extends LezRailOptions {
  /** Whether the owner has opted in. */
  isOn(): boolean
  /** Whether the invoice with this label, or the payment with this key, may use a public account. */
  mayBePublic(label: string): boolean
  /** Whether it is the agent that decides to make the invoice with this label. Anyone can ask for the others. */
  isOwnInvoice(label: string): boolean
}

/**
 * The shielded rail, with a way to pay some invoices that needs no proof. Such an invoice also names a public `account`
 * that is for it alone, and gives the key of a `marker`. A payer that has opted in pays the account from its purse, and has
 * the marker sign too. The reference is the same either way.
 */
export class PublicLezRail extends LezRail {
  readonly #options: PublicRailOptions
  readonly #accounts: PublicAccounts
  readonly #transfers: PublicTransfers
  readonly #wasRestored: () => boolean

  constructor(options: PublicRailOptions) {
    super(options)
    const accounts = new PublicAccounts(options.store, options.identity)
    const restored = restoredCell(options.store)
    this.#options = options
    this.#accounts = accounts
    this.#wasRestored = () => restored.get() !== undefined
    this.#transfers = new PublicTransfers({
      ...options,
      accounts,
      events: this.events,
      profile: () => this.profile(),
      wasRestored: this.#wasRestored,
      referenceFor: (marker) => this.referenceOf(super.invoice(marker)),
    })
    this.events.on(({ type }) => void (type === 'reset' && this.#transfers.clear()))
    const { addresses, addressesSchema } = this.direct
    Object.assign(this.direct, {
      addressesSchema: addressesSchema.extend({ public_purse: z.string().optional() }),
      addresses: () => ({
        ...addresses(),
        ...(options.isOn() && accounts.chain.get() && { public_purse: publicName(accounts.openPurse(true).id) }),
      }),
    })
  }

  override async open(spends: Spends): Promise<Turn> {
    const turn = await super.open(spends)
    const transfers = this.#transfers
    return {
      ...turn,
      look: async () => {
        await turn.look()
        if (!this.#mayHavePurse()) return
        if (!this.#accounts.chain.get()) this.#accounts.chain.set(await chainNameOf(this.#options.sequencer))
        this.#accounts.openPurse(this.#options.isOn() || this.#accounts.live().some(({ state }) => state === 'paid'))
        const wasUnderWay = transfers.step.get() !== undefined
        await transfers.look(spends)
        // What has just left the purse may have reached the wallet since that was read.
        if (wasUnderWay && !transfers.step.get()) await turn.look()
      },
      tend: async () =>
        (await turn.tend()) ||
        (await transfers.register()) ||
        (!this.underWay() && !spends.isPaused() && (await transfers.gather())),
      follow: () => (transfers.step.get() ? transfers.follow(spends) : turn.follow()),
      endIfMade: async (spend) => {
        if (!(await this.#endIfMarkerIsUsed(spend, spends))) await turn.endIfMade(spend)
      },
      send: async (spend) => {
        if (await this.#endIfMarkerIsUsed(spend, spends)) return
        if (!(await this.#payPublicly(spend, spends)) && !(await this.#fundWallet(spend, spends)))
          await turn.send(spend)
      },
    }
  }

  override funds(): { total: bigint; setAside: bigint } {
    const [wallet, outside] = [super.funds(), this.#accounts.funds()]
    return { total: wallet.total + outside.total, setAside: wallet.setAside + outside.setAside }
  }

  override underWay(): { key: string; canBeStopped: boolean } | undefined {
    const step = this.#transfers.step.get()
    return step ? { key: step.key ?? UPKEEP_KEY, canBeStopped: step.tries[0]?.purpose !== 'payment' } : super.underWay()
  }

  override predatesLoss(spendId: number): boolean {
    return super.predatesLoss(spendId) || spendId <= (this.#transfers.lossAfterSpend.get() ?? 0)
  }

  /** An invoice that was given out stays as it was, whatever becomes of the setting. */
  override invoice(label: string, issuedAs?: Reference): Invoice & Partial<PublicTerms> {
    const { isOn, mayBePublic, isOwnInvoice } = this.#options
    if (!mayBePublic(label)) return super.invoice(label, issuedAs)
    const secret = this.#accounts.markerFor(label)
    const marker = accountOf(secret)
    let account = this.#accounts.find(marker)
    // The shielded part comes from the marker too, so that a payment which is found in a block has its reference.
    const invoice = super.invoice(marker, issuedAs ?? account?.reference)
    const [isOffered, isOwn] = [isOn() && this.#transfers.canBePaid(), isOwnInvoice(label)]
    if (!account && (isOffered || isOwn)) {
      const state = isOffered && releaseOf(this.profile()).registersAccounts ? 'registering' : 'issued'
      account = this.#accounts.issue(marker, { reference: this.referenceOf(invoice), state, isOffered, isOwn })
    }
    return account?.isOffered ? { ...invoice, account: account.id, marker: toHex(secret) } : invoice
  }

  /** A payer whose own invoice names no account has not opted in, so it is offered none, and causes no fee. */
  depositTerms(payTo: Fields, refundTo: Fields): { payTo: Fields; fee: bigint } {
    const { account, marker: _, ...shielded } = payTo
    if (!refundTo.account) return { payTo: shielded, fee: 0n }
    const transfers = Number(account !== undefined) + Number(this.#options.isOn())
    return { payTo, fee: BigInt(transfers) * this.#transfers.fee() }
  }

  override hasArrived(reference: Reference): boolean {
    return super.hasArrived(reference) || this.#accounts.paidUnder(reference) !== undefined
  }

  override setAside(reference: Reference, isSetAside: boolean): void {
    super.setAside(reference, isSetAside)
    const account = this.#accounts.paidUnder(reference)
    if (account) this.#accounts.save({ ...account, isSetAside })
  }

  override assertRefundable(refundTo: Fields, own: Fields): void {
    parseWith(withAccountSchema, refundTo, 'refundTo')
    super.assertRefundable(refundTo, own)
  }

  /** Any peer can name an account, and must not make us show a payment, or pay a fee for it, just by that. */
  override payment(invoice: Fields, _asset?: string, key = ''): LezAction {
    const { account, marker } = parseWith(withAccountSchema, invoice, 'invoice')
    return { ...super.payment(invoice), ...(account && this.#options.mayBePublic(key) && { account, marker }) }
  }

  override estimate(action: Action): Estimate {
    return this.#isPublic(action) ? { maxFee: this.#transfers.reserve(), proofs: 0, blocks: 1 } : super.estimate(action)
  }

  override movesBefore(spend: Spend): number | undefined {
    return this.#isPublic(spend.action) && this.#purseCovers(spend) ? 0 : super.movesBefore(spend)
  }

  /** A home that was restored does not know whether its owner had opted in. */
  #mayHavePurse(): boolean {
    return this.#options.isOn() || this.#accounts.purse() !== undefined || this.#wasRestored()
  }

  #isPublic(action: Action): boolean {
    return publicTermsIn(action) !== undefined && this.#options.isOn()
  }

  #purseCovers({ amount }: Spend): boolean {
    return (this.#accounts.purse()?.balance ?? 0n) >= amount + this.#transfers.reserve()
  }

  /** The chain takes no second public payment of an invoice, but it would take a shielded one. */
  async #endIfMarkerIsUsed({ key, action, amount }: Spend, spends: Spends): Promise<boolean> {
    const marker = publicTermsIn(action)?.marker
    if (!marker || (await this.#options.sequencer.account(accountOf(fromHex(marker)))).nonce === 0n) return false
    await this.#transfers.look(spends)
    if (!spends.get(key).isWanted) return true
    if (this.#transfers.lossAfterSpend.get() !== undefined) {
      this.events.emit({ type: 'landed_earlier', key, cost: { amount, fee: 0n } })
    } else {
      const message = 'Its invoice was used by another payment. Nothing was paid: ask for a new invoice.'
      this.events.emit({ type: 'failed', key, failure: { code: 'payment_failed', message } })
    }
    return true
  }

  /** Returns false if the spend is left to the wallet, which proves. */
  async #payPublicly(spend: Spend, spends: Spends): Promise<boolean> {
    const { clock, sequencer, inclusionWaitMs } = this.#options
    const { key, amount, action, expiresAtMs = Infinity } = spend
    const [terms, purse] = [publicTermsIn(action), this.#accounts.purse()]
    if (!terms || !purse || !this.#isPublic(action)) return false
    const transfer = { purpose: 'payment', to: terms.account, marker: terms.marker, amount: String(amount) } as const
    const drop = (reason: string): void =>
      this.events.emit({ type: 'dropped', key, reason: `${reason} Nothing was paid.` })
    const isRegistered = (await sequencer.account(transfer.to)).owner !== ZERO_ID
    const isCovered = this.#purseCovers(spend)
    const delayMs = accountWaitMs(inclusionWaitMs, spend.round)
    if (!isCovered && this.#freeInWallet() >= amount) return false
    if (!spends.get(key).isWanted) return true
    if (!isCovered)
      drop(`The public purse must hold ${formatAmount(amount + this.#transfers.reserve())}. See \`agent fund\`.`)
    else if (clock.now() >= expiresAtMs) drop('It was not paid in time.')
    else if (isRegistered) await this.#transfers.begin(purse, transfer, turnOf(key, spends))
    else if (delayMs) this.events.emit({ type: 'postponed', key, delayMs })
    else if (this.#freeInWallet() >= amount) return false
    else drop("The payee's account was never registered on the chain.")
    return true
  }

  /** The purse is part of the balance, so a spend of the wallet's that needs its money gets it. */
  async #fundWallet({ key, amount, maxFee }: Spend, spends: Spends): Promise<boolean> {
    const purse = this.#accounts.purse()
    if (!purse) return false
    const [lacking, spare] = [amount + maxFee - this.#freeInWallet(), purse.balance - this.#transfers.reserve()]
    if (lacking <= 0n || lacking > spare) return false
    const transfer = { purpose: 'to-wallet', to: this.profile().deposit, amount: String(lacking) } as const
    await this.#transfers.begin(purse, transfer, turnOf(key, spends))
    return true
  }

  #freeInWallet(): bigint {
    const { total, setAside } = super.funds()
    return total - setAside
  }
}

function publicTermsIn({ kind, account, marker }: Action): PublicTerms | undefined {
  const isNamed = kind === 'shielded' && typeof account === 'string' && typeof marker === 'string'
  return isNamed ? { account, marker } : undefined
}

function turnOf(key: string, spends: Spends): { key: string; mayGo(): boolean } {
  return { key, mayGo: () => spends.get(key).isWanted && !spends.isPaused() }
}
