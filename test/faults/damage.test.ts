import { existsSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import * as z from 'zod'
import { systemClock } from '../../src/base/async/clock.ts'
import { Store } from '../../src/base/store/store.ts'
import { tempDir } from '../support/core.ts'
import { testMachine } from '../support/processes.ts'
import { connectTo } from '../support/running.ts'

const FLAGS = ['--fund', '100', '--per-tx-limit', '50']

test('a truncated wallet file is kept, and the money can be spent again', async () => {
  const machine = testMachine()
  const [home, other] = ['agent', 'payee'].map(machine.home)
  const [running, { address: recipient }] = await Promise.all([home.up(FLAGS), other.up()])
  await (await connectTo(home.path)).call('wallet.send', { recipient, amount: 10 })
  await running.kill()
  const path = join(home.path, 'wallet/storage-1.json')
  truncateSync(path, 100)

  await home.up()
  const { call } = await connectTo(home.path)
  expect(await call('wallet.send', { recipient, amount: 20 })).toMatchObject({ status: 'executed' })
  expect(await call('wallet.balance')).toMatchObject({ balance: '70' })
  expect((await call('wallet.history')).transactions.map(({ amount }) => amount)).toEqual(['20', '10', '100'])
  expect(statSync(path).size).toBe(100)
})

test('a damaged database is refused and left alone, and the backup that the refusal names brings the agent back', async () => {
  const machine = testMachine({ AGENT_BACKUP_PASSPHRASE: 'open sesame' })
  const [home, fresh] = ['agent', 'fresh'].map(machine.home)
  const running = await home.up(FLAGS)
  const { address } = await (await connectTo(home.path)).call('storage.upload', { data: 'kept' })
  const { path: backup } = await home.json('backup', 'my backup.age')
  await running.kill('SIGTERM')
  const path = join(home.path, 'agent.db')
  const damaged = readFileSync(path).fill(7, 100_000, 120_000)
  writeFileSync(path, damaged)

  await expect(home.up(FLAGS)).rejects.toThrow(`The latest backup was written to ${machine.dir}/my backup.age at 2`)
  expect(readFileSync(path).equals(damaged)).toBe(true)
  await fresh.json('restore', backup)
  expect(await fresh.up()).toMatchObject({ address: running.address, balance: '100' })
  expect(await (await connectTo(fresh.path)).call('storage.read', { address })).toMatchObject({ data: 'kept' })
})

describe('a large database', () => {
  function closedInGoodOrder() {
    const path = join(tempDir(), 'agent.db')
    const store = new Store(path, systemClock)
    store.migrate('test', ['CREATE TABLE filler (data BLOB)'])
    for (let row = 0; row < 3000; row++) store.run('INSERT INTO filler VALUES (zeroblob(3000))')
    store.close()
    const damage = () => writeFileSync(path, readFileSync(path).fill(7, 5_000_000, 5_020_000))
    return { path, damage, open: () => new Store(path, systemClock) }
  }

  test('is checked if it was touched since it was closed', () => {
    const { damage, open } = closedInGoodOrder()
    damage()
    expect(open).toThrow(/is damaged.*This home knows of no backup.*agent restore --phrase/)
  })

  test('is checked after a crash', () => {
    const { path, open } = closedInGoodOrder()
    expect(existsSync(`${path}.seal`)).toBe(true)
    open().abandon()
    expect(existsSync(`${path}.seal`)).toBe(false)
  })

  test('that rots unseen stops the agent at the first bad page, and is refused from then on', () => {
    const { path, damage, open } = closedInGoodOrder()
    damage()
    // Rot changes no time stamp.
    const { ino, size, ctimeNs } = statSync(path, { bigint: true })
    writeFileSync(`${path}.seal`, `${ino} ${size} ${ctimeNs}\n`)
    const store = open()
    const failures = []
    store.failed.on(({ code }) => failures.push(code))
    expect(() => store.rows(z.any(), 'SELECT * FROM filler')).toThrow('is damaged')
    store.close()
    expect(failures).toEqual(['damaged'])
    expect(open).toThrow('is damaged')
  })
})

test('of several agents that start on one new home at once, one runs and the rest say why not', async () => {
  const home = testMachine().home('agent')
  const starts = await Promise.allSettled([1, 2, 3].map(() => home.up(FLAGS)))
  const [running, ...others] = starts.flatMap(({ value }) => value ?? [])
  expect(others).toEqual([])
  for (const { reason } of starts.filter(({ reason }) => reason)) {
    expect(reason.message).toMatch(/Another process holds|is running in .* already/)
  }
  const expected = { address: running.address, balance: '100' }
  expect(await home.json('status')).toMatchObject({ ...expected, pid: running.pid })
  await running.kill()
  expect(await home.up()).toMatchObject(expected)
})
