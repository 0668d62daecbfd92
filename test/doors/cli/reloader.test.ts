import { mkdirSync, readFileSync, rmSync, statSync } from 'node:fs'
import fc from 'fast-check'
import { describe, expect, it, onTestFinished } from 'vitest'
import { MINUTE_MS } from '../../../src/base/async/clock.ts'
import { silentLog as log } from '../../../src/base/values/log.ts'
import { DaemonLog, withoutPayloads } from '../../../src/doors/cli/logoscore/daemon-log.ts'
import { daemonFiles } from '../../../src/doors/cli/logoscore/logoscore.ts'
import { Reloader } from '../../../src/doors/cli/logoscore/reloader.ts'
import { tempDir } from '../../support/core.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

function watchedDaemon() {
  const clock = new VirtualClock()
  const modules = ['capability_module', 'lez_core', 'agent']
  const daemon = { loaded: new Set(modules), loadedAtMs: [], staysDead: false, isBroken: false }
  const program = {
    loadedModules: async () => new Map([...daemon.loaded].map((name) => [name, '1'])),
    async load(name) {
      daemon.loadedAtMs.push(clock.elapsedMs())
      if (daemon.staysDead) throw new Error('It does not load.')
      daemon.loaded.add(name)
    },
  }
  const onBroken = () => void Object.assign(daemon, { isBroken: true })
  const reloader = new Reloader({ program, modules, clock, log, onBroken })
  onTestFinished(() => reloader.stop())
  function crash(name) {
    daemon.loaded.delete(name)
    reloader.notice(`[critical] [logos] Module process crashed: ${name}`)
  }
  return { clock, daemon, crash }
}

describe('the reloader', () => {
  it('waits longer each time for a module that stays dead, and starts afresh once it has run for a while', async () => {
    const { clock, daemon, crash } = watchedDaemon()
    daemon.staysDead = true
    crash('lez_core')
    await clock.advance(4 * MINUTE_MS)
    const gapsSeconds = daemon.loadedAtMs.map((atMs, index, all) => (atMs - (all[index - 1] ?? 0)) / 1000)
    expect(gapsSeconds).toEqual([0.1, 1, 2, 4, 8, 16, 32, 60, 60])

    daemon.staysDead = false
    await clock.advance(10 * MINUTE_MS)
    for (const _ of ['at once', 'after a second']) {
      crash('lez_core')
      await clock.advance(1100)
      expect(daemon.loaded).toContain('lez_core')
    }
  })

  it('finds a death that the log did not tell of', async () => {
    const { clock, daemon } = watchedDaemon()
    daemon.loaded.delete('agent')
    await clock.advance(10_000)
    expect(daemon.loaded).toContain('agent')
  })

  it('leaves a daemon alone that lists nothing, and gives up one that has lost its tokens', async () => {
    const { clock, daemon } = watchedDaemon()
    daemon.loaded.clear()
    await clock.advance(MINUTE_MS)
    expect(daemon).toMatchObject({ loadedAtMs: [], isBroken: false })
    daemon.loaded.add('agent')
    await clock.advance(10_000)
    expect(daemon).toMatchObject({ loadedAtMs: [], isBroken: true })
  })
})

describe("a line of the daemon's log", () => {
  it('is the same whatever the payload, in each way that one is printed', () => {
    const forms = [
      (bytes) => JSON.stringify({ payload: [...bytes], contentTopic: 'kept' }),
      (bytes) => JSON.stringify({ payload: bytes.toString('base64'), contentTopic: 'kept' }),
      (bytes) => JSON.stringify(JSON.stringify({ payload: [...bytes], contentTopic: 'kept' })),
      (bytes) => `received payload=0x${bytes.toString('hex')} contentTopic=kept`,
      (bytes) => `(payload: @[${bytes.join(', ')}], contentTopic: kept)`,
    ]
    fc.assert(
      fc.property(
        fc.uint8Array({ minLength: 1, maxLength: 3000, size: 'max' }),
        fc.constantFrom(...forms),
        (bytes, form) => {
          const line = withoutPayloads(form(Buffer.from(bytes)))
          expect(line).toBe(withoutPayloads(form(Buffer.from('other'))))
          expect(line).toContain('kept')
        },
      ),
      { seed: 1 },
    )
  })

  it('is cut when it is long', () => {
    expect(withoutPayloads('x'.repeat(1_000_000))).toHaveLength(2001)
  })
})

it("the daemon's log stays under two files of 10 MiB, and comes back when it is removed", async () => {
  const home = tempDir()
  const { folder, log: path } = daemonFiles(home)
  mkdirSync(folder)
  const daemonLog = await DaemonLog.open(home, undefined)
  onTestFinished(() => daemonLog.close())
  for (let count = 0; count < 12_000; count++) daemonLog.printed('x'.repeat(2000))
  for (const file of [path, `${path}.1`]) expect(statSync(file).size).toBeLessThanOrEqual(10 * 2 ** 20)
  rmSync(path)
  daemonLog.printed('[critical] Module process crashed')
  expect(JSON.parse(readFileSync(path, 'utf8'))).toMatchObject({ level: 'error' })
})
