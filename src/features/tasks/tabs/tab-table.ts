import * as z from 'zod'
import type { Timer } from '../../../base/async/timer.ts'
import { jsonColumn, textColumn } from '../../../base/store/rows.ts'
import type { Core } from '../../../core/gate/core.ts'
import { type BuyerTab, depositedOn, type SellerTab } from './tab.ts'

/** Anyone can ask for a tab, so only this many are kept on which no money has arrived. */
export const MAX_UNFUNDED_TABS = 1000

const migrations = (table: string): string[] => [
  `CREATE TABLE ${table} (
     id TEXT NOT NULL UNIQUE, peer TEXT NOT NULL, is_live INTEGER NOT NULL, is_funded INTEGER NOT NULL,
     record TEXT NOT NULL
   ) STRICT;
   CREATE INDEX ${table}_by_peer ON ${table} (peer);
   CREATE INDEX ${table}_by_life ON ${table} (is_live);
   CREATE INDEX ${table}_by_funding ON ${table} (is_funded);
   CREATE TABLE ${table}_deposits (
     id TEXT PRIMARY KEY, tab TEXT NOT NULL, position INTEGER NOT NULL, record TEXT NOT NULL
   ) STRICT;
   CREATE INDEX ${table}_deposits_by_tab ON ${table}_deposits (tab, position)`,
]

interface Rules<Tab extends BuyerTab | SellerTab> {
  schema: z.ZodType<Omit<Tab, 'deposits'>>
  depositSchema: z.ZodType<Tab['deposits'][number]>
  /** When `wake` is due for a tab that is not closed. */
  wakeAtMs(tab: Tab): number
  wake(tab: Tab): void
}

const pageRow = z.object({ id: z.string(), position: z.number() })

/** One side's tabs, kept for good. Those that are not closed are in memory too, and each has a timer. */
export class TabTable<Tab extends BuyerTab | SellerTab> {
  readonly #core: Core
  readonly #table: string
  readonly #rules: Rules<Tab>
  readonly #tabColumn: z.ZodType<Omit<Tab, 'deposits'>>
  readonly #depositColumn: z.ZodType<Tab['deposits'][number]>
  readonly #updateSql: string
  /** By the peer, and then by the tab's id. */
  readonly #byPeer = new Map<string, Map<string, Tab>>()
  readonly #live = new Map<string, { tab: Tab; timer: Timer }>()
  /** The ids of the tabs whose totals have changed in the open commit. */
  readonly #unwritten = new Set<string>()

  constructor(core: Core, table: 'a2a_tabs_held' | 'a2a_tabs_given', rules: Rules<Tab>) {
    this.#core = core
    this.#table = table
    this.#rules = rules
    this.#tabColumn = jsonColumn(rules.schema)
    this.#depositColumn = jsonColumn(rules.depositSchema)
    this.#updateSql = `UPDATE ${table} SET record = ? WHERE id = ?`
    core.store.migrate(table, migrations(table))
    for (const id of core.store.values(textColumn, `SELECT id FROM ${table} WHERE is_live = 1`)) {
      const tab = this.find(id)
      if (tab) this.#hold(tab)
    }
    core.store.committing.on(() => this.#writeTotals())
    core.background.onStart(() => this.reschedule())
  }

  live(peer?: string): Tab[] {
    if (peer !== undefined) return [...(this.#byPeer.get(peer)?.values() ?? [])]
    return [...this.#live.values()].map(({ tab }) => tab)
  }

  find(id: string): Tab | undefined {
    const live = this.#live.get(id)
    if (live) return live.tab
    const { store } = this.#core
    const tab = store.value(this.#tabColumn, `SELECT record FROM ${this.#table} WHERE id = ?`, id)
    const depositsSql = `SELECT record FROM ${this.#table}_deposits WHERE tab = ? ORDER BY position`
    return tab && ({ ...tab, deposits: store.values(this.#depositColumn, depositsSql, id) } as unknown as Tab)
  }

  findDeposit(depositId: string): { tab: Tab; deposit: Tab['deposits'][number] } | undefined {
    const id = this.#core.store.value(textColumn, `SELECT tab FROM ${this.#table}_deposits WHERE id = ?`, depositId)
    const tab = id === undefined ? undefined : this.find(id)
    const deposit = tab?.deposits.find((candidate) => candidate.id === depositId)
    return tab && deposit && { tab, deposit }
  }

  /** Newest first. `before` is the `next` of the page before. */
  page(peer: string | undefined, size: number, before = Number.MAX_SAFE_INTEGER): { tabs: Tab[]; next?: number } {
    const where = peer === undefined ? 'rowid < :before' : 'peer = :peer AND rowid < :before'
    const sql = `SELECT id, rowid AS position FROM ${this.#table} WHERE ${where} ORDER BY rowid DESC LIMIT :limit`
    const rows = this.#core.store.rows(pageRow, sql, { before, limit: size + 1, ...(peer && { peer }) })
    const tabs = rows.slice(0, size).flatMap(({ id }) => this.find(id) ?? [])
    return { tabs, next: rows.length > size ? rows[size - 1]?.position : undefined }
  }

  save(tab: Tab): void {
    const before = this.#live.get(tab.id)?.tab
    // A task changes only the totals. They are written once in a commit, at its end, and no index is touched.
    if (before?.deposits === tab.deposits && before.state === tab.state) {
      this.#core.store.begin()
      this.#unwritten.add(tab.id)
    } else {
      this.#saveWhole(tab)
    }
    this.#core.store.onUndo(() => (before ? this.#schedule(before, this.#hold(before)) : this.#release(tab.id)))
    if (tab.state === 'closed') this.#release(tab.id)
    else this.#schedule(tab, this.#hold(tab))
  }

  /** For when the times at which tabs are due have moved. */
  reschedule(): void {
    for (const { tab, timer } of this.#live.values()) this.#schedule(tab, timer)
  }

  /** Forgets the oldest tabs on which no money has arrived, past the limit. */
  dropUnfunded(): void {
    const { store } = this.#core
    const sql = `SELECT id FROM ${this.#table} WHERE is_funded = 0 ORDER BY rowid DESC LIMIT -1 OFFSET ?`
    for (const id of store.values(textColumn, sql, MAX_UNFUNDED_TABS)) {
      store.run(`DELETE FROM ${this.#table} WHERE id = ?`, id)
      store.run(`DELETE FROM ${this.#table}_deposits WHERE tab = ?`, id)
      this.#release(id)
    }
  }

  #writeTotals(): void {
    for (const id of this.#unwritten) {
      const live = this.#live.get(id)
      if (live) this.#core.store.run(this.#updateSql, recordOf(live.tab), id)
    }
    this.#unwritten.clear()
  }

  #saveWhole(tab: Tab): void {
    const { store } = this.#core
    const sql = `INSERT INTO ${this.#table} (id, peer, is_live, is_funded, record) VALUES (?, ?, ?, ?, ?)
      ON CONFLICT (id) DO UPDATE SET is_live = excluded.is_live, is_funded = excluded.is_funded, record = excluded.record`
    store.run(sql, tab.id, tab.peer, Number(tab.state !== 'closed'), Number(depositedOn(tab) > 0n), recordOf(tab))
    store.run(`DELETE FROM ${this.#table}_deposits WHERE tab = ?`, tab.id)
    for (const [position, deposit] of tab.deposits.entries()) {
      const row = { id: deposit.id, tab: tab.id, position, record: storedForm(deposit) }
      store.insert(`${this.#table}_deposits`, row)
    }
  }

  #hold(tab: Tab): Timer {
    const timer = this.#live.get(tab.id)?.timer ?? this.#core.background.timer('tab', () => this.#wake(tab.id))
    this.#live.set(tab.id, { tab, timer })
    this.#byPeer.set(tab.peer, (this.#byPeer.get(tab.peer) ?? new Map<string, Tab>()).set(tab.id, tab))
    return timer
  }

  #release(id: string): void {
    const live = this.#live.get(id)
    if (!live) return
    live.timer.clear()
    this.#live.delete(id)
    const ofPeer = this.#byPeer.get(live.tab.peer)
    if (ofPeer?.delete(id) && ofPeer.size === 0) this.#byPeer.delete(live.tab.peer)
  }

  /** Each task puts the time off, so the timer is left to go off early rather than set again for each. */
  #schedule(tab: Tab, timer: Timer): void {
    const atMs = this.#rules.wakeAtMs(tab)
    if (atMs < Infinity) timer.setWithin(Math.max(0, atMs - this.#core.clock.now()))
  }

  #wake(id: string): void {
    const live = this.#live.get(id)
    if (!live) return
    if (this.#rules.wakeAtMs(live.tab) <= this.#core.clock.now()) this.#rules.wake(live.tab)
    else this.#schedule(live.tab, live.timer)
  }
}

/** The deposits have rows of their own. */
function recordOf({ deposits: _, ...tab }: BuyerTab | SellerTab): string {
  return storedForm(tab)
}

function storedForm(record: object): string {
  const fields = Object.entries(record).map(([name, value]) => [
    name,
    typeof value === 'bigint' ? String(value) : value,
  ])
  return JSON.stringify(Object.fromEntries(fields))
}
