import { DAY_MS } from '../../../base/async/clock.ts'
import { textColumn } from '../../../base/store/rows.ts'
import type { Store } from '../../../base/store/store.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Catalogue } from '../catalogue.ts'
import { type Pack, PIECE_BYTES } from './manifest.ts'

const MIGRATIONS = [
  `CREATE TABLE vault_pack_uses (
     snapshot TEXT NOT NULL, pack TEXT NOT NULL, used_bytes INTEGER NOT NULL, PRIMARY KEY (snapshot, pack)
   ) STRICT, WITHOUT ROWID;
   CREATE INDEX vault_uses_by_pack ON vault_pack_uses (pack, used_bytes);
   CREATE TABLE vault_unread_snapshots (name TEXT PRIMARY KEY) STRICT;
   CREATE TABLE vault_spare_packs (name TEXT PRIMARY KEY, due_at INTEGER NOT NULL) STRICT`,
]

/** A pack that comes back from a node or a keeper waits this long for a manifest that needs it. */
const WAIT_FOR_MANIFEST_MS = 30 * DAY_MS

/**
 * Which snapshots need which packs, all by their public names. The manifests are the truth, and this is an index of
 * them. It follows the catalogue in the same commit, so it is rebuilt by whatever puts files back there.
 */
export class PackUses {
  readonly #store: Store

  constructor({ store, clock }: Core, catalogue: Catalogue) {
    this.#store = store
    store.migrate('vault folders', MIGRATIONS)
    catalogue.added.on(({ name, kind, folder }) => {
      if (folder) store.insert('vault_unread_snapshots', { name }, 'ignore')
      if (kind !== 'pack' || folder) return
      store.insert('vault_spare_packs', { name, due_at: Math.floor(clock.now()) + WAIT_FOR_MANIFEST_MS }, 'ignore')
    })
    catalogue.removed.on(({ name, folder }) => {
      if (!folder) return
      const sql = 'INSERT OR REPLACE INTO vault_spare_packs SELECT pack, 0 FROM vault_pack_uses WHERE snapshot = ?'
      store.run(sql, name)
      store.run('DELETE FROM vault_pack_uses WHERE snapshot = ?', name)
      store.run('DELETE FROM vault_unread_snapshots WHERE name = ?', name)
    })
  }

  /** Call before a pack is written, so that it is removed if no manifest follows. */
  expect(name: string): void {
    this.#store.insert('vault_spare_packs', { name, due_at: 0 })
  }

  /** Snapshots whose packs are not noted yet. While there is one, no pack may be removed. */
  unread(): string[] {
    return this.#store.values(textColumn, 'SELECT name FROM vault_unread_snapshots')
  }

  note(snapshot: string, packs: readonly Pack[]): void {
    if (this.#store.run('DELETE FROM vault_unread_snapshots WHERE name = ?', snapshot).changes === 0) return
    for (const { name, usedBytes } of packs) {
      this.#store.insert('vault_pack_uses', { snapshot, pack: name, used_bytes: usedBytes }, 'replace')
      this.settle(name)
    }
  }

  /** Packs that may have lost their last use. */
  spare(nowMs: number): string[] {
    return this.#store.values(textColumn, 'SELECT name FROM vault_spare_packs WHERE due_at <= ?', nowMs)
  }

  settle(pack: string): void {
    this.#store.run('DELETE FROM vault_spare_packs WHERE name = ?', pack)
  }

  isUsed(pack: string): boolean {
    return this.#store.has('SELECT 1 FROM vault_pack_uses WHERE pack = ?', pack)
  }

  /** Whether no snapshot needs even half of it any more. What is still needed is then stored anew, so that it can go. */
  isMostlyWaste({ name, bytes, usedBytes }: Pack): boolean {
    const noted = this.#store.count('SELECT max(used_bytes) FROM vault_pack_uses WHERE pack = ?', name)
    return bytes - Math.max(noted, usedBytes) > Math.max(bytes / 2, PIECE_BYTES)
  }
}
