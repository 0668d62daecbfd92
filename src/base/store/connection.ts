import * as z from 'zod'
import { type Connection, defaultFolder, type NetworkName } from './home.ts'
import type { Store } from './store.ts'

/**
 * What `home.json` shows of a field in a home with a passphrase. A URL may hold a password or a token anywhere after
 * its host, and a node's configuration may hold its key.
 */
export function readableForm<Value>(value: Value): Value | string {
  if (typeof value !== 'string') return value
  if (value.startsWith('{')) return '{}'
  return /^https?:\/\//i.test(value) && URL.canParse(value) ? new URL(value).origin : value
}

export function readableConnection(connection: Connection): Connection {
  return Object.fromEntries(Object.entries(connection).map(([field, value]) => [field, readableForm(value)]))
}

/**
 * Adds what is `given` to what the home remembers. The fields that `home.json` may not show in full are kept in the
 * database, in the open commit.
 */
export function mergeConnection(
  store: Store,
  network: NetworkName,
  recorded: Connection = {},
  given: Connection = {},
): Connection {
  const cell = store.cell('home.connection', z.record(z.string(), z.string()))
  const kept = cell.get() ?? {}
  const inFull = Object.entries(recorded).map(([field, value]) => {
    const full = kept[field]
    return [field, full !== undefined && readableForm(full) === value ? full : value] as const
  })
  const entries = [...inFull, ...Object.entries(given).filter(([, value]) => value !== undefined)]
  const merged = [...new Map(entries)].filter(([, value]) => value.length > 0)
  const hidden = merged.flatMap(([field, value]) => (readableForm(value) === value ? [] : [[field, String(value)]]))
  cell.set(Object.fromEntries(hidden))
  return { ...(network === 'local' && { localDir: defaultFolder('local') }), ...Object.fromEntries(merged) }
}
