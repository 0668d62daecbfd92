import * as z from 'zod'
import type { Store } from '../../base/store/store.ts'
import { keyOf, lookAlikeTest } from './name.ts'

/** A removed contact keeps its row, so that nobody but the owner can give its name to another address. */
const MIGRATIONS = [
  `CREATE TABLE contacts (
     key TEXT PRIMARY KEY, name TEXT NOT NULL, address TEXT NOT NULL, by_owner INTEGER NOT NULL,
     is_removed INTEGER NOT NULL
   ) STRICT`,
]

const contactRow = z
  .object({ name: z.string(), address: z.string(), by_owner: z.number(), is_removed: z.number() })
  .transform(({ name, address, by_owner, is_removed }) => ({
    name,
    address,
    byOwner: by_owner === 1,
    isRemoved: is_removed === 1,
  }))
export type Contact = z.infer<typeof contactRow>

/** The contacts, which are few, and are held in memory because every call may name one. */
export class ContactBook {
  readonly #store: Store
  readonly #byKey = new Map<string, Contact>()
  #byAddress = new Map<string, Contact>()

  constructor(store: Store) {
    store.migrate('contacts', MIGRATIONS)
    this.#store = store
    for (const contact of store.rows(contactRow, 'SELECT * FROM contacts')) {
      this.#byKey.set(keyOf(contact.name), contact)
    }
    this.#index()
  }

  /** How many names have ever been given. */
  get size(): number {
    return this.#byKey.size
  }

  all(): Contact[] {
    const listed = [...this.#byKey].filter(([, { isRemoved }]) => !isRemoved)
    return listed.sort(([a], [b]) => (a < b ? -1 : 1)).map(([, contact]) => contact)
  }

  named(name: string): Contact | undefined {
    const contact = this.#byKey.get(keyOf(name))
    return contact?.isRemoved ? undefined : contact
  }

  at(address: string): Contact | undefined {
    return this.#byAddress.get(comparable(address))
  }

  /** A contact, present or removed, that has this name or one like it, and another address. */
  rivalOf(name: string, address: string): Contact | undefined {
    const looksAlike = lookAlikeTest(name)
    const same = this.#byKey.get(keyOf(name))
    if (same) return same.address === address ? undefined : same
    return [...this.#byKey.values()].find((other) => other.address !== address && looksAlike(other.name))
  }

  save(contact: Contact): void {
    const { name, address, byOwner, isRemoved } = contact
    const key = keyOf(name)
    const row = { key, name, address, by_owner: Number(byOwner), is_removed: Number(isRemoved) }
    this.#store.insert('contacts', row, 'replace')
    this.#byKey.set(key, contact)
    this.#index()
  }

  /** Where an address has several names, one that the owner gave is shown. */
  #index(): void {
    const ownersLast = this.all().sort((a, b) => Number(a.byOwner) - Number(b.byOwner))
    this.#byAddress = new Map(ownersLast.map((contact) => [comparable(contact.address), contact]))
  }
}

function comparable(address: string): string {
  return address.startsWith('0x') ? address.toLowerCase() : address
}
