import * as z from 'zod'
import { MAX_AMOUNT } from '../../base/values/amount.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { amountSchema } from '../../base/values/schemas.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import { noParams } from '../../core/gate/meta.ts'
import { budgetViewSchema } from '../../core/payments/policy/budgets.ts'
import { Spending } from '../../core/payments/spending.ts'
import { ChainReset, type Rail } from '../../networks/rail.ts'
import type { TokenProgram } from '../../networks/tokens.ts'
import { addWalletHealth } from './health.ts'
import { addHistorySkill } from './history.ts'
import { Memos } from './memos.ts'
import { Payees } from './payees.ts'
import { Refill } from './refill.ts'
import { addSendSkill } from './send.ts'
import { Tokens } from './tokens/tokens.ts'
import { addTreasury } from './treasury.ts'

const balanceSchema = z.object({
  token: z.string(),
  balance: z.string(),
  available: z.string(),
  pending: z.string(),
  set_aside: z.string(),
  owed_to_us: z.string(),
})

export interface Money {
  payments: Spending
  /** Mints play money for `agent up --fund`: once for each amount, however often the agent is started with it. */
  fund(amount: bigint): Promise<void>
}

/** The wallet, its limits and the `wallet.*` skills. The wallet opens in the background, and delays nothing else. */
export function addMoney(
  core: Core,
  { rail, channel }: { rail: Rail & { tokens: TokenProgram }; channel: Channel },
): Money {
  const spending = new Spending(core, rail, channel)
  addSendSkill(core, spending, new Payees(core, channel, spending))
  addReadSkills(core, spending, new Memos(core, channel, spending))
  addWalletHealth(core, spending)
  addTreasury(core, channel, spending)
  new Refill(core, channel, spending)
  const tokens = new Tokens(core, { spending, channel, program: rail.tokens })

  core.skills.add({
    name: 'wallet.rescan',
    description: 'Reads the chain again from its first block. After a chain reset, it starts over on the new chain.',
    effect: 'settings',
    resumable: true,
    trustedResult: true,
    input: noParams,
    output: () => balanceSchema,
    // Whether the chain was reset shows only once it runs.
    loosens: () => 'If the chain was reset, it forgets the old funds and lets spending go on.',
    run: () => Promise.all([spending.queue.rescan(), tokens.rescan()]).then(() => balanceOf(spending)),
  })

  async function fund(amount: bigint, label: string): Promise<void> {
    if (!rail.mint) throw new AgentError('unsupported', 'Only the local network has play money. See `agent fund`.')
    await spending.prepare()
    const invoice = rail.invoice(`fund/${label}`)
    const reference = rail.referenceOf(invoice)
    if (amount === 0n || rail.hasArrived(reference)) return
    if (rail.funds().total + amount > MAX_AMOUNT) {
      throw new AgentError('limit_exceeded', 'The balance would pass the largest amount, 2^128 - 1.')
    }
    spending.invoicing.announce(reference, { sender: 'the local network', purpose: 'play money' })
    rail.mint(invoice, amount)
    await spending.queue.refresh()
  }

  if (rail.mint) {
    core.skills.add({
      name: 'wallet.fund',
      description: 'Mints play money for this agent. Only the local network has this skill.',
      effect: 'write',
      resumable: true,
      trustedResult: true,
      input: z.strictObject({ amount: amountSchema.describe('Such as "1.5 LEZ". A bare number is in base units.') }),
      output: () => balanceSchema,
      run: ({ amount }, { key }) => fund(amount, `call/${key}`).then(() => balanceOf(spending)),
    })
  }
  return {
    payments: spending,
    fund: (amount) =>
      fund(amount, `up/${amount}`).catch((error: unknown) => {
        // Only a running agent can be told to rescan, so a reset must not keep it from starting.
        if (!(error instanceof ChainReset)) throw error
      }),
  }
}

function addReadSkills(core: Core, spending: Spending, memos: Memos): void {
  const { rail } = spending

  /** Once the chain has been read there is always an answer, with a warning if it may be behind. */
  async function warningOnCatchUp(): Promise<string | undefined> {
    try {
      await spending.catchUp()
      return spending.queue.hasCaughtUp
        ? undefined
        : 'This is as the wallet last saw it. It is still reading the chain since the agent started.'
    } catch (error) {
      if (!rail.head()) throw error
      return `This is as the wallet last saw it. ${messageOf(error)}`
    }
  }

  core.skills.add({
    name: 'wallet.balance',
    description: "Shows the agent's balance, and how much of it is free to spend.",
    effect: 'read',
    trustedResult: true,
    input: z.strictObject({
      token: z
        .string()
        .trim()
        .regex(/^(lez|native)?$/i, 'This shows only the native token, LEZ. token.balance shows listed tokens.')
        .optional()
        .describe('Only the native token, LEZ, is held.'),
    }),
    output: () =>
      balanceSchema.extend({ budgets: z.array(budgetViewSchema()).optional(), warning: z.string().optional() }),
    async run() {
      const warning = await warningOnCatchUp()
      const { budgets } = spending.policy
      return { ...balanceOf(spending), budgets: budgets.isEmpty ? undefined : budgets.describe(), warning }
    },
  })

  addHistorySkill(core, { spending, memos, warningOnCatchUp })

  core.skills.add({
    name: 'wallet.address',
    description: 'Shows where the agent can be paid: its address, its public account and its shielded keys.',
    effect: 'read',
    trustedResult: true,
    input: noParams,
    output: () => z.object({ address: z.string(), ...rail.direct.addressesSchema.shape }),
    async run() {
      await warningOnCatchUp()
      const addresses = rail.direct.addresses()
      spending.queue.watchClosely()
      return { address: core.identity.address, ...addresses }
    },
  })
}

function balanceOf(spending: Spending): z.infer<typeof balanceSchema> {
  const { total, setAside } = spending.rail.funds()
  const pending = spending.journal.inFlight().all
  return {
    token: spending.rail.asset,
    balance: String(total),
    available: String(spending.available(pending)),
    pending: String(pending),
    set_aside: String(setAside),
    owed_to_us: String(spending.receivables.reduce((sum, owed) => sum + owed(spending.rail.asset), 0n)),
  }
}
