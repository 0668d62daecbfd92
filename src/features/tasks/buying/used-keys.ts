import { DAY_MS } from '../../../base/async/clock.ts'
import { textColumn } from '../../../base/store/rows.ts'
import type { Caller } from '../../../base/values/caller.ts'
import { digestOfJson } from '../../../base/values/canonical.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import { keyScopeOf } from '../../../core/gate/authority.ts'
import type { Core } from '../../../core/gate/core.ts'
import { digestOf } from '../protocol/wire.ts'

const MIGRATIONS = [
  `CREATE TABLE a2a_keys (key TEXT PRIMARY KEY, terms TEXT NOT NULL, used_at INTEGER NOT NULL) STRICT;
   CREATE INDEX a2a_keys_by_age ON a2a_keys (used_at)`,
]

/** An idempotency key as its caller's own. The owner and operators share theirs. */
export function chosenKey(caller: Caller, key: string): string {
  const scope = keyScopeOf(caller)
  return scope.length === 0 ? `chosen:${key}` : `chosen-by:${JSON.stringify([...scope, key])}`
}

/** What each idempotency key was first used for, for as long as the results of tasks are kept. */
export class UsedKeys {
  readonly #core: Core

  constructor(core: Core) {
    this.#core = core
    core.store.migrate('a2a_keys', MIGRATIONS)
    core.retention.keep(30 * DAY_MS, 'DELETE FROM a2a_keys WHERE used_at < ?')
  }

  /** Whether the key was used for these terms. Throws `conflict` if it was used for others. */
  isRepeat(key: string, terms: Json): boolean {
    const first = this.#core.store.value(textColumn, 'SELECT terms FROM a2a_keys WHERE key = ?', digestOf(key))
    if (first !== undefined && first !== digestOfJson(terms)) throw keyConflict()
    return first !== undefined
  }

  /** Throws `conflict` if the key was used for other terms. */
  use(key: string, terms: Json): void {
    if (this.isRepeat(key, terms)) return
    const { store, clock } = this.#core
    store.insert('a2a_keys', {
      key: digestOf(key),
      terms: digestOfJson(terms),
      used_at: Math.floor(clock.now()),
    })
  }
}

export function keyConflict(): AgentError {
  return new AgentError('conflict', 'That key already names another request. Use a new one.')
}
