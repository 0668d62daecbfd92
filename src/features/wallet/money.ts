import * as z from 'zod'
import { MAX_AMOUNT } from '../../base/values/amount.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { amountSchema, wholeNumber } from '../../base/values/schemas.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import { noParams } from '../../core/gate/meta.ts'
import { ChainReset } from '../../core/payments/observer.ts'
import { Spending } from '../../core/payments/spending.ts'
import type { ModuleBus } from '../../networks/logos/bus.ts'
import { type Invoice, noteId, publicName } from '../../networks/logos/wallet/ids.ts'
import { LezWallet } from '../../networks/logos/wallet/lez-wallet.ts'
import { Sequencer, type SequencerTransport } from '../../networks/logos/wallet/sequencer.ts'
import { addWalletHealth } from './health.ts'
import { Payees } from './payees.ts'
import { addSendSkill } from './send.ts'

export interface MoneyPorts {
  bus: ModuleBus
  /** Where the wallet module keeps its files. */
  dir: string
  sequencer: SequencerTransport
  /** Where the wallet module reaches that sequencer. */
  sequencerUrl: string
  channel: Channel
  /** Makes play money. Only the local network can. */
  mint?: (to: Invoice, amount: bigint) => void
}

export interface Money {
  payments: Spending
  /** Mints play money for `agent up --fund`: once for each amount, however often the agent is started with it. */
  fund(amount: bigint): Promise<void>
}

/** The wallet, its limits and the `wallet.*` skills. The wallet opens in the background, and delays nothing else. */
export function addMoney(core: Core, { bus, dir, sequencerUrl, channel, mint, ...ports }: MoneyPorts): Money {
  const sequencer = new Sequencer(ports.sequencer)
  const wallet = new LezWallet({
    ...{ bus, sequencer, sequencerUrl, stopping: core.background.signal },
    dir,
    phrase: () => core.identity.phrase(),
    onDamage(path) {
      const text = `The wallet file ${path} is damaged. It was left as it is, and the wallet is rebuilt from the recovery phrase.`
      core.notices.emit({ kind: 'wallet', text })
    },
  })
  const spending = new Spending(core, wallet, sequencer)
  addSendSkill(core, spending, new Payees(core, channel, spending))
  addReadSkills(core, spending)
  addWalletHealth(core, spending)

  core.skills.add({
    name: 'wallet.rescan',
    description: 'Reads the chain again from its first block. After a chain reset, it starts over on the new chain.',
    effect: 'settings',
    resumable: true,
    trustedResult: true,
    input: noParams,
    // Whether the chain was reset shows only once it runs.
    loosens: () => 'If the chain was reset, it forgets the old funds and lets spending go on.',
    run: () => spending.queue.rescan().then(() => balanceOf(spending)),
  })

  async function fund(amount: bigint, label: string): Promise<void> {
    if (!mint) throw new AgentError('unsupported', 'Only the local network has play money. See `agent fund`.')
    await spending.prepare()
    const invoice = spending.ownInvoice(`fund/${label}`)
    if (amount === 0n || spending.books.get(noteId(invoice))) return
    if (spending.books.total.get() + amount > MAX_AMOUNT) {
      throw new AgentError('limit_exceeded', 'The balance would pass the largest amount, 2^128 - 1.')
    }
    spending.announce(noteId(invoice), { sender: 'the local network', purpose: 'play money' })
    mint(invoice, amount)
    await spending.queue.refresh()
  }

  if (mint) {
    core.skills.add({
      name: 'wallet.fund',
      description: 'Mints play money for this agent. Only the local network has this skill.',
      effect: 'write',
      resumable: true,
      trustedResult: true,
      input: z.strictObject({ amount: amountSchema.describe('Whole base units.') }),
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

function addReadSkills(core: Core, spending: Spending): void {
  /** Once the books exist they always answer, with a warning if they may be behind. */
  async function warningOnCatchUp(): Promise<string | undefined> {
    try {
      await spending.catchUp()
      return undefined
    } catch (error) {
      if (!spending.books.mark.get()) throw error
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
        .regex(/^(lez|native)?$/i, 'The agent holds only the native token, LEZ.')
        .optional()
        .describe('Only the native token, LEZ, is held.'),
    }),
    async run() {
      const warning = await warningOnCatchUp()
      return { ...balanceOf(spending), warning }
    },
  })

  core.skills.add({
    name: 'wallet.history',
    description: 'Lists payments in and out, newest first.',
    effect: 'read',
    input: z.strictObject({
      limit: wholeNumber(1, 1000).default(50).describe('How many to list.'),
      before: wholeNumber(1, Number.MAX_SAFE_INTEGER).optional().describe('The `next` of the previous page.'),
    }),
    async run({ limit, before }) {
      const warning = await warningOnCatchUp()
      const lines = spending.journal.page(limit + 1, before)
      return { transactions: lines.slice(0, limit), next: lines.length > limit ? lines[limit - 1]?.id : null, warning }
    },
  })

  core.skills.add({
    name: 'wallet.address',
    description: 'Shows where the agent can be paid: its address, its public account and its shielded keys.',
    effect: 'read',
    trustedResult: true,
    input: noParams,
    async run() {
      await warningOnCatchUp()
      const { npk, vpk, deposit, signer } = spending.profile()
      spending.queue.watchClosely()
      return {
        address: core.identity.address,
        public_account: publicName(deposit),
        signer: publicName(signer),
        npk,
        vpk,
      }
    },
  })
}

function balanceOf(spending: Spending): JsonObject {
  const { total, setAside } = spending.books
  const pending = spending.journal.inFlight().all
  return {
    token: 'LEZ',
    balance: String(total.get()),
    available: String(spending.available(pending)),
    pending: String(pending),
    set_aside: String(setAside.get()),
  }
}
