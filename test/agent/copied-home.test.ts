import { execFileSync } from 'node:child_process'
import { readdirSync, renameSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { openHome } from '../../src/agent/home.ts'
import { MINUTE_MS } from '../../src/base/async/clock.ts'
import { packagePath } from '../../src/base/package.ts'
import { Store } from '../../src/base/store/store.ts'
import { silentLog } from '../../src/base/values/log.ts'
import { stopCore } from '../../src/core/gate/core.ts'
import { tempDir } from '../support/core.ts'
import { VirtualClock } from '../support/virtual-clock.ts'

const open = async (home) => (await openHome({ home, role: 'agent', log: silentLog })).core
const markersIn = (home) => readdirSync(home).filter((name) => name.startsWith('.marker-'))

/** Starts and stops the home, and returns the restoration that it knows of. */
async function run(home) {
  const core = await open(home)
  const restoration = core.restorations.latest()
  await stopCore(core)
  return restoration
}

const WAYS = {
  'cp -a into an emptied home': 'rm -r home && cp -a saved home',
  'cp -a over the home': 'cp -a saved/. home',
  'tar over the home': 'tar -c -C saved . | tar -x -C home',
  'a rename of the copy': 'rm -r home && mv saved home',
  'copying only the database': 'cp saved/agent.db* home',
}

test.each(Object.entries(WAYS))('a home that is put back by %s is a restore, once', async (_, command) => {
  for (const isRunning of [false, true]) {
    const cwd = tempDir()
    const home = join(cwd, 'home')
    const core = await open(home)
    if (!isRunning) await stopCore(core)
    execFileSync('cp', ['-a', 'home', 'saved'], { cwd })
    if (isRunning) await stopCore(core)
    else expect(await run(home)).toBeUndefined()

    execFileSync('sh', ['-c', command], { cwd })
    const restoration = await run(home)
    expect(restoration).toMatchObject({ from: 'copy' })
    expect(await run(home)).toEqual(restoration)
    expect(markersIn(home)).toHaveLength(1)
  }
})

test('the database of a running home that is put back after a kill is a restore too', async () => {
  const [home, saved] = [tempDir(), join(tempDir(), 'agent.db')]
  const clock = new VirtualClock()
  const { core } = await openHome({ home, role: 'agent', log: silentLog, clock })
  const [first] = markersIn(home)
  core.store.snapshot(saved)
  core.store.cell('paid').set(true)
  await clock.advance(MINUTE_MS)
  await expect.poll(() => markersIn(home)).not.toContain(first)
  const whileIdle = markersIn(home)
  await clock.advance(10 * MINUTE_MS)
  expect(markersIn(home)).toEqual(whileIdle)

  core.store.abandon()
  renameSync(saved, join(home, 'agent.db'))
  expect(await run(home)).toMatchObject({ from: 'copy' })
})

test('a copy from before the upgrade from format 1 that is put back over the home is a restore', async () => {
  const cwd = tempDir()
  execFileSync('tar', ['-xzf', packagePath('test/format/fixtures/format-1.tar.gz')], { cwd })
  execFileSync('cp', ['-a', 'agent', 'saved'], { cwd })
  expect(await run(join(cwd, 'agent'))).toBeUndefined()
  execFileSync('cp', ['-a', 'saved/.', 'agent'], { cwd })
  expect(await run(join(cwd, 'agent'))).toMatchObject({ from: 'copy' })
})

test('a home that is renamed is no copy', async () => {
  const dir = tempDir()
  await run(join(dir, 'here'))
  renameSync(join(dir, 'here'), join(dir, 'there'))
  expect(await run(join(dir, 'there'))).toBeUndefined()
})

test('a kill before or after any commit of a start or a stop is no copy', async () => {
  const home = tempDir()
  await run(home)
  const { durable } = Store.prototype
  const spy = vi.spyOn(Store.prototype, 'durable')
  onTestFinished(() => spy.mockRestore())
  let wasKilled = true
  for (let place = 0; wasKilled; place++) {
    let placesLeft = place
    wasKilled = false
    const pass = (store) => {
      if (placesLeft-- !== 0) return
      wasKilled = true
      store.abandon()
      throw new Error('killed')
    }
    spy.mockImplementation(async function () {
      pass(this)
      await durable.call(this)
      pass(this)
    })
    await run(home).catch((error) => expect(error.message).toBe('killed'))
    spy.mockImplementation(durable)
    expect(await run(home)).toBeUndefined()
    expect(markersIn(home)).toHaveLength(1)
  }
})

test('a copy is still noticed if the start that first saw it is killed', async () => {
  const home = tempDir()
  await run(home)
  rmSync(join(home, markersIn(home)[0]))
  vi.spyOn(Store.prototype, 'durable').mockRejectedValueOnce(new Error('killed'))
  onTestFinished(() => vi.restoreAllMocks())
  await expect(open(home)).rejects.toThrow('killed')
  expect(await run(home)).toMatchObject({ from: 'copy' })
})

test('a rollback that is noted while running reaches the listeners, and the next start', async () => {
  const home = tempDir()
  const core = await open(home)
  const heard = []
  core.restorations.noted.on((restoration) => heard.push(restoration))
  core.restorations.note('copy')
  await stopCore(core)
  expect(heard).toEqual([{ id: expect.any(String), atMs: expect.any(Number), from: 'copy' }])
  expect(await run(home)).toEqual(heard[0])
})
