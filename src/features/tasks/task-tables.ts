// The tables that hold tasks, and how the rows of format 1 are brought into them.

export type TableName = 'a2a_served' | 'a2a_hired'

/** The index holds only the start of each id, which is a hash, so that it takes half as many pages. */
export const prefixOf = (id: string): string => `substr(${id}, 1, 10)`

const NO_RESULT = "state IN ('failed', 'canceled', 'rejected')"
const flag = (name: string): string => `json(iif(record ->> '${name}', 'true', 'false'))`

/** Format 1 kept a task as one flat object. These are the fields that differ now. A null one is left out. */
const SINCE_FORMAT_1: Record<TableName, string> = {
  a2a_hired: `
    'stage', json_object(
      'name', CASE
        WHEN state = 'completed' THEN state
        WHEN ${NO_RESULT} THEN iif(record ->> 'abandoned', 'abandoned', 'unfulfilled')
        WHEN record ->> 'cancelRequested' THEN 'canceling'
        ELSE iif(record ->> 'answered', 'running', 'requested') END,
      'state', iif(state = 'completed' OR ${NO_RESULT} OR record ->> 'cancelRequested' OR record ->> 'answered', state, 'submitted'),
      'message', record -> 'message', 'answered', ${flag('answered')}, 'receipt', record -> 'receipt',
      'failure', json(coalesce(record -> 'failure',
        iif(${NO_RESULT}, json_object('code', 'skill_failed', 'error', 'The task was ' || state || '.'), NULL)))),
    'payment', json_object('state', coalesce(record ->> '$.payment.state', 'none')),
    'refund', json_object('state', coalesce(record ->> '$.refund.state', 'none')),
    'output', json_object('artifacts', json_array(), 'logged', coalesce(record ->> 'logged', 0),
      'stream', record -> 'stream', 'catchingUp', record -> 'catchingUp', 'direct', record -> 'direct'),
    'wasHeld', ${flag('wasHeld')}, 'message', NULL, 'receipt', NULL, 'failure', NULL`,
  a2a_served: `
    'stage', json_object(
      'name', CASE
        WHEN state = 'completed' THEN state
        WHEN ${NO_RESULT} THEN 'unfulfilled'
        WHEN record -> 'sale' NOTNULL AND record -> '$.sale.received' ISNULL THEN 'quoted'
        ELSE CASE state WHEN 'submitted' THEN 'queued' WHEN 'working' THEN state ELSE 'asking' END END,
      'state', state, 'direct', record -> 'direct', 'error', record -> 'error'),
    'payment', json_object(
      'state', CASE
        WHEN record -> 'sale' ISNULL THEN 'free'
        WHEN record -> '$.sale.received' ISNULL THEN 'unpaid'
        ELSE coalesce(record ->> '$.sale.outcome', 'received') END,
      'price', record -> '$.sale.price', 'refundTo', record -> '$.sale.refundTo', 'amount', record -> '$.sale.received'),
    'subscribers', record -> 'watchers', 'begun', ${flag('begun')}, 'sale', NULL, 'watchers', NULL, 'error', NULL`,
}

const indexesOf = (table: TableName): string =>
  `CREATE INDEX ${table}_by_peer ON ${table} (peer, updated_at);
   CREATE INDEX ${table}_by_state ON ${table} (state, updated_at);
   CREATE INDEX ${table}_by_standing ON ${table} (standing, updated_at, bytes)`

export const migrationsOf = (table: TableName): string[] => [
  `CREATE TABLE ${table} (
     id TEXT NOT NULL UNIQUE, peer TEXT NOT NULL, context TEXT NOT NULL, state TEXT NOT NULL, standing TEXT NOT NULL,
     updated_at INTEGER NOT NULL, bytes INTEGER NOT NULL, record TEXT NOT NULL
   ) STRICT;
   ${indexesOf(table)};
   CREATE TABLE ${table}_log (
     task TEXT NOT NULL, position INTEGER NOT NULL, bytes_so_far INTEGER NOT NULL, entry TEXT NOT NULL,
     PRIMARY KEY (task, position)
   ) STRICT`,
  `ALTER TABLE ${table} RENAME TO flat_tasks;
   CREATE TABLE ${table} (
     serial INTEGER PRIMARY KEY, id TEXT NOT NULL, peer TEXT NOT NULL, context TEXT NOT NULL, state TEXT NOT NULL,
     standing TEXT NOT NULL, updated_at INTEGER NOT NULL, bytes INTEGER NOT NULL, record TEXT NOT NULL
   ) STRICT;
   CREATE TABLE ${table}_content (serial INTEGER PRIMARY KEY, history TEXT, artifacts TEXT) STRICT;
   CREATE TABLE ${table}_ids (prefix TEXT, serial INTEGER, PRIMARY KEY (prefix, serial)) STRICT, WITHOUT ROWID;
   INSERT INTO ${table} SELECT rowid, id, peer, context, state, standing, updated_at, bytes, json_patch(record,
     json_object('history', json_array(), 'artifacts', json_array(), ${SINCE_FORMAT_1[table]})) FROM flat_tasks;
   INSERT INTO ${table}_content SELECT rowid, record -> 'history', record -> 'artifacts' FROM flat_tasks;
   DROP TABLE flat_tasks;
   ${indexesOf(table)};
   CREATE TRIGGER ${table}_removed AFTER DELETE ON ${table} BEGIN
     DELETE FROM ${table}_ids WHERE prefix = ${prefixOf('old.id')} AND serial = old.serial;
     DELETE FROM ${table}_content WHERE serial = old.serial;
     DELETE FROM ${table}_log WHERE task = old.id;
   END`,
]
