import * as z from 'zod'
import type { Cell, Store } from '../../base/store/store.ts'

const namesSchema = z.record(z.string(), z.array(z.string()))

/** A skill chooses its own name. So one that is cut off by name stays so, whatever its file calls itself later. */
export class CutOffFiles {
  readonly #names: Cell<Record<string, string[]>>
  readonly #offline: () => readonly string[]

  constructor(store: Store, offline: () => readonly string[]) {
    this.#names = store.cell('plugins.names_by_file', namesSchema)
    this.#offline = offline
  }

  /** Call each time that the file is loaded. Of its earlier names, only those that are cut off are kept. */
  noteName(label: string, name: string): void {
    const names = [...new Set([...this.#cutOffNamesOf(label), name])]
    this.#names.set({ ...this.#names.get(), [label]: names })
  }

  has(label: string): boolean {
    return this.#cutOffNamesOf(label).length > 0
  }

  #cutOffNamesOf(label: string): string[] {
    return (this.#names.get()?.[label] ?? []).filter((name) => this.#offline().includes(name))
  }
}
