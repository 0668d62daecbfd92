import { existsSync, readdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, vi } from 'vitest'
import { openOwner } from '../../src/agent/owner.ts'
import { silentLog } from '../../src/base/values/log.ts'
import { ModuleStorage } from '../../src/networks/logos/storage/module-storage.ts'
import { testNetwork } from './agents.ts'
import { tempDir } from './core.ts'
import { VirtualClock } from './virtual-clock.ts'

/** The paths of all that a home holds for an agent. */
export function heldFor(keeper, { address }) {
  const folder = join(keeper.home, 'keepers', address)
  return existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []
}

/** Agents and devices, each on a machine of its own, in virtual time. */
export function keeperNetwork() {
  const clock = new VirtualClock({ stepMs: 20, realMsPerStep: 2 })
  const { untilTrue: until, until: run } = clock
  const network = testNetwork({ clock })
  onTestFinished(() => void vi.unstubAllEnvs())

  async function agent({ machine = tempDir(), ...options }: Record<string, unknown> = {}) {
    vi.stubEnv('AGENT_MACHINE', machine)
    const started = await run(network.agent(options))
    onTestFinished(() => run(started.stop()))
    const notices = []
    started.core.notices.on(({ text }) => notices.push(text))
    const call = (...args) => run(started.call(...args))
    return {
      ...started,
      notices,
      call,
      put: async (data, label = data) => (await call('storage.upload', { data, label })).address,
      sync: () => call('storage.sync', { wait_seconds: 600 }),
      status: async () => (await started.call('meta.status')).storage,
      setting: (key) => started.core.settings.get(key).shown(),
      findings: async () =>
        (await call('meta.doctor')).findings.filter(({ check }) => /keeper|file copies/.test(check)),
      stop: () => run(started.stop()),
      async restart(more = {}) {
        await run(started.stop())
        return agent({ machine, home: started.home, passphrase: options.passphrase, ...more })
      },
      /** Deletes its home and all that its node holds, and returns its phrase. */
      async lose() {
        await run(started.stop())
        rmSync(started.home, { recursive: true })
        const bus = network.local.join(started.address)
        const node = new ModuleStorage(bus, clock)
        for (const { cid } of await run(node.list())) await run(node.remove(cid))
        expect(await run(node.space())).toMatchObject({ usedBytes: 0 })
        await run(bus.close())
        return started.core.identity.phrase()
      },
    }
  }

  async function device({ machine = 'laptop', home = tempDir() } = {}) {
    vi.stubEnv('AGENT_MACHINE', machine)
    const owner = await run(openOwner({ local: network.local, clock, log: silentLog, home }))
    onTestFinished(() => run(owner.close()))
    return owner
  }

  const keeper = (settings = {}) => agent({ settings: { offers: 'storage.keep=0', ...settings } })
  return { clock, local: network.local, until, run, agent, device, keeper }
}
