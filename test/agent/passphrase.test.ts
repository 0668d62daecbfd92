import fs, { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, truncateSync } from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { basename, join } from 'node:path'
import fc from 'fast-check'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import * as z from 'zod'
import { openHome } from '../../src/agent/home.ts'
import { openLine, sealLine } from '../../src/agent/log-lines.ts'
import { changePassphrase } from '../../src/agent/passphrase.ts'
import { walletFiles } from '../../src/agent/wallet-files.ts'
import { MINUTE_MS } from '../../src/base/async/clock.ts'
import { isPhraseFileLocked } from '../../src/base/identity/phrase-file.ts'
import { temporaryPathFor } from '../../src/base/store/files.ts'
import { memoryPathOf } from '../../src/base/store/memory-folder.ts'
import { stopCore } from '../../src/core/gate/core.ts'
import { testNetwork } from '../support/agents.ts'
import { tempDir } from '../support/core.ts'
import { revealedIn } from '../support/secrets.ts'

const passphrase = 'open sesame'
const walletIn = (core) => readFileSync(join(core.workFolder('wallet'), 'storage-1.json'), 'latin1')

/** Copies the home before each rename and each removal in it, which are the steps between which a kill can fall. */
async function statesDuring(home: string, work: () => Promise<unknown>) {
  const states = []
  const keep = (path) => {
    if (!String(path).startsWith(home) || !existsSync(path)) return
    states.push(tempDir())
    cpSync(home, states.at(-1), { recursive: true })
  }
  const spies = [
    [fs, 'renameSync'],
    [fs.promises, 'rename'],
    [fs.promises, 'rm'],
  ].map(([owner, name]) => {
    const real = owner[name]
    return vi.spyOn(owner, name).mockImplementation((path, ...rest) => {
      keep(path)
      return real(path, ...rest)
    })
  })
  syncBuiltinESMExports()
  await work().finally(() => {
    for (const spy of spies) spy.mockRestore()
    syncBuiltinESMExports()
  })
  return [...states, home]
}

test.each([
  ['set', undefined, 'new'],
  ['changed', 'old', 'new'],
  ['removed', 'old', undefined],
])('a kill while a passphrase is %s loses nothing, and leaves nothing in the clear', async (_, current, next) => {
  const agent = await testNetwork().agent({ fund: '100', passphrase: current, log: undefined })
  await agent.call('memory.remember', { text: 'The mill closes on Sundays.' })
  const wallet = walletIn(agent.core)
  const secrets = [wallet.slice(0, 80), 'The mill closes', 'agent started', agent.core.identity.phrase()]
  await (current ? agent.stop() : agent.crash())

  const states = await statesDuring(agent.home, () => changePassphrase(agent.home, { current, next }))
  expect(states.length).toBeGreaterThan(3)
  for (const home of states) {
    const isLocked = await isPhraseFileLocked(join(home, 'recovery-phrase'))
    if (isLocked && next) expect(revealedIn(home, secrets)).toEqual([])
    // The person comes back with a passphrase, or, where the home asks for none, perhaps without.
    for (const given of isLocked ? [current ?? next] : [undefined, 'new']) {
      const copy = tempDir()
      cpSync(home, copy, { recursive: true })
      const open = (passphrase) => openHome({ home: copy, role: 'agent', passphrase })
      const { core } = await open(given).catch(() => open(next))
      expect(core.store.has("SELECT 1 FROM memories WHERE text LIKE 'The mill%'")).toBe(true)
      await stopCore(core)
      if (given) expect(revealedIn(copy, secrets)).toEqual([])
      if (given) await changePassphrase(copy, { current: given }).catch(() => changePassphrase(copy, { current: next }))
      expect(readFileSync(join(copy, 'wallet/storage-1.json'), 'latin1')).toBe(wallet)
      expect(readFileSync(join(copy, 'agent.log'), 'utf8')).toContain('agent started')
      expect(readdirSync(copy).filter((name) => /\.(part|age)$/.test(name))).toEqual([])
    }
  }
})

test("a start removes its own unfinished files from the home, and no other program's", async () => {
  const home = tempDir()
  const names = [basename(temporaryPathFor(join(home, 'home.json'))), 'agent.db.part', 'holiday.mkv.part']
  for (const name of names) fs.writeFileSync(join(home, name), 'half')
  await stopCore((await openHome({ home, role: 'agent' })).core)
  expect(readdirSync(home).filter((name) => name.endsWith('.part'))).toEqual(['holiday.mkv.part'])
})

test('the 24 words open a home whose passphrase is forgotten', async () => {
  const network = testNetwork()
  const { home, core, stop } = await network.agent({ fund: '100', passphrase })
  await stop()
  fs.writeFileSync(join(home, 'recovery-phrase'), core.identity.phrase())
  const agent = await network.agent({ home, passphrase: 'another' })
  expect(await agent.call('wallet.balance')).toMatchObject({ balance: '100' })
  expect(await isPhraseFileLocked(join(home, 'recovery-phrase'))).toBe(true)
})

test('a snapshot is encrypted, and an altered page is damage', async () => {
  const home = tempDir()
  const { core } = await openHome({ home, role: 'agent', passphrase })
  core.store.cell('note', z.any()).set('a private note')
  core.store.snapshot(join(home, 'snapshot.db'))
  await expect(openHome({ home, role: 'agent', passphrase })).rejects.toMatchObject({ code: 'conflict' })
  await stopCore(core)
  expect(revealedIn(home, ['a private note', 'CREATE TABLE'])).toEqual([])
  const altered = readFileSync(join(home, 'agent.db'))
  altered[5000] ^= 1
  fs.writeFileSync(join(home, 'agent.db'), altered)
  await expect(openHome({ home, role: 'agent', passphrase })).rejects.toMatchObject({ code: 'damaged' })
  expect(readFileSync(join(home, 'agent.db')).equals(altered)).toBe(true)
})

test('a folder in memory that others can read is refused before anything is encrypted', async () => {
  vi.stubEnv('AGENT_MEMORY_DIR', tempDir())
  onTestFinished(() => vi.unstubAllEnvs())
  const home = tempDir()
  await stopCore((await openHome({ home, role: 'agent' })).core)
  fs.symlinkSync(tempDir(), memoryPathOf(home))
  await expect(openHome({ home, role: 'agent', passphrase })).rejects.toThrow('is not a private folder')
  expect(revealedIn(home, ['SQLite format 3'])).toEqual(['agent.db'])
})

test("a daemon's logs are encrypted with the home, and decrypted again", async () => {
  const home = tempDir()
  await stopCore((await openHome({ home, role: 'agent' })).core)
  fs.mkdirSync(join(home, 'logoscore'))
  const logs = ['logoscore/daemon.log', 'logoscore/daemon.log.1']
  for (const log of logs) fs.writeFileSync(join(home, log), 'sent to Köln\n')
  await changePassphrase(home, { next: passphrase })
  expect(revealedIn(home, ['sent to'])).toEqual([])
  await changePassphrase(home, { current: passphrase })
  expect(revealedIn(home, ['sent to Köln\n']).sort()).toEqual(logs)
})

test('a line of the log comes back as it was, and no other text stops the reader', () => {
  const key = Buffer.alloc(32, 7)
  const comesBack = (line: string) => {
    expect(openLine(sealLine(line, key), key)).toBe(line)
    expect(openLine(`sealed:${line}`, key)).toBe('A line of the log is damaged.')
  }
  fc.assert(fc.property(fc.string({ unit: 'binary' }), comesBack), { seed: 1 })
})

describe('the wallet of a home with a passphrase', () => {
  async function funded() {
    const network = testNetwork()
    const agent = await network.agent({ fund: '100', passphrase, settings: { per_tx_limit: 1000 } })
    const { address: recipient } = await network.agent()
    const archive = join(agent.home, 'wallet.age')
    async function expectSpendable(running, amount: number) {
      expect(await running.call('wallet.send', { recipient, amount })).toMatchObject({ status: 'executed' })
      expect(await running.call('wallet.balance')).toMatchObject({ balance: '0' })
    }
    return { agent, archive, clock: network.clock, expectSpendable }
  }

  test('is not archived at every block, and the chain gives back what a kill loses', async () => {
    const { agent, archive, clock, expectSpendable } = await funded()
    const before = readFileSync(archive)
    for (let block = 0; block < 3; block++) await agent.call('wallet.fund', { amount: 1 })
    expect(readFileSync(archive)).toEqual(before)
    clock.skip(MINUTE_MS)
    await agent.call('wallet.fund', { amount: 1 })
    const later = readFileSync(archive)
    expect(later).not.toEqual(before)

    await agent.call('wallet.fund', { amount: 1 })
    await agent.crash()
    expect(readFileSync(archive)).toEqual(later)
    const restarted = await agent.restart()
    await expectSpendable(restarted, 105)
    expect(readdirSync(restarted.core.workFolder('wallet'))).not.toContain('storage-2.json')
  })

  test('has a new key in its archive before the call that saved it ends', async () => {
    const { agent } = await funded()
    // The agent's own wallet does not share this one's lock, so it must not write meanwhile.
    const shared = agent.network.bus
    const direct = {
      call: shared.call.bind(shared),
      on: shared.on.bind(shared),
      onReload: shared.onReload.bind(shared),
    }
    await agent.call('wallet.balance')
    vi.spyOn(shared, 'call').mockImplementation((module, ...rest) =>
      module === 'lez_core' ? Promise.reject(new Error('The test has the wallet.')) : direct.call(module, ...rest),
    )
    const { bus } = walletFiles(agent.core, direct)
    const account_id = await bus.call('lez_core', 'create_account_public', [])
    await bus.call('lez_core', 'save', [])
    await agent.crash()
    const { network, call } = await agent.restart()
    await call('wallet.balance')
    expect(await network.bus.call('lez_core', 'list_accounts', [])).toContainEqual({ account_id, is_public: true })
  })

  test("is closed to skills, also to another agent's, whatever the files folder", async () => {
    const { agent } = await funded()
    const path = join(agent.core.workFolder('wallet'), 'storage-1.json')
    for (const { core, reply } of [agent, await testNetwork().agent()]) {
      core.settings.apply({ files_dir: '/' })
      expect(await reply('storage.upload', { path })).toMatchObject({ code: 'forbidden' })
    }
  })

  test('goes on when the system removes its folder from memory', async () => {
    const { agent, expectSpendable } = await funded()
    rmSync(memoryPathOf(agent.home), { recursive: true })
    await expectSpendable(agent, 100)
    expect(statSync(memoryPathOf(agent.home)).mode & 0o777).toBe(0o700)
  })

  test('is rebuilt from the phrase if its archive is damaged, which is kept', async () => {
    const { agent, archive, expectSpendable } = await funded()
    await agent.stop()
    truncateSync(archive, 1000)
    await expectSpendable(await agent.restart(), 100)
    expect(statSync(`${archive}.damaged`).size).toBe(1000)
  })
})
