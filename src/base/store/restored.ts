import * as z from 'zod'
import type { Cell, Store } from './store.ts'

/**
 * Written once by `agent restore`, before the first start, and never cleared. After `backup` the database is an old
 * snapshot of an agent that may have gone on; after `phrase` it is empty, though the keys have been used.
 */
const restorationSchema = z.object({ id: z.string(), atMs: z.number(), from: z.enum(['backup', 'phrase']) })
export type Restoration = z.infer<typeof restorationSchema>

export function restoredCell(store: Store): Cell<Restoration> {
  return store.cell('restored', restorationSchema)
}
