import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { cpSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import Database from 'better-sqlite3-multiple-ciphers'
import { expect, onTestFinished, test, vi } from 'vitest'
import * as z from 'zod'
import { changePassphrase } from '../../src/agent/passphrase.ts'
import { HOUR_MS, systemClock } from '../../src/base/async/clock.ts'
import { encryptionOf } from '../../src/base/identity/home-keys.ts'
import { packagePath } from '../../src/base/package.ts'
import { forgetMarker } from '../../src/base/store/copy-marker.ts'
import { FORMAT } from '../../src/base/store/database.ts'
import { Store } from '../../src/base/store/store.ts'
import { publicName } from '../../src/networks/logos/wallet/ids.ts'
import { tempDir } from '../support/core.ts'
import { evmAgents } from '../support/evm/agents.ts'
import { standInChain } from '../support/evm/rails.ts'
import { testEconomy } from '../support/money.ts'
import { revealedIn } from '../support/secrets.ts'
import { live, openHouseholds } from './households.ts'

const FORMATS = Array.from({ length: FORMAT }, (_, index) => index + 1)
const PASSPHRASE = 'Grüße aus Köln'
const fixture = (format, ending, kind = 'format') => packagePath(`test/format/fixtures/${kind}-${format}.${ending}`)
const notesOf = (format, kind?) => JSON.parse(readFileSync(fixture(format, 'json', kind), 'utf8'))
const filesIn = (dir) =>
  readdirSync(dir, { recursive: true })
    .map((name) => join(dir, name))
    .filter((path) => statSync(path).isFile())

function unpacked(format, kind?) {
  const dir = tempDir()
  // An unpacked fixture stands for a home that has stayed in place, which an unpacked marker would deny.
  execFileSync('tar', ['-xzf', fixture(format, 'tar.gz', kind), '-C', dir, '--exclude=.marker-*'])
  return dir
}

/** From now on, gathers a digest of each migration step, and the source files that asked for one. */
function watchMigrations() {
  const { migrate } = Store.prototype
  const seen = { steps: {}, sources: new Set() }
  const digest = (sql) => createHash('sha256').update(sql.replace(/\s+/g, ' ')).digest('hex').slice(0, 16)
  const spy = vi.spyOn(Store.prototype, 'migrate').mockImplementation(function (component, steps) {
    seen.steps[component] = steps.map(digest)
    seen.sources.add(new Error().stack.match(/[^( ]+\/src\/[\w/-]+\.ts/)[0])
    migrate.call(this, component, steps)
  })
  onTestFinished(() => spy.mockRestore())
  return seen
}

/** Some tables are made only for an agent that has an EVM node or a token, or is on LEZ v0.4. */
async function makeOptionalTables() {
  const lez_tokens = `OAK=${publicName('ab'.repeat(32))}:2`
  await (await evmAgents(standInChain()).agent({ isFunded: false, settings: { lez_tokens } })).stop()
  await testEconomy({ release: '0.6' }).agent()
}

test('the generator makes homes that open whole and name no folder of this machine', async () => {
  const dir = tempDir()
  const { steps } = watchMigrations()
  await makeOptionalTables()
  const households = await openHouseholds(dir)
  const ids = await live(households)
  await households.close()
  const naming = (path) => [dir, packagePath('.'), `${homedir()}/`].some((name) => readFileSync(path).includes(name))
  expect(filesIn(dir).filter(naming)).toEqual([])
  await changePassphrase(join(dir, 'agent'), { next: PASSPHRASE })
  // An unpacked fixture stands for a home that has stayed in place.
  for (const home of ['owner', 'agent', 'peer'].map((name) => join(dir, name))) {
    const store = new Store(join(home, 'agent.db'), systemClock, await encryptionOf(home, PASSPHRASE))
    forgetMarker(store)
    store.close()
  }
  const passphrases = { agent: PASSPHRASE }
  const copy = tempDir()
  cpSync(dir, copy, { recursive: true })
  await expectWhole(copy, { ids, passphrases })

  if (!process.env.WRITE_FIXTURE) return
  mkdirSync(packagePath('test/format/fixtures'), { recursive: true })
  const anonymous = ['--owner=0', '--group=0', '--numeric-owner', '--sort=name', '--mtime=2027-01-01Z']
  execFileSync('tar', ['-czf', fixture(FORMAT, 'tar.gz'), ...anonymous, '-C', dir, ...readdirSync(dir)])
  writeFileSync(fixture(FORMAT, 'json'), `${JSON.stringify({ ids, passphrases, migrations: steps }, null, 2)}\n`)
})

test.each(FORMATS)('homes of format %i open whole', (format) => expectWhole(unpacked(format), notesOf(format)))

test.each([
  ['that had a passphrase', 'protected'],
  ['that are given their first passphrase', 'format'],
])('homes of format 1 %s open whole, and then reveal nothing', async (_, kind) => {
  const dir = unpacked(1, kind)
  const secrets = ['Good morning.', 'The mill closes', 'Scout', 'agent started', 'Club']
  const revealed = () => ['agent', 'owner'].flatMap((name) => revealedIn(join(dir, name), secrets))
  const [wallet] = readdirSync(join(dir, 'agent/wallet')).filter((name) => name.startsWith('storage'))
  secrets.push(readFileSync(join(dir, 'agent/wallet', wallet), 'latin1').slice(0, 80))
  expect(revealed()).toEqual(expect.arrayContaining([`wallet/${wallet}`, 'agent.db']))
  await expectWhole(dir, { ...notesOf(1, kind), passphrases: { agent: PASSPHRASE, owner: PASSPHRASE } })
  expect(revealed()).toEqual([])
})

test('variables that a home of format 1 may have had undo nothing at its first start, but may tighten', async () => {
  const { agent, owner, peer } = await openHouseholds(unpacked(1), HOUR_MS)
  const settings = { owner: peer.address, per_tx_limit: 900, per_period_limit: 400 }
  await agent.apply({ settings })
  await agent.apply({ settings })
  const expected = { owner: owner.address, per_tx_limit: '50', per_period_limit: '400' }
  expect(await agent.call('meta.status')).toMatchObject(expected)
  await agent.apply({ settings: { ...settings, per_tx_limit: 60 } })
  expect(await agent.call('meta.status')).toMatchObject({ ...expected, per_tx_limit: '60' })
})

test('no migration is ever edited or removed, and a new one comes with a new FORMAT', async () => {
  const { steps, sources } = watchMigrations()
  const { agent } = await openHouseholds(tempDir())
  await agent.apply({ settings: { lmao: true } })
  await agent.call('lmao.card')
  await makeOptionalTables()
  const migrating = filesIn(packagePath('src')).filter((path) => readFileSync(path, 'utf8').includes('.migrate('))
  expect([...sources].sort()).toEqual(migrating.sort())

  for (const format of FORMATS) {
    for (const [component, released] of Object.entries(notesOf(format).migrations)) {
      const advice = `A step of "${component}" in format ${format} has changed. Put it back, and add a new step.`
      expect(steps[component]?.slice(0, released.length), advice).toEqual(released)
    }
  }
  expect(steps, 'Raise FORMAT, then run `npm run fixture`.').toEqual(notesOf(FORMAT).migrations)
})

test('a home of a newer format is refused, and left as it is', async () => {
  const dir = unpacked(FORMAT)
  const home = join(dir, 'owner')
  const database = new Database(join(home, 'agent.db'))
  database.pragma(`user_version = ${FORMAT + 1}`)
  database.close()
  const contents = () => filesIn(home).map((path) => [path, readFileSync(path, 'base64')])
  const before = contents()
  await expect(openHouseholds(dir)).rejects.toThrow(`has format ${FORMAT + 1}, and this release reads up to format`)
  expect(contents()).toEqual(before)
})

async function expectWhole(dir, { ids, passphrases }) {
  const { owner, agent, peer } = await openHouseholds(dir, HOUR_MS, passphrases)
  const { call } = agent
  expect(await call('meta.status')).toMatchObject({
    ...{ address: ids.agent, name: 'Scout', owner: owner.address, balance: '927', pending_approvals: 1 },
    ...{ per_tx_limit: '50', per_period_limit: '500', spent_in_period: '78', offers: { 'agent.echo': '2' } },
  })
  const { transactions } = await call('wallet.history')
  expect(transactions.map(({ direction, amount, state }) => `${direction} ${amount} ${state}`).sort()).toEqual([
    ...['in 1000 executed', 'in 2 executed', 'in 3 executed', 'out 10 executed', 'out 3 executed'],
    ...['out 5 executed', 'out 60 executed', 'out 70 denied', 'out 80 held'],
  ])
  expect(await call('meta.job', { job_id: ids.approved })).toMatchObject({ reply: { result: { amount: '60' } } })

  expect((await call('storage.list')).objects).toMatchObject([{ label: 'map', from: peer.address }, { label: 'plan' }])
  expect(await call('storage.read', { address: ids.file })).toMatchObject({ data: 'Meet at noon.' })
  expect(await call('storage.read', { address: ids.shared })).toMatchObject({ data: 'North of the mill.' })

  const task = (task_id) => call('agent.task_status', { task_id })
  expect(await task(ids.hired)).toMatchObject({ state: 'completed', paid: '5', result: { text: 'ping' } })
  expect(await task(ids.refunded)).toMatchObject({ state: 'failed', refund: { state: 'received', amount: '3' } })
  expect(await task(ids.served)).toMatchObject({ role: 'served', state: 'completed' })
  expect((await call('agent.discover', { wait_seconds: 0 })).agents).toMatchObject([{ name: 'Scribe' }])
  expect(JSON.stringify(await call('memory.recall', { query: 'mills' }))).toContain('The mill closes on Sundays.')
  expect(JSON.stringify(await call('schedule.list'))).toContain('"name":"daily"')

  // Life goes on: the old sessions carry new messages, an old key pays nothing, and the held spend can be approved.
  const sessions = () => agent.core.store.rows(z.any(), 'SELECT id FROM channel_sessions ORDER BY id')
  const sessionsBefore = sessions()
  await peer.call('messaging.send', { recipient: ids.group, message: 'Still here.' })
  await expect
    .poll(async () => (await call('messaging.inbox')).messages.map(({ message, group_id }) => [message, group_id]))
    .toEqual([
      ['Good morning.', undefined],
      ['Hello, club.', ids.group],
      ['Still here.', ids.group],
    ])
  await call('wallet.send', { recipient: peer.address, amount: 10, idempotency_key: 'rent' })
  expect(await owner.pending()).toMatchObject([{ approval_id: ids.held, terms: { amount: '80' } }])
  await owner.approve(ids.held)
  expect(await owner.outcome(ids.held)).toMatchObject({ status: 'executed' })
  expect(await call('wallet.balance')).toMatchObject({ balance: '847' })
  expect(sessions()).toEqual(sessionsBefore)
}
