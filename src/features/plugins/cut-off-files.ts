import * as z from 'zod'
import type { Cell, Store } from '../../base/store/store.ts'

const namesSchema = z.record(z.string(), z.array(z.string()))

/**
 * A skill chooses its own name. So it can also be cut off by the name of its file or folder, and one that is cut off
 * stays so, whatever it calls itself later.
 */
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

  /** Whether `name` is that of a skill's file or folder, or one under which such a file was loaded. */
  knows(name: string): boolean {
    return Object.keys(this.#names.get() ?? {}).some((label) => this.#namesOf(label).includes(name))
  }

  #cutOffNamesOf(label: string): string[] {
    return this.#namesOf(label).filter((name) => this.#offline().includes(name))
  }

  #namesOf(label: string): string[] {
    const [fileOrFolder = ''] = label.toLowerCase().split('/')
    return [fileOrFolder, ...(this.#names.get()?.[label] ?? [])]
  }
}
