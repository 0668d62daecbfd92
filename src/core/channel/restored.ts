import * as z from 'zod'
import { restoredCell } from '../../base/store/restored.ts'
import type { Cell, Store } from '../../base/store/store.ts'
import type { Core } from '../gate/core.ts'

/** Runs `forget` at the first start after each restore: the lost home may have used keys that the backup still holds. */
export function onceAfterRestore(store: Store, component: string, forget: () => void): void {
  const restore = restoredCell(store).get()?.id
  const handled = handledCell(store, component)
  if (restore === handled.get()) return
  forget()
  handled.set(restore)
}

/** Runs `forget` when the running home turns out to be behind. The next start then has nothing left to forget. */
export function whenFoundBehind({ store, restorations }: Core, component: string, forget: () => void): void {
  restorations.noted.on(({ id }) => {
    forget()
    handledCell(store, component).set(id)
  })
}

/** Runs `forget` after each restore, whether that came before this start or is found out while the home runs. */
export function afterEachRestore(core: Core, component: string, forget: () => void): void {
  onceAfterRestore(core.store, component, forget)
  whenFoundBehind(core, component, forget)
}

function handledCell(store: Store, component: string): Cell<string> {
  return store.cell(`${component}.restored`, z.string())
}
