import { abortable, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import type { Address } from '../../../base/values/address.ts'
import { formatAmountOf, greatest, least, sumOf } from '../../../base/values/amount.ts'
import type { Caller } from '../../../base/values/caller.ts'
import { digestOfJson } from '../../../base/values/canonical.ts'
import { AgentError, type ErrorCode } from '../../../base/values/errors.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { Questions } from '../../../core/channel/questions.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Payments } from '../../../core/payments/payments.ts'
import type { Purchase, Terms } from '../buying/purchase.ts'
import type { Discovery } from '../discovery/discovery.ts'
import type { PeerRecords } from '../peers/peer-records.ts'
import * as wire from '../protocol/tab-extension.ts'
import { digestOf, taskIdOf } from '../protocol/wire.ts'
import type { TaskSettings } from '../settings.ts'
import type { BuyerTabs } from './buyer-tabs.ts'
import {
  awaitsBalance,
  type BuyerTab,
  depositPaymentKeyOf,
  depositUnderWay,
  partiesAsBuyer,
  roomOn,
  unspentOn,
  withDeposit,
} from './tab.ts'

/** The agent's own first deposit covers this many tasks at the price at hand, and it makes none for fewer than the least. */
const TASKS_IN_A_DEPOSIT = 100n
const LEAST_TASKS_IN_A_DEPOSIT = 3n
/** A seller may ask this many times the fee that we would, since it has read the chain's prices at another time. */
const FEE_MARGIN = 2n
const PAUSE_AFTER_FAILURE_MS = 10 * MINUTE_MS

const REFUSALS: Record<wire.Refusal, [ErrorCode, string]> = {
  unsupported: ['unsupported', 'takes no tab in that asset on this network. Its tasks are paid one by one.'],
  closed: ['conflict', 'has closed the tab. Try again, which opens a new one.'],
  full: ['limit_exceeded', `takes at most ${wire.MAX_DEPOSITS} deposits on a tab. Close it, and open a new one.`],
  paid: ['conflict', 'has been paid that deposit already, before this agent was restored. Use a new key.'],
  small: ['invalid_argument', "would need all of that deposit for the chain's fees. Make it larger."],
  unavailable: ['unavailable', 'cannot take a deposit now. Try again later.'],
}

export interface DepositOrder {
  seller: Address
  asset: string
  amount: bigint
  /** The same key gives the same deposit, also after a restore. */
  key: string
  caller: Caller
  allowedBy: 'limits' | 'owner' | 'tab_budget'
}

type Parts = {
  core: Core
  channel: Channel
  payments: Payments
  settings: TaskSettings
  discovery: Discovery
  records: PeerRecords
  held: BuyerTabs
  /** This agent's own answer, as a seller. */
  invoiceFor(buyer: Address, request: wire.DepositRequest): Promise<wire.DepositInvoice>
}

/** Opens tabs and tops them up: when asked to, and by itself within `tab_budget`. */
export class Depositor {
  readonly #parts: Parts
  readonly #requests: Questions<wire.DepositRequest, wire.DepositInvoice>
  /** By the seller, the deposit for which it is being asked to give an invoice. */
  readonly #asking = new Map<string, DepositOrder>()
  readonly #pausedUntilMs = new Map<string, number>()

  constructor(parts: Parts) {
    const { core, channel } = parts
    const timeoutMs = core.timings.payeeAnswerMs
    this.#parts = parts
    this.#requests = new Questions(core, channel, {
      question: { frame: wire.DEPOSIT_REQUEST_FRAME, schema: wire.depositRequestSchema },
      answer: { frame: wire.DEPOSIT_INVOICE_FRAME, schema: wire.depositInvoiceSchema },
      timeoutMs,
      respond: ({ from, body }) => parts.invoiceFor(from.address, body),
      silence: (seller) =>
        `${seller} did not answer within ${timeoutMs / SECOND_MS} seconds, so this call paid nothing.`,
    })
    parts.held.changed.on(({ deposits }) => {
      for (const { id, amount, returned } of deposits) {
        if (returned > 0n) parts.payments.prepaid.settle(depositPaymentKeyOf(id), amount - least(returned, amount))
      }
    })
  }

  /** Resolves with the deposit's id once its payment is in the journal. Until then nothing of it is stored. */
  async deposit(order: DepositOrder, signal: AbortSignal): Promise<string> {
    const { core, held } = this.#parts
    const { seller, asset, amount } = order
    if (seller === core.identity.address) throw new AgentError('invalid_argument', 'An agent needs no tab with itself.')
    const nonce = digestOf(`tab/${order.key}`).slice(0, 32)
    const id = taskIdOf(core.identity.address, seller, nonce)
    const earlier = held.tabs.findDeposit(id)
    if (earlier?.deposit.amount === amount && earlier.tab.asset === asset) return id
    if (earlier)
      throw new AgentError(
        'conflict',
        `That key belongs to a deposit of ${formatAmountOf(earlier.deposit.amount, earlier.tab.asset)}. Use a new one.`,
      )
    const tab = held.openWith(seller, asset)
    if (this.#asking.has(seller) || (tab && depositUnderWay(tab))) {
      throw new AgentError(
        'conflict',
        `A deposit with ${seller} is under way. See \`agent tab list\`, and try again after it.`,
      )
    }
    this.#asking.set(seller, order)
    try {
      await this.#askAndPay(order, { id, nonce }, signal)
    } finally {
      this.#asking.delete(seller)
    }
    return id
  }

  /** Called for each priced task. The task does not wait: if there is no room for it yet, it is paid by itself. */
  depositIfLow({ id, peer, terms }: Purchase, asset: string): void {
    const { core, settings } = this.#parts
    if (!terms || settings.tabBudget.get() === 0n) return
    const seller = peer as Address
    const amount = this.#dueWith(seller, asset, terms)
    if (amount <= 0n || amount < LEAST_TASKS_IN_A_DEPOSIT * terms.maxAmount) return
    const order = { seller, asset, amount, key: `task/${id}`, caller: terms.caller, allowedBy: 'tab_budget' } as const
    void core.background.run('tab deposit', () =>
      this.deposit(order, core.background.signal).catch((error: unknown) => {
        this.#pausedUntilMs.set(seller, core.clock.elapsedMs() + PAUSE_AFTER_FAILURE_MS)
        if (!(error instanceof AgentError)) throw error
        core.log.warn({ seller, error: error.message }, 'tab deposit not made')
      }),
    )
  }

  /** A deposit takes a proof and a block, so the next is made when half of the last is left. Each may double the tab. */
  #dueWith(seller: Address, asset: string, { maxAmount: price, caller }: Terms): bigint {
    const { core, payments, discovery, records, held } = this.#parts
    const tab = held.openWith(seller, asset)
    if (tab) {
      const isLow = roomOn(tab) < greatest(price, (tab.deposits.at(-1)?.amount ?? 0n) / 2n)
      if (!isLow || depositUnderWay(tab) || awaitsBalance(tab) || tab.deposits.length >= wire.MAX_DEPOSITS) return 0n
    }
    if (this.#asking.has(seller) || core.clock.elapsedMs() < (this.#pausedUntilMs.get(seller) ?? 0)) return 0n
    if (!discovery.directory.profile(seller)?.tabAssets?.includes(asset) || !records.hasGoodRecord(seller)) return 0n
    // Half of what limits, budgets and funds allow stays for other spends, such as the task that is paid meanwhile.
    const wanted = greatest(TASKS_IN_A_DEPOSIT * price, tab?.total ?? 0n)
    const { forOneSpend, inAll } = payments.prepaid.room({ asset, recipient: seller, caller, skill: 'tab.open' })
    return least(wanted, this.#budgetLeft(), forOneSpend, inAll / 2n)
  }

  #budgetLeft(): bigint {
    const { settings, held } = this.#parts
    const atRisk = held.tabs.live().map((tab) => {
      const automatic = tab.deposits.filter(({ isAutomatic, state }) => isAutomatic && state !== 'failed')
      const unspent = unspentOn(tab) + (depositUnderWay(tab)?.amount ?? 0n)
      return least(unspent, sumOf(automatic.map(({ amount }) => amount)))
    })
    const asked = [...this.#asking.values()].filter(({ allowedBy }) => allowedBy === 'tab_budget')
    return settings.tabBudget.get() - sumOf(atRisk) - sumOf(asked.map(({ amount }) => amount))
  }

  async #askAndPay(order: DepositOrder, { id, nonce }: { id: string; nonce: string }, signal: AbortSignal) {
    const { core, payments, discovery, held } = this.#parts
    const { seller, asset, amount, caller, allowedBy } = order
    const isListed = (profile = discovery.directory.profile(seller)) => profile?.tabAssets?.includes(asset)
    if (!isListed() && !isListed(await abortable(discovery.lookUp(seller), signal)))
      throw refused(seller, 'unsupported')
    await abortable(payments.ready(asset, amount), signal)

    const tabId = held.openWith(seller, asset)?.id
    const named = { id: tabId ?? id, peer: seller, asset }
    const refundTo = held.refundTo(named, id)
    const request = { tabId, nonce, network: core.network, asset, amount: String(amount), refundTo }
    let answer = await this.#requests.ask(seller, request, signal)
    // A request that was repeated may be answered again after the next has begun.
    if (answer.nonce !== nonce) answer = await this.#requests.ask(seller, request, signal)

    const open = held.openWith(seller, asset)
    if ('refusal' in answer) {
      if (answer.refusal === 'closed' && open) held.close(open)
      throw refused(seller, answer.refusal)
    }
    if (open?.id !== tabId) throw new AgentError('conflict', 'The tab was closed meanwhile. Nothing was paid.')
    const { slip, payTo } = answer
    const isAsAsked =
      slip.depositId === id && slip.amount === request.amount && slip.refundDigest === digestOfJson(refundTo)
    if (!isAsAsked || !wire.isSignedOnTab('slip', partiesAsBuyer(core, named), slip)) {
      throw new AgentError('damaged', `${seller} did not sign for the deposit that was asked. Nothing was paid.`)
    }
    const fee = BigInt(slip.fee ?? 0)
    const mostFee = least(FEE_MARGIN * payments.invoicing.depositTerms(payTo, refundTo, asset).fee, amount - 1n)
    if (fee > mostFee) {
      const asks = `${seller} would keep ${formatAmountOf(fee, asset)} of the deposit for the chain's fees`
      throw new AgentError(
        'limit_exceeded',
        `${asks}, and ${formatAmountOf(mostFee, asset)} is the most. Nothing was paid.`,
      )
    }
    const isAutomatic = allowedBy === 'tab_budget'
    const spend = { key: depositPaymentKeyOf(id), amount, asset, recipient: seller, caller, skill: 'tab.open' }
    // Nobody asked for this deposit, so the owner is not troubled with it.
    if (isAutomatic && (amount > payments.prepaid.room(spend).inAll || !payments.prepaid.allows(spend, false))) {
      throw new AgentError('limit_exceeded', `A deposit with ${seller} would need the owner, so none was made.`)
    }
    const purpose = `a deposit on the tab ${named.id}`
    const payment = payments.pay({ ...spend, invoice: payTo, purpose, authorised: allowedBy === 'owner' })
    const nowMs = core.clock.now()
    const tab: BuyerTab = open ?? {
      ...named,
      state: 'open',
      total: 0n,
      reserved: 0n,
      deposits: [],
      usedAtMs: nowMs,
      reminders: 0,
      remindedAtMs: nowMs,
    }
    const state = 'error' in payment ? 'failed' : payment.state
    held.save(withDeposit(tab, { id, amount, slip, state, isAutomatic, returned: 0n }))
  }
}

function refused(seller: Address, refusal: wire.Refusal): AgentError {
  const [code, why] = REFUSALS[refusal]
  return new AgentError(code, `${seller} ${why}`)
}
