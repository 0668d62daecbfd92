import { existsSync, readFileSync, rmSync } from 'node:fs'
import { basename, join } from 'node:path'
import { expect, test } from 'vitest'
import * as z from 'zod'
import { DAY_MS, HOUR_MS } from '../../../src/base/async/clock.ts'
import { tempDir } from '../../support/core.ts'
import { heldFor, keeperNetwork } from '../../support/keepers.ts'
import { killAtCommit } from '../../support/kills.ts'
import { readTree, writeTree } from '../../support/trees.ts'

/** The longer stories try some of their commits, and `npm run test:kills` tries each. */
const every = (step) => (process.env.KILLS ? 1 : step)

const column = ({ core }, sql) => core.store.values(z.string(), sql)
const namesAt = (keeper, agent) => heldFor(keeper, agent).map((path) => basename(path))

/** The keeper has each of the agent's objects and one backup, counts just those, and has nothing else. */
function expectInStep(keeper, agent) {
  const wanted = [
    ...column(agent, 'SELECT name FROM vault_files'),
    ...column(keeper, 'SELECT backup FROM keep_clients'),
  ]
  expect(namesAt(keeper, agent).sort()).toEqual(wanted.sort())
  expect(column(keeper, 'SELECT name FROM keep_objects').sort()).toEqual(wanted)
  const { store } = keeper.core
  expect(store.count('SELECT used_bytes FROM keep_clients')).toBe(
    store.count('SELECT sum(max(bytes, 4096)) FROM keep_objects'),
  )
}

/** Runs `work` until it ends or `victim` is killed at that commit. Returns the victim, started again if it was. */
async function withKill({ until }, victim, count, work, whileDown = () => {}) {
  const kill = killAtCommit(count)
  kill.watch(victim.core)
  let hasEnded = false
  const working = work().finally(() => {
    hasEnded = true
  })
  working.catch(() => {})
  await until(() => hasEnded || kill.hasHappened())
  kill.cancel()
  if (!kill.hasHappened()) return working.then(() => victim)
  await victim.stop()
  kill.rewind()
  whileDown()
  return victim.restart()
}

const syncOf = ({ core }) => core.gate.call({ kind: 'operator', door: 'cli' }, 'storage.sync', { wait_seconds: 600 })

test.each(['ada', 'bob'])(
  'while a new version is copied and the old one pruned, the keeper always has one, if %s is killed at any commit',
  async (victim) => {
    const network = keeperNetwork()
    const bob = await network.keeper()
    const sides = { bob, ada: await network.agent({ settings: { keepers: bob.address } }) }
    const put = async (data) => {
      const { address } = await sides.ada.call('storage.upload', { data, label: 'note', keep: 1 })
      return readFileSync(join(sides.ada.home, 'vault', `${address}.age`))
    }
    let earlier = await put('first')
    await sides.ada.sync()
    let count = 0
    for (let before = null; before !== sides[victim]; ) {
      before = sides[victim]
      const versions = [earlier, await put(`version ${++count}`)]
      const hasOne = () => {
        const held = heldFor(bob, sides.ada).map((path) => readFileSync(path))
        expect(held.some((bytes) => versions.some((version) => version.equals(bytes)))).toBe(true)
        expect(held.some((bytes) => bytes.length > 100_000)).toBe(true)
      }
      sides[victim] = await withKill(network, before, count, () => syncOf(sides.ada), hasOne)
      expect(await sides.ada.sync()).toEqual({ single_copy: 0, keepers: 1, up_to_date: 1 })
      expectInStep(sides.bob, sides.ada)
      earlier = versions[1]
    }
    expect(count).toBeGreaterThan(3)
  },
)

test('a keeper that has lost a file is replaced, if the agent is killed at any commit meanwhile', async () => {
  const network = keeperNetwork()
  let [failing, spare] = [await network.keeper(), await network.keeper()]
  let ada = await network.agent({ settings: { keepers: [failing.address, spare.address], keeper_copies: 1 } })
  await ada.put('deed')
  await ada.sync()
  const [name] = column(ada, 'SELECT name FROM vault_files')
  let count = 0
  for (let before = null; before !== ada; [failing, spare] = [spare, failing]) {
    before = ada
    rmSync(join(failing.home, 'keepers', ada.address, name))
    network.clock.jump(7 * DAY_MS + HOUR_MS)
    count += every(3)
    ada = await withKill(network, before, count, () => syncOf(ada))
    // A spare that failed before is first sent what it lost then.
    await ada.sync()
    expect(await ada.sync()).toEqual({ single_copy: 0, keepers: 1, up_to_date: 1 })
    expectInStep(spare, ada)
  }
  expect(count).toBeGreaterThan(3)
})

test('a restore from a keeper that is killed at any commit goes on, and the keeper loses nothing', async () => {
  const { agent, keeper, until } = keeperNetwork()
  const bob = await keeper()
  let ada = await agent({ settings: { keepers: bob.address, name: 'Ada' } })
  writeTree(join(ada.home, 'files'), { draft: 'not in the vault' })
  await ada.put('the deed', 'deed')
  expect(await ada.sync()).toEqual({ single_copy: 0, keepers: 1, up_to_date: 1 })
  let count = 0
  for (let wasKilled = true; wasKilled; ) {
    count += every(9)
    const [phrase, home, kill] = [await ada.lose(), tempDir(), killAtCommit(count)]
    const first = await agent({ phrase, home, extend: kill.watch }).catch((error) => {
      if (!kill.hasHappened()) throw error
    })
    await until(() => kill.hasHappened() || existsSync(join(home, 'keepers/folders.json')))
    kill.cancel()
    wasKilled = kill.hasHappened()
    if (wasKilled) await first?.stop()
    kill.rewind()
    ada = wasKilled ? await agent({ home }) : first
    expect(await ada.sync()).toEqual({ single_copy: 0, keepers: 1, up_to_date: 1 })
    expect(ada.setting('name')).toBe('Ada')
    expect((await ada.call('storage.read', { address: 'deed' })).data).toBe('the deed')
    expect(readTree(join(home, 'files'))).toEqual({ draft: 'not in the vault' })
    expectInStep(bob, ada)
  }
  expect(count).toBeGreaterThan(10)
}, 600_000)
