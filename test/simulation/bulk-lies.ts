// A peer that lies about a tab or a shared transfer is the real agent with its frames rewritten, and signed again.
import { Outbox } from '../../src/core/channel/outbox.ts'
import { COALESCE_FRAMES } from '../../src/core/payments/coalescing/coalescing.ts'
import { Invoicing } from '../../src/core/payments/invoicing.ts'
import { ASSET, PAYMENT } from '../../src/features/tasks/protocol/payment-extension.ts'
import { signOnTab, TAB_BALANCE_FRAME, TAB_RECORD_FRAME } from '../../src/features/tasks/protocol/tab-extension.ts'
import { REQUEST_FRAME } from '../../src/features/tasks/protocol/wire.ts'
import { depositInvoiceKeyOf } from '../../src/features/tasks/tabs/tab.ts'
import type { Machine } from './machine.ts'
import type { World } from './world.ts'

/** `tell` changes the body of a frame of the kind `frame`, and returns whether it did. */
export const TAB_LIES = {
  'lower-total': {
    by: 'buyer',
    frame: REQUEST_FRAME,
    tell({ params }, { sign }) {
      const { tabId, ...voucher } = params?.message?.metadata?.[PAYMENT.voucher] ?? {}
      if (voucher.total === voucher.amount) return false
      params.message.metadata[PAYMENT.voucher] = {
        ...sign('voucher', tabId, voucher, { total: voucher.amount }),
        tabId,
      }
      return true
    },
  },
  'replayed-voucher': {
    by: 'buyer',
    frame: REQUEST_FRAME,
    tell({ params }, { memory }) {
      const voucher = params?.message?.metadata?.[PAYMENT.voucher]
      if (!voucher) return false
      // One that was signed while many tasks were open has a total that is high enough for another.
      if (Number(voucher.total) > Number(memory.voucher?.total ?? 0)) memory.voucher = voucher
      params.message.metadata[PAYMENT.voucher] = memory.voucher
      return memory.voucher.taskId !== voucher.taskId
    },
  },
  'nothing-spent': {
    by: 'buyer',
    frame: TAB_RECORD_FRAME,
    tell(record, { sign }) {
      record.spent = sign('voucher', record.tabId, record.spent, { total: '0' })
      return record.close
    },
  },
  overcharge: {
    by: 'seller',
    frame: TAB_BALANCE_FRAME,
    keepsRest: true,
    tell(frame, { sign }) {
      frame.balance = sign('balance', frame.tabId, frame.balance, { total: frame.balance.deposited })
      return frame.balance.isClosed
    },
  },
  'kept-rest': { by: 'seller', frame: TAB_BALANCE_FRAME, keepsRest: true, tell: ({ balance }) => balance.isClosed },
}

export const BURST_LIES = {
  'hidden-agreement': {
    by: 'either',
    frame: COALESCE_FRAMES.answer,
    tell: (answer) => answer.earlier.splice(0).length > 0,
  },
}

export const BULK_LIES = { ...TAB_LIES, ...BURST_LIES }

let told: { lie; world: World; sign; memory: object } | undefined

export function beginBulkLie(world: World, name: string, buyer: Machine, seller: Machine) {
  const lie = BULK_LIES[name]
  const { identity, network } = (lie.by === 'buyer' ? buyer : seller).process.core
  const parties = { buyer: buyer.address, provider: seller.address, network, asset: ASSET }
  const sign = (kind, tabId: string, { signature: _, ...fields }, changes) =>
    signOnTab(identity, kind, { ...parties, tabId }, { ...fields, ...changes })
  told = { lie, world, sign, memory: {} }
}

export function endBulkLie() {
  told = undefined
}

const { add } = Outbox.prototype
Outbox.prototype.add = function (address, device, kind, text, expiresAtMs) {
  if (told?.lie.frame !== kind) return add.call(this, address, device, kind, text, expiresAtMs)
  const body = JSON.parse(text)
  if (told.lie.tell(body, told)) told.world.count('lies about tabs and shared transfers')
  return add.call(this, address, device, kind, JSON.stringify(body), expiresAtMs)
}

const { refund } = Invoicing.prototype
Invoicing.prototype.refund = function (key, ...rest) {
  const keeps = told?.lie.keepsRest && key.startsWith(depositInvoiceKeyOf(''))
  return keeps ? this.keep(key) : refund.call(this, key, ...rest)
}
