import * as z from 'zod'
import { storedAddress } from '../../../base/store/rows.ts'
import type { Cell, Store } from '../../../base/store/store.ts'
import { type Address, looksLikeAddress, parseAddress } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { knownAgentOutput } from '../results.ts'

export type KnownAgent = z.infer<ReturnType<typeof knownAgentOutput>>

const MIGRATIONS = ['CREATE TABLE owned_agents (address TEXT PRIMARY KEY, name TEXT NOT NULL) STRICT']

const agentRow = z.object({ address: storedAddress, name: z.string() })

/** The agents that this device talks to. Frames from any other address are ignored. */
export class KnownAgents {
  readonly #store: Store
  readonly #current: Cell<Address>

  constructor(store: Store) {
    this.#store = store
    this.#current = store.cell('owner.current_agent', storedAddress)
    store.migrate('owned agents', MIGRATIONS)
  }

  all(): KnownAgent[] {
    const current = this.#current.get()
    const rows = this.#store.rows(agentRow, 'SELECT * FROM owned_agents ORDER BY rowid')
    return rows.map((row) => ({ ...row, current: row.address === current }))
  }

  has(address: Address): boolean {
    return this.#store.has('SELECT 1 FROM owned_agents WHERE address = ?', address)
  }

  /** `given` is an address, or a known agent's name. Without it, the agent last used. */
  resolve(given?: string): Address {
    if (given !== undefined && looksLikeAddress(given)) return parseAddress(given)
    const wanted = given?.trim().toLowerCase()
    const matches = this.all().filter(({ name, current }) => (wanted ? name.toLowerCase() === wanted : current))
    if (matches[0] && matches.length === 1) return matches[0].address
    const problem = wanted
      ? `${matches.length > 1 ? 'Several agents are' : 'No agent is'} called "${wanted.slice(0, 80)}". Give its address.`
      : 'No agent is chosen. Run `agent owner pair CODE`, or add `--agent ADDRESS`.'
    throw new AgentError(matches.length > 1 ? 'conflict' : 'not_found', problem)
  }

  /** Returns whether the agent is new. */
  add(address: Address): boolean {
    return !this.has(address) && this.#store.insert('owned_agents', { address, name: '' }).changes > 0
  }

  choose(address: Address): void {
    if (this.#current.get() !== address) this.#current.set(address)
  }

  rename(address: Address, name: string): void {
    this.#store.run('UPDATE owned_agents SET name = ? WHERE address = ?', name, address)
  }

  forget(address: Address): void {
    this.#store.run('DELETE FROM owned_agents WHERE address = ?', address)
    // Falling back to another agent would send the next command somewhere that nobody chose.
    if (this.#current.get() === address) this.#current.set(undefined)
  }
}
