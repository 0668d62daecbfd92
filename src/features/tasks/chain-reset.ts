import type { Core } from '../../core/gate/core.ts'
import type { Payments } from '../../core/payments/payments.ts'
import type { Buyer } from './buying/buyer.ts'
import type { Deposits } from './escrow/deposits.ts'
import type { Debts } from './peers/debts.ts'
import { ASSET } from './protocol/payment-extension.ts'
import type { Provider } from './selling/provider.ts'
import { invoiceKeyOf } from './selling/sale.ts'
import { depositInvoiceKeyOf, depositPaymentKeyOf, depositUnderWay, type TakenDeposit } from './tabs/tab.ts'
import type { Tabs } from './tabs/tabs.ts'
import { taskIdIn } from './task-record.ts'

type Parts = {
  core: Core
  payments: Payments
  buyer: Buyer
  provider: Provider
  tabs: Tabs
  debts: Debts
  deposits: Deposits
}

/** `keys` are those of the invoices whose money is gone. */
type Reset = { assets: string[]; keys: string[] }

/**
 * When the agent starts over on a new chain, ends all that rested on the money of the old one. Nothing of it is paid
 * out of new money, and nothing of it stays on the books as owed. It all happens in the commit of the reset.
 */
export function endTradeAtReset(parts: Parts): void {
  const { core, payments, debts, deposits } = parts
  payments.invoicing.voided.on((reset) => {
    const debtKeys = reset.assets.flatMap((asset) => debts.keysIn(asset))
    // Tabs go before their tasks, whose end would otherwise settle them.
    const ended = {
      'escrow deposits': reset.assets.includes(ASSET) ? deposits.forgetAll() : 0,
      tabs: voidHeldTabs(parts, reset) + voidGivenTabs(parts, reset),
      tasks: voidSales(parts, reset) + voidPurchases(parts, reset, debtKeys),
      debts: debtKeys.length,
    }
    for (const key of debtKeys) debts.set(key, undefined)
    const counts = Object.entries(ended).flatMap(([what, count]) => (count > 0 ? [`${what}: ${count}`] : []))
    if (counts.length === 0) return
    const text = `The chain's reset has ended these, with nothing paid or refunded: ${counts.join(', ')}.`
    core.notices.emit({ kind: 'wallet', text })
  })
}

function idsIn(keys: string[], keyOf: (id: string) => string): string[] {
  return keys.flatMap((key) => taskIdIn(key, keyOf) ?? [])
}

function voidHeldTabs({ payments, tabs: { held } }: Parts, { assets }: Reset): number {
  const live = held.tabs.live().filter(({ asset }) => assets.includes(asset))
  for (const tab of live) {
    held.save({ ...tab, state: 'closed', isVoid: true })
    const underWay = depositUnderWay(tab)
    if (underWay) payments.cancel(depositPaymentKeyOf(underWay.id))
  }
  return live.length
}

function voidGivenTabs({ core, tabs: { given } }: Parts, { assets, keys }: Reset): number {
  const gone = new Set(idsIn(keys, depositInvoiceKeyOf))
  const live = given.tabs.live().filter(({ asset }) => assets.includes(asset))
  const withMoney = [...gone].flatMap((id) => given.tabs.findDeposit(id)?.tab ?? [])
  const all = new Map([...live, ...withMoney].map((tab) => [tab.id, tab]))
  for (const tab of all.values()) {
    const deposits = tab.deposits.map(
      (deposit): TakenDeposit =>
        gone.has(deposit.id) ? { ...deposit, state: 'void', approvalId: undefined } : deposit,
    )
    given.tabs.save({ ...tab, state: 'closed', isVoid: true, deposits })
    for (const { approvalId } of tab.deposits) if (approvalId) core.approvals.withdraw(approvalId)
  }
  return all.size
}

function voidSales({ provider }: Parts, { assets, keys }: Reset): number {
  const open = provider.tasks
    .open()
    .filter(({ asset = ASSET, payment }) => assets.includes(asset) && payment.state !== 'free')
  const ids = new Set([...open.map(({ id }) => id), ...idsIn(keys, invoiceKeyOf)])
  for (const id of ids) provider.apply(id, { type: 'chain-reset' })
  return ids.size
}

function voidPurchases({ buyer }: Parts, { assets }: Reset, debtKeys: string[]): number {
  const open = buyer.tasks.open().filter(({ asset = ASSET, terms }) => assets.includes(asset) && terms)
  const ids = new Set([...open.map(({ id }) => id), ...idsIn(debtKeys, (id) => `purchase:${id}`)])
  for (const id of ids) buyer.apply(id, { type: 'chain-reset' })
  return ids.size
}
