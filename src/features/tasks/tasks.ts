import { formatAmount } from '../../base/values/amount.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import type { Payments } from '../../core/payments/payments.ts'
import type { Spending } from '../../core/payments/spending.ts'
import type { Programs } from '../../networks/programs.ts'
import { addAccountsSkill } from './accounts/accounts.ts'
import { addSessionSkill } from './accounts/sessions.ts'
import { taskViews } from './accounts/task-views.ts'
import { Buyer } from './buying/buyer.ts'
import { Delegator } from './buying/delegation.ts'
import { addDelegationSkill } from './buying/delegation-skill.ts'
import { Hiring } from './buying/hiring.ts'
import { remindOfOverdueRefunds } from './buying/overdue-refunds.ts'
import { UsedKeys } from './buying/used-keys.ts'
import { endTradeAtReset } from './chain-reset.ts'
import { Discovery } from './discovery/discovery.ts'
import { addDiscoverySkills } from './discovery/discovery-skills.ts'
import { OwnCard } from './discovery/own-card.ts'
import { addEscrow } from './escrow/escrow.ts'
import type { TaskFiles } from './files/task-files.ts'
import { PeerRecords } from './peers/peer-records.ts'
import { addRecordSkills } from './peers/record-skills.ts'
import { MAX_SKILLS, offeredSkills } from './protocol/card.ts'
import { Claims } from './selling/claims.ts'
import { serveOperations } from './selling/operations.ts'
import { Provider } from './selling/provider.ts'
import { defineTaskSettings } from './settings.ts'
import { addTabs } from './tabs/tabs.ts'
import { addTaskSkills } from './task-skills.ts'

type Ports = { channel: Channel; payments: Spending; programs: Programs; files: TaskFiles }

/** Lets the agent hire and be hired. Add it after whatever loads skills at start, for it resumes tasks that need them. */
export function addTasks(core: Core, { channel, payments, programs, files }: Ports): void {
  const settings = defineTaskSettings(core.settings)
  const card = new OwnCard(core, settings, payments)
  const discovery = new Discovery(core, channel, settings, card)
  const totalOnTab = (tabId: string): bigint => tabs.given.tabs.find(tabId)?.total ?? 0n
  const provider = new Provider({ core, channel, payments, settings, totalOnTab })
  const escrow = addEscrow(core, { channel, spending: payments, programs, provider })
  const buyer = new Buyer({ core, escrow: escrow.buying, channel, payments, settings, directory: discovery.directory })
  escrow.buying.serve(buyer)
  files.follow(buyer, provider)
  const records = new PeerRecords({
    core,
    directory: discovery.directory,
    purchases: buyer.changed,
    sales: provider.changed,
  })
  remindOfOverdueRefunds(core, buyer, records.debts)
  const tabs = addTabs({ core, channel, payments, settings, discovery, records, buyer, provider })
  const keys = new UsedKeys(core)
  const hiring = new Hiring({ core, escrow: escrow.buying, buyer, discovery, payments, keys, tabs })
  const delegator = new Delegator({ core, buyer, hiring, discovery, keys, records })
  const claims = new Claims({ core, channel, payments, provider })
  serveOperations({ core, escrow: escrow.selling, channel, payments, provider, claims, tabs: tabs.given })
  endTradeAtReset({ core, payments, buyer, provider, tabs, debts: records.debts, deposits: escrow.deposits })
  addDiscoverySkills(core, discovery, card, settings, records)
  addRecordSkills(core, records)
  payments.receivables.push((asset) => records.debts.totals('us').get(asset) ?? 0n)
  addTaskSkills({ core, payments, buyer, provider, hiring, keys, files: files.hired })
  const views = taskViews(buyer, provider)
  addAccountsSkill(core, views)
  addSessionSkill(core, views)
  addDelegationSkill(core, delegator)

  core.status.push(() => ({
    tasks: { hired_open: buyer.tasks.openCount(), served_open: provider.tasks.openCount() },
    offers: Object.fromEntries([...core.config.offers.get()].map(([skill, price]) => [skill, price.toString()])),
    known_agents: discovery.directory.size,
  }))
  core.checks.push(() => checkOffers(core))
  core.checks.push(() => checkDebts(payments))
}

function checkDebts({ invoicing }: Payments): Finding[] {
  const { count, total } = invoicing.owed()
  if (count === 0) return []
  return [
    {
      check: 'refunds',
      state: 'warning',
      detail: `${formatAmount(total)} is set aside for buyers, from tasks that could not be refunded yet: ${count} in all.`,
      mend: '`agent task list --role served` shows them as owed. `agent task cancel ID` asks the owner to decide one.',
    },
  ]
}

function checkOffers(core: Core): Finding[] {
  const served = offeredSkills(core)
    .slice(0, MAX_SKILLS)
    .map(({ skill }) => skill.name)
  const idle = [...core.config.offers.get().keys()].filter((name) => !served.includes(name))
  if (idle.length === 0) return [{ check: 'offers', state: 'ok', detail: `${served.length} skills are on offer.` }]
  const detail = `Offered, but not on the card: ${idle.join(', ')}.`
  return [
    {
      check: 'offers',
      state: 'warning',
      detail,
      mend: `Check the names against \`agent skills\`. A card lists up to ${MAX_SKILLS}, and none that changes settings.`,
    },
  ]
}
