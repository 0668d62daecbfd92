import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Payments } from '../../../core/payments/payments.ts'
import type { Buyer } from '../buying/buyer.ts'
import type { Purchase } from '../buying/purchase.ts'
import type { Discovery } from '../discovery/discovery.ts'
import type { PeerRecords } from '../peers/peer-records.ts'
import { ASSET } from '../protocol/payment-extension.ts'
import type { Message } from '../protocol/wire.ts'
import type { Provider } from '../selling/provider.ts'
import type { TaskSettings } from '../settings.ts'
import { BuyerTabs } from './buyer-tabs.ts'
import { Depositor } from './depositor.ts'
import { SellerTabs } from './seller-tabs.ts'
import { addTabSkills } from './tab-skills.ts'

type Parts = {
  core: Core
  channel: Channel
  payments: Payments
  settings: TaskSettings
  discovery: Discovery
  records: PeerRecords
  buyer: Buyer
  provider: Provider
}

export interface Tabs {
  /** The tabs that buyers hold with this agent. */
  given: SellerTabs
  /** Those that it holds with sellers. */
  held: BuyerTabs
  /** Starts a priced task: on a tab if there is one that it may use, and otherwise with a payment of its own. */
  startPriced(task: Purchase, message: Message): void
}

/** A tab is a deposit with a seller, from which tasks are paid without the chain. */
export function addTabs(parts: Parts): Tabs {
  const { debts } = parts.records
  const held = new BuyerTabs({ ...parts, debts })
  const given = new SellerTabs({ ...parts, debts })
  const depositor = new Depositor({ ...parts, held, invoiceFor: (buyer, request) => given.invoiceFor(buyer, request) })
  addTabSkills({ ...parts, held, given, depositor })
  return {
    given,
    held,
    startPriced(task, message) {
      if (!held.startOnTab(task, message, ASSET)) parts.buyer.start(task, message)
      depositor.depositIfLow(task, ASSET)
    },
  }
}
