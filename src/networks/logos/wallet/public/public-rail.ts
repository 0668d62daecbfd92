import * as z from 'zod'
import { restoredCell } from '../../../../base/store/restored.ts'
import { formatAmount } from '../../../../base/values/amount.ts'
import { parseWith } from '../../../../base/values/schemas.ts'
import type { Action, Estimate, Fields, Reference, Spend, Spends, Turn } from '../../../rail.ts'
import { type Invoice, publicName, ZERO_ID } from '../ids.ts'
import { idSchema } from '../port.ts'
import type { LezAction } from '../rail/action.ts'
import { LezRail, type LezRailOptions } from '../rail/lez-rail.ts'
import { PublicAccounts } from './accounts.ts'
import { PublicTransfers } from './transfers.ts'

/** How often a payment takes its turn again while its payee's account is being registered. */
const MAX_WAITS = 30
const UPKEEP_KEY = 'public:upkeep'

const withAccountSchema = z.object({ account: idSchema.optional() })

export interface PublicRailOptions extends LezRailOptions {
  /** Whether the owner has opted in. */
  isOn(): boolean
  /** Whether the invoice with this label, or the payment with this key, may use a public account. */
  mayBePublic(label: string): boolean
}

/**
 * The shielded rail, with a way to pay some invoices that needs no proof. Such an invoice also names a public `account`
 * that is for it alone, and a payer that has opted in pays that from its purse. The reference is the same either way.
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
    this.#transfers = new PublicTransfers({ ...options, accounts, events: this.events, profile: () => this.profile() })
    this.events.on(({ type }) => {
      if (type !== 'reset') return
      accounts.clear()
      this.#transfers.step.set(undefined)
    })
    const { addresses, addressesSchema } = this.direct
    Object.assign(this.direct, {
      addressesSchema: addressesSchema.extend({ public_purse: z.string().optional() }),
      addresses: () => ({
        ...addresses(),
        ...(options.isOn() && { public_purse: publicName(accounts.openPurse(true).id) }),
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
        if (!(await this.#endIfAccountIsUsed(spend, spends))) await turn.endIfMade(spend)
      },
      send: async (spend) => {
        if (await this.#endIfAccountIsUsed(spend, spends)) return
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
  override invoice(label: string, issuedAs?: Reference): Invoice & { account?: string } {
    const { isOn, mayBePublic } = this.#options
    if (!mayBePublic(label) || !this.#mayHavePurse()) return super.invoice(label, issuedAs)
    const known = this.#accounts.find(label)
    const invoice = super.invoice(label, issuedAs ?? known?.reference)
    // The purse pays the fees for gathering the money and for sending some back.
    const canPayFees = (this.#accounts.purse()?.balance ?? 0n) >= 2n * this.#transfers.reserve()
    const isOffered = known?.isOffered ?? (isOn() && canPayFees)
    const { id } = this.#accounts.await(label, this.referenceOf(invoice), isOffered)
    return isOffered ? { ...invoice, account: id } : invoice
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
    const { account } = parseWith(withAccountSchema, invoice, 'invoice')
    return { ...super.payment(invoice), ...(account && this.#options.mayBePublic(key) && { account }) }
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
    return accountIn(action) !== undefined && this.#options.isOn()
  }

  #purseCovers({ amount }: Spend): boolean {
    return (this.#accounts.purse()?.balance ?? 0n) >= amount + this.#transfers.reserve()
  }

  /** The chain would take a second payment, and the payee would not count it. So it is the payer who must look. */
  async #endIfAccountIsUsed({ key, action, amount }: Spend, spends: Spends): Promise<boolean> {
    const account = accountIn(action)
    if (!account || !this.#transfers.isUsed(await this.#options.sequencer.account(account))) return false
    await this.#transfers.look(spends)
    if (!spends.get(key).isWanted) return true
    if (this.#transfers.lossAfterSpend.get() !== undefined) {
      this.events.emit({ type: 'landed_earlier', key, cost: { amount, fee: 0n } })
    } else {
      const message = 'Its one-time account was used by another payment. Nothing was paid: ask for a new invoice.'
      this.events.emit({ type: 'failed', key, failure: { code: 'payment_failed', message } })
    }
    return true
  }

  /** Returns false if the spend is left to the wallet, which proves. */
  async #payPublicly(spend: Spend, spends: Spends): Promise<boolean> {
    const { clock, sequencer, inclusionWaitMs } = this.#options
    const { key, amount, action, expiresAtMs = Infinity } = spend
    const [to, purse] = [accountIn(action), this.#accounts.purse()]
    if (!to || !purse || !this.#isPublic(action)) return false
    const drop = (reason: string): void =>
      this.events.emit({ type: 'dropped', key, reason: `${reason} Nothing was paid.` })
    const isRegistered = (await sequencer.account(to)).owner !== ZERO_ID
    const isCovered = this.#purseCovers(spend)
    if (!isCovered && this.#freeInWallet() >= amount) return false
    if (!spends.get(key).isWanted) return true
    if (!isCovered)
      drop(`The public purse must hold ${formatAmount(amount + this.#transfers.reserve())}. See \`agent fund\`.`)
    else if (clock.now() >= expiresAtMs) drop('It was not paid in time.')
    else if (isRegistered)
      await this.#transfers.begin(purse, { purpose: 'payment', to, amount: String(amount) }, turnOf(key, spends))
    else if (spend.round < MAX_WAITS) this.events.emit({ type: 'postponed', key, delayMs: inclusionWaitMs / 10 })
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

function accountIn({ kind, account }: Action): string | undefined {
  return kind === 'shielded' && typeof account === 'string' ? account : undefined
}

function turnOf(key: string, spends: Spends): { key: string; mayGo(): boolean } {
  return { key, mayGo: () => spends.get(key).isWanted && !spends.isPaused() }
}
