import type { Cell, Store } from './store.ts'

/**
 * Written once by `agent restore`, before the first start, and never cleared. After `backup` the database is an old
 * snapshot of an agent that may have gone on; after `phrase` it is empty, though the keys have been used.
 */
export type Restoration = { id: string; atMs: number; from: 'backup' | 'phrase' }

export function restoredCell(store: Store): Cell<Restoration> {
  return store.cell('restored')
}
