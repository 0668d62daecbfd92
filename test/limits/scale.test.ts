import { readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import Database from 'better-sqlite3-multiple-ciphers'
import { expect, onTestFinished, test, vi } from 'vitest'
import * as z from 'zod'
import { Store } from '../../src/base/store/store.ts'
import { live, openHouseholds } from '../format/households.ts'
import { newIdentity, tempDir } from '../support/core.ts'
import { testMachine } from '../support/processes.ts'
import { busyMs, connectTo } from '../support/running.ts'

const ROWS = Number(process.env.ROWS ?? 50_000)

/** Any other table may hold millions of rows. */
const SMALL_TABLES = [
  // Each has a limit.
  ...['a2a_cards', 'channel_links', 'channel_sessions', 'lmao_agents', 'memories', 'owner_devices', 'routines'],
  ...['contacts', 'exchanges', 'owner_notice_frames', 'keep_clients', 'strategies', 'vault_totals'],
  // A row for each group or agent that the home has chosen to deal with, and a bounded number of invitations.
  ...['chat_groups', 'chat_group_states', 'keepers', 'owned_agents'],
  // Work that is still to do.
  ...['channel_outbox', 'chat_group_outbox', 'notifications', 'unfinished_downloads', 'vault_removals'],
  ...['escrow_deposits', 'vault_spare_packs', 'vault_unread_snapshots', 'waiting_refunds'],
]

/** Whether a step of a plan walks a table that may be large. A partial index holds only what is sought. */
function walksLargeTable(sql, step, schema) {
  const table = /^SCAN (\w+)/.exec(step)?.[1]
  const endsAtOnce = /\bLIMIT\b/.test(sql) && !/\b(WHERE(?! true\s+ORDER)|OFFSET|GROUP BY)\b/.test(sql)
  const isPartial = schema.some(({ name, sql }) => step.endsWith(`INDEX ${name}`) && sql?.includes('WHERE'))
  return schema.some(({ name }) => name === table) && !SMALL_TABLES.includes(table) && !endsAtOnce && !isPartial
}

test('no statement that a call or a start runs walks a table that grows', async () => {
  const spies = ['row', 'rows', 'value', 'values', 'has', 'run'].map((method) => vi.spyOn(Store.prototype, method))
  onTestFinished(() => vi.restoreAllMocks())
  const households = await openHouseholds(tempDir())
  await live(households)
  const { agent, owner } = households
  for (const { name, effect, params } of await agent.call('meta.skills')) {
    if (effect !== 'read' || params.some(({ required }) => required)) continue
    await owner.call(name, params.some(({ name }) => name === 'wait_seconds') ? { wait_seconds: 0 } : {})
  }

  const stores = [agent.core.store, owner.core.store]
  const runs = spies.flatMap(({ mock }) =>
    mock.calls.map((call, index) => ({
      call: typeof call[0] === 'string' ? call : call.slice(1),
      store: mock.contexts[index],
    })),
  )
  const statements = new Map(runs.filter(({ store }) => stores.includes(store)).map((run) => [run.call[0], run]))
  const walks = [...statements.values()].flatMap(({ store, call: [sql, ...values] }) => {
    const schema = store.rows(z.any(), 'SELECT name, sql FROM sqlite_schema')
    const steps = store.rows(z.any(), `EXPLAIN QUERY PLAN ${sql}`, ...values).map(({ detail }) => detail)
    return steps.filter((step) => walksLargeTable(sql, step, schema)).map((step) => `${step}: ${sql}`)
  })
  expect(statements.size).toBeGreaterThan(100)
  expect(walks).toEqual([])
})

/** Makes a stopped home look years older: this many rows of payments, of messages and of finished jobs. */
function age(home, rows, sender) {
  const database = new Database(join(home, 'agent.db'))
  database.pragma('journal_mode = OFF')
  database.pragma('cache_size = -500000')
  const numbers = `WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT ${rows})`
  const [nowMs, id] = [Date.now(), "printf('%064x', n)"]
  database.exec(`
    INSERT INTO journal (direction, state, amount, party, purpose, created_at, tx_hash, note, key) ${numbers}
      SELECT iif(n % 2, 'in', 'out'), 'executed', '1', '${sender}', 'a payment', ${nowMs}, ${id}, ${id}, n FROM numbers;
    INSERT INTO chat_inbox (id, pool, sender, received_at, body) ${numbers}
      SELECT n, 'known', '${sender}', ${nowMs}, 'Message number ' || n FROM numbers;
    INSERT INTO jobs (id, skill, reply, finished_at) ${numbers}
      SELECT n, 'wallet.send', '{"ok":true,"result":null}', ${nowMs} FROM numbers`)
  database.close()
  // The first start checks a database that someone else has touched.
  new Store(join(home, 'agent.db'), undefined).close()
}

/** What a start and each call cost. A process begins with nothing cached, so what it has read shows any long walk. */
async function costsWith(rows) {
  const home = testMachine().home('agent')
  const sender = newIdentity().address
  await (await home.up(['--fund', '1000000', '--per-tx-limit', '1000000'])).kill('SIGTERM')
  age(home.path, rows, sender)

  const databaseBytes = statSync(join(home.path, 'agent.db')).size
  const running = await home.up()
  const cpuMs = { start: busyMs(running.pid) }
  const { call } = await connectTo(home.path)
  const calls = {
    status: ['meta.status'],
    balance: ['wallet.balance'],
    history: ['wallet.history'],
    'oldest history': ['wallet.history', { before: 60 }],
    send: ['wallet.send', { recipient: `Public/${'ab'.repeat(32)}`, amount: 1 }],
    inbox: ['messaging.inbox'],
    'inbox by sender': ['messaging.inbox', { from: sender, after: 500 }],
    'inbox by a silent sender': ['messaging.inbox', { from: newIdentity().address }],
    message: ['messaging.send', { recipient: running.address, message: 'A note.' }],
    doctor: ['meta.doctor'],
  }
  const rounds = process.env.MEASURE ? 100 : 3
  for (const [name, [skill, params]] of Object.entries(calls)) {
    const beforeMs = busyMs(running.pid)
    for (let round = 0; round < rounds; round++) await call(skill, params)
    cpuMs[name] = (busyMs(running.pid) - beforeMs) / rounds
  }
  const readBytes = Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${running.pid}/io`, 'utf8'))[1])
  if (process.env.MEASURE) {
    await running.kill()
    cpuMs['start after a kill'] = busyMs((await home.up()).pid)
    console.log({ rows, databaseBytes, readBytes, cpuMs })
  }
  return { readBytes, databaseBytes }
}

test(`with ${ROWS} rows of payments, messages and jobs, a start and calls read about as much as with 1000`, {
  timeout: 600_000,
}, async () => {
  const [few, many] = [await costsWith(1000), await costsWith(ROWS)]
  // A small database is checked, and so read whole, at every start.
  expect(many.readBytes).toBeLessThan(few.readBytes - few.databaseBytes + 1024 * 1024)
})
