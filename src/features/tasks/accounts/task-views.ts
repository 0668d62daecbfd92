import * as z from 'zod'
import type { Buyer } from '../buying/buyer.ts'
import { describePurchase, type PurchaseView } from '../buying/purchase-view.ts'
import type { Provider } from '../selling/provider.ts'
import { describeSale } from '../selling/sale.ts'
import { wordSchema } from '../skill-fields.ts'

export type Role = 'hired' | 'served'
export const roleField = wordSchema.pipe(z.enum(['hired', 'served']))

export type TaskView = PurchaseView | ReturnType<typeof describeSale>

/** Reads a task of either side as the skills show it: with its receipt, and without its result. */
export interface TaskViews {
  find(role: Role, id: string): TaskView | undefined
  /** The name of that side's table, for a query. */
  table(role: Role): string
}

export function taskViews(buyer: Buyer, provider: Provider): TaskViews {
  return {
    table: (role) => (role === 'hired' ? buyer : provider).tasks.table(),
    find(role, id) {
      if (role === 'served') {
        const sale = provider.tasks.find(id)
        return sale && describeSale(sale)
      }
      const purchase = buyer.tasks.find(id)
      const receipt = purchase?.stage.name === 'completed' ? purchase.stage.receipt : undefined
      return purchase && { ...describePurchase(purchase, 'brief'), receipt }
    },
  }
}
