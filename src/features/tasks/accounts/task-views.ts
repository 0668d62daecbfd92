import * as z from 'zod'
import type { Buyer } from '../buying/buyer.ts'
import { describePurchase, type PurchaseView } from '../buying/purchase-view.ts'
import type { Provider } from '../selling/provider.ts'
import { describeSale } from '../selling/sale.ts'
import { wordSchema } from '../skill-fields.ts'

export const TABLES = { hired: 'a2a_hired', served: 'a2a_served' } as const
export const roleField = wordSchema.pipe(z.enum(['hired', 'served']))

export type TaskView = PurchaseView | ReturnType<typeof describeSale>

/** Reads a task of either side as the skills show it: with its receipt, and without its result. */
export interface TaskViews {
  find(role: keyof typeof TABLES, id: string): TaskView | undefined
}

export function taskViews(buyer: Buyer, provider: Provider): TaskViews {
  return {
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
