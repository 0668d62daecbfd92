import * as z from 'zod'
import { abortable, SECOND_MS } from '../../../base/async/clock.ts'
import type { Address } from '../../../base/values/address.ts'
import { secondsSchema } from '../../../base/values/duration.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { addressSchema, amountSchema, flagSchema, parseWith, wholeNumber } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { hasOwnersWord } from '../../../core/gate/authority.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Payments } from '../../../core/payments/payments.ts'
import { idempotencyKeySchema, spendKey } from '../../../core/payments/skill-spends.ts'
import { ASSET } from '../protocol/payment-extension.ts'
import { TAB_LOST_FRAME } from '../protocol/tab-extension.ts'
import { contentSchema, wordSchema } from '../skill-fields.ts'
import type { BuyerTabs } from './buyer-tabs.ts'
import type { Depositor } from './depositor.ts'
import type { SellerTabs } from './seller-tabs.ts'
import { signBalance } from './settlement.ts'
import { provenSchema, type Statement, statementSchema, verifyStatement } from './statement.ts'
import {
  awaitsBalance,
  type BuyerTab,
  depositPaymentKeyOf,
  landedOf,
  partiesAsBuyer,
  partiesAsSeller,
  type SellerTab,
} from './tab.ts'
import type { TabTable } from './tab-table.ts'
import { describeBuyerTab, describeSellerTab, tabViewSchema } from './tab-view.ts'

type Parts = {
  core: Core
  channel: Channel
  payments: Payments
  held: BuyerTabs
  given: SellerTabs
  depositor: Depositor
}
type Waiting = { wait: boolean; wait_seconds: number }

const roleField = wordSchema
  .pipe(z.enum(['buyer', 'seller']))
  .default('buyer')
  .describe("This agent's side of the tab: buyer or seller.")
const waitFields = {
  wait: flagSchema.default(true).describe('Wait until the money has moved.'),
  wait_seconds: secondsSchema(1, 86_400).default(600).describe('The longest to wait. The payment goes on afterwards.'),
}
const oneTabFields = {
  agent_address: addressSchema.describe('The agent on the other side of the tab.'),
  role: roleField,
  tab_id: wordSchema.optional().describe('One of the tabs with that agent. By default, the newest.'),
}

export function addTabSkills({ core, channel, payments, held, given, depositor }: Parts): void {
  const { skills } = core

  /** Resolves with the tab as it stands when `isDone` holds or the time is up. */
  async function waitFor(start: BuyerTab, isDone: (tab: BuyerTab) => boolean, waiting: Waiting, signal: AbortSignal) {
    const latest = (): BuyerTab => held.tabs.find(start.id) ?? start
    if (!waiting.wait || isDone(latest())) return latest()
    const { promise, resolve } = Promise.withResolvers<void>()
    const stopListening = held.changed.on((tab) => tab.id === start.id && isDone(tab) && resolve())
    const stopTimer = core.clock.after(waiting.wait_seconds * SECOND_MS, resolve)
    await abortable(promise, signal).finally(() => {
      stopListening()
      stopTimer()
    })
    return latest()
  }

  skills.add({
    name: 'tab.open',
    description:
      'Leaves a deposit with a seller, or tops it up. Tasks are then taken from it, with no wait for the chain.',
    effect: 'spend',
    outlivesCall: true,
    resumable: true,
    trustedResult: true,
    input: z.strictObject({
      agent_address: addressSchema.describe('The seller.'),
      amount: amountSchema
        .refine((amount) => amount > 0n, 'The amount must be at least 1.')
        .describe('The deposit. What is not spent comes back when the tab closes.'),
      asset: z.string().trim().toUpperCase().max(16).default(ASSET).describe('The kind of money.'),
      ...waitFields,
      idempotency_key: idempotencyKeySchema,
    }),
    output: tabViewSchema,
    aliases: { address: 'agent_address', agent: 'agent_address' },
    async run({ agent_address: seller, amount, asset, idempotency_key, ...waiting }, context) {
      const { caller, signal } = context
      const key = spendKey('tab', context, idempotency_key)
      const allowedBy = hasOwnersWord(context) ? 'owner' : 'limits'
      const id = await depositor.deposit({ seller, asset, amount, key, caller, allowedBy }, signal)
      const start = held.tabs.findDeposit(id)?.tab
      if (!start) throw new Error('The deposit was not recorded.')
      const isDone = (tab: BuyerTab): boolean => {
        const state = tab.deposits.find((deposit) => deposit.id === id)?.state
        return state === 'executed' ? tab.state !== 'open' || !awaitsBalance(tab) : state !== 'pending'
      }
      const tab = await waitFor(start, isDone, waiting, signal)
      const payment = payments.find(depositPaymentKeyOf(id))
      if (payment && 'error' in payment) {
        const code = payment.state === 'failed' ? 'payment_failed' : payment.state
        throw new AgentError(payment.isInDoubt ? 'interrupted' : code, payment.error)
      }
      return describeBuyerTab(tab, payments)
    },
  })

  skills.add({
    name: 'tab.close',
    description: 'Closes a tab. Once its open tasks have ended, the unspent deposit goes back to the buyer.',
    effect: 'send',
    resumable: true,
    trustedResult: true,
    input: z.strictObject({ ...oneTabFields, ...waitFields }),
    output: tabViewSchema,
    aliases: { address: 'agent_address', agent: 'agent_address' },
    async run({ agent_address: peer, role, tab_id, ...waiting }, { signal }) {
      if (role === 'seller') {
        const tab = chosen(given.tabs, peer, tab_id)
        given.close(tab)
        return describeSellerTab(given.tabs.find(tab.id) ?? tab)
      }
      const mayBeLost = core.restorations.latest() && !tab_id && held.tabs.live(peer).length === 0
      if (mayBeLost) channel.send(peer, TAB_LOST_FRAME, {})
      const asked =
        'The agent was restored, so it has asked the seller to close any that it has lost, and return the rest.'
      const tab = chosen(held.tabs, peer, tab_id, mayBeLost ? asked : undefined)
      if (tab.state !== 'closed') held.close(tab)
      return describeBuyerTab(await waitFor(tab, ({ state }) => state === 'closed', waiting, signal), payments)
    },
  })

  skills.add({
    name: 'tab.list',
    description: 'Lists the tabs that this agent holds with sellers, or that buyers hold with it, newest first.',
    effect: 'read',
    trustedResult: true,
    input: z.strictObject({
      role: roleField,
      agent_address: addressSchema.optional().describe('Only tabs with this agent.'),
      limit: wholeNumber(1, 1000).default(50).describe('The size of a page.'),
      cursor: wholeNumber(1, Number.MAX_SAFE_INTEGER).optional().describe('The `next` of the page before.'),
    }),
    output: () => z.object({ tabs: z.array(tabViewSchema()), next: z.number().optional() }),
    run({ role, agent_address: peer, limit, cursor }) {
      if (role === 'seller') {
        const { tabs, next } = given.tabs.page(peer, limit, cursor)
        return { tabs: tabs.map(describeSellerTab), next }
      }
      const { tabs, next } = held.tabs.page(peer, limit, cursor)
      return { tabs: tabs.map((tab) => describeBuyerTab(tab, payments)), next }
    },
  })

  skills.add({
    name: 'tab.statement',
    description: 'Gives what each side has signed for a tab, which anyone can check with tab.verify.',
    effect: 'read',
    input: z.strictObject(oneTabFields),
    output: () => statementSchema.extend({ buyer: z.string(), provider: z.string() }),
    run({ agent_address: peer, role, tab_id }): Statement {
      if (role === 'seller') {
        const tab = chosen(given.tabs, peer, tab_id)
        const slips = landedOf(tab).map(({ slip }) => slip)
        return {
          ...partiesAsSeller(core, tab),
          slips,
          voucher: tab.voucher,
          balance: signBalance(core, tab),
          receipt: tab.receipt,
        }
      }
      const tab = chosen(held.tabs, peer, tab_id)
      const slips = landedOf(tab).map(({ slip }) => slip)
      return { ...partiesAsBuyer(core, tab), slips, voucher: tab.voucher, balance: tab.balance, receipt: tab.receipt }
    },
  })

  skills.add({
    name: 'tab.verify',
    description: "Checks the signatures in a tab's statement, and says what each side has signed.",
    effect: 'read',
    input: z.strictObject({ statement: contentSchema.describe('What tab.statement gave, on any agent.') }),
    output: provenSchema,
    run: ({ statement }) => verifyStatement(parseWith(statementSchema, statement, 'The statement')),
  })
}

function chosen<Tab extends BuyerTab | SellerTab>(
  tabs: TabTable<Tab>,
  peer: Address,
  id: string | undefined,
  advice = 'See `agent tab list`.',
): Tab {
  const tab = id === undefined ? (tabs.live(peer).at(-1) ?? tabs.page(peer, 1).tabs[0]) : tabs.find(id)
  if (tab?.peer === peer) return tab
  throw new AgentError('not_found', `There is no such tab with ${peer}. ${advice}`)
}
