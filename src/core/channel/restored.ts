import * as z from 'zod'
import { restoredCell } from '../../base/store/restored.ts'
import type { Store } from '../../base/store/store.ts'

/** Runs `forget` at the first start after each restore: the lost home may have used keys that the backup still holds. */
export function onceAfterRestore(store: Store, component: string, forget: () => void): void {
  const restore = restoredCell(store).get()?.id
  const handled = store.cell(`${component}.restored`, z.string())
  if (restore === handled.get()) return
  forget()
  handled.set(restore)
}
