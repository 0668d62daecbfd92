import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, it, vi } from 'vitest'
import { systemClock } from '../../../src/base/async/clock.ts'
import { Emitter } from '../../../src/base/async/emitter.ts'
import { packagePath } from '../../../src/base/package.ts'
import { releaseFindings } from '../../../src/doors/cli/operations/going-live.ts'
import { adviceFor } from '../../../src/doors/control/advice.ts'
import { checkEverything, checkVitals, VITAL_PARTS } from '../../../src/doors/control/checkup.ts'
import { memoryFinding, readMemory } from '../../../src/doors/control/memory.ts'
import { membershipPayment } from '../../../src/doors/control/stack-checks.ts'
import { moduleMethods } from '../../../src/doors/module/methods.ts'
import { LocalBus } from '../../../src/networks/embedded/bus.ts'
import { GOING_LIVE, RELEASE_SETS, withCommas } from '../../../src/networks/logos/going-live.ts'
import { tempDir, testCore } from '../../support/core.ts'
import { testMachine } from '../../support/processes.ts'
import { restStorageNode } from '../../support/storage-nodes.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

const GIB = 2 ** 30
const gives = (check, state = 'ok') => vi.fn(() => [{ check, state, detail: `The ${check} is ${state}.` }])
const hangs = () => vi.fn(() => new Promise(() => {}))
const statesOf = (findings) => Object.fromEntries(findings.map(({ check, state }) => [check, state]))

function coreWith(...checks) {
  const clock = new VirtualClock()
  const core = testCore({ clock })
  core.checks.splice(0, Number.POSITIVE_INFINITY, ...checks)
  return { core, clock, vitals: async () => statesOf(await clock.until(checkVitals(core, VITAL_PARTS, 10_000))) }
}

describe('the vital checks', () => {
  it("are those of messaging, storage and the wallet, and leave the model's server alone", async () => {
    const model = gives('model', 'failed')
    const { vitals } = coreWith(gives('messaging'), gives('vault', 'failed'), gives('storage'), gives('wallet'), model)
    expect(await vitals()).toEqual({ messaging: 'ok', storage: 'ok', wallet: 'ok' })
    expect(model).not.toHaveBeenCalled()
  })

  it('fail a part that hangs, without hiding the others or piling up requests', async () => {
    const [messaging, model] = [hangs(), gives('model')]
    const { core, clock, vitals } = coreWith(messaging, gives('storage'), gives('wallet'), model)
    for (const _ of [1, 2]) expect(await vitals()).toEqual({ messaging: 'failed', storage: 'ok', wallet: 'ok' })
    expect([messaging.mock.calls.length, model.mock.calls.length]).toEqual([1, 1])
    core.checks.push(hangs())
    const all = statesOf(await clock.until(checkEverything(core, VITAL_PARTS, 45_000)))
    expect(all).toMatchObject({ messaging: 'failed', model: 'ok', checks: 'warning' })
  })

  it.each([
    [{ wallet: 'ready', pending_payments: 1 }, 'warning'],
    [{ wallet: 'opening', pending_payments: 0 }, 'warning'],
    [{ wallet: 'ready', pending_payments: 0 }, 'failed'],
    [{ wallet: 'unavailable', pending_payments: 1 }, 'failed'],
  ])('take a silent wallet with %j for a %s', async (status, state) => {
    const { core, vitals } = coreWith(gives('messaging'), gives('storage'), hangs())
    core.status.push(() => status)
    expect((await vitals()).wallet).toBe(state)
  })

  it("decide the module's `health`", async () => {
    const { core, clock } = coreWith(gives('messaging'), gives('storage'), gives('wallet', 'failed'))
    const answer = moduleMethods({ core: () => core, wantsAgent: async () => true }, clock)
    expect(await clock.until(answer(1, 'health', '[]'))).toEqual({
      ok: false,
      code: 'unavailable',
      error: 'wallet: The wallet is failed.',
    })
  })

  it.each([
    ['--messaging-url', 'messaging'],
    ['--storage-url', 'storage'],
  ])('make `up` and `health` name the node behind %s when it is down', async (flag, part) => {
    const node = await restStorageNode()
    await node.close()
    const home = testMachine().home('a')
    expect(await home.up([flag, node.url])).toMatchObject({ healthy: false })
    expect((await home.run(['up', '--detach'])).stdout).toContain(`but not all of it works: ${part}.`)
    expect(await home.run(['health'])).toMatchObject({ code: 1, stderr: expect.stringContaining(`${part}: `) })
  })
})

it('`up` warns of a storage node that nobody else can reach', async () => {
  const { findings, healthy } = await testMachine()
    .home('a')
    .up(['--storage-url', (await restStorageNode()).url])
  expect([healthy, statesOf(findings)]).toMatchObject([true, { storage: 'ok', 'storage reach': 'warning' }])
})

describe('memory for a proof', () => {
  it.each([
    ['0::/a/b\n', { 'a/b/memory.max': 'max\n', 'a/memory.max': `${2 * GIB}\n` }, 2 * GIB],
    ['0::/\n', { 'memory.max': `${GIB}\n` }, GIB],
    ['4:memory:/docker/x\n0::/\n', { 'memory/memory.limit_in_bytes': `${3 * GIB}\n` }, 3 * GIB],
    ['0::/a\n', { 'a/memory.max': 'max\n' }, Number.POSITIVE_INFINITY],
    ['', {}, Number.POSITIVE_INFINITY],
  ])('is bounded by the lowest limit of the groups %j', async (groups, limits, limitBytes) => {
    const root = tempDir()
    const files = Object.entries(limits).map(([path, text]) => [`sys/fs/cgroup/${path}`, text])
    for (const [path, text] of [...files, ['proc/self/cgroup', groups], ['proc/meminfo', 'MemAvailable:   5 kB\n']]) {
      mkdirSync(dirname(join(root, path)), { recursive: true })
      writeFileSync(join(root, path), text)
    }
    expect(await readMemory(root)).toMatchObject({ limitBytes, freeBytes: 5120 })
  })

  it.each([
    [{}, 'ok', '16 GiB can be had'],
    [{ machineBytes: 4 * GIB }, 'warning', 'this machine has 4 GiB'],
    [{ limitBytes: 2 * GIB }, 'warning', 'limits the agent to 2 GiB'],
    [{ freeBytes: GIB }, 'warning', 'only 1 GiB is free'],
  ])('with %j is %s', (lack, state, words) => {
    const plenty = { machineBytes: 32 * GIB, limitBytes: Number.POSITIVE_INFINITY, freeBytes: 16 * GIB }
    expect(memoryFinding({ ...plenty, ...lack })).toMatchObject({ state, detail: expect.stringContaining(words) })
  })
})

describe('going live', () => {
  it('has a page that gives every fact of the table', () => {
    const { oldestModules, baseUnitsPerLez, membership, proof } = GOING_LIVE
    const page = readFileSync(packagePath('docs/guides/going-live.md'), 'utf8')
    const rows = RELEASE_SETS.map(
      ({ chain, walletModule, sequencerUrl, tested }) =>
        `| ${chain} | ${walletModule} | \`${sequencerUrl}\` | ${tested ? 'Run' : 'Only read'}`,
    )
    const facts = [
      ...rows,
      ...Object.entries(oldestModules).map(([name, version]) => `\`${name}\` ${version}`),
      ...[baseUnitsPerLez, membership.mustHold, membership.spent, membership.advised].map(withCommas),
      `${proof.memoryBytes / 1e9} GB`,
      `${proof.shortestSeconds} s to ${proof.longestMinutes} minutes`,
    ]
    expect(facts.filter((fact) => !page.includes(fact))).toEqual([])
  })

  it.each([
    [{ lez_core: '0.5.1', delivery_module: '0.3.10' }, [['ok', 'has not run against it']]],
    [{ lez_core: '0.40.0' }, [['warning', 'not a release that this agent knows']]],
    [{ delivery_module: '0.2.0' }, [['warning', 'too old']]],
  ])('judges the releases %j', (versions, expected) => {
    expect(releaseFindings(new Map(Object.entries(versions)))).toMatchObject(
      expected.map(([state, words]) => ({ state, detail: expect.stringContaining(words) })),
    )
  })

  it("gives the membership's account in the form that wallets take", async () => {
    const methods = { wallet_status: () => JSON.stringify({ state: 'ready', payer: '00'.repeat(32) }) }
    const bus = new LocalBus(systemClock, { liblogos_lez_rln_module: { methods, events: new Emitter(), close() {} } })
    expect((await membershipPayment(bus)).detail).toContain(`send 0.25 LEZ to Public/${'1'.repeat(32)},`)
  })
})

it("advice names the home, except in the owner's commands and where it is named already", () => {
  expect(adviceFor("/a b/c's", 'Run `agent down`, `agent owner pair X` or `agent up --home x`.')).toBe(
    "Run `agent down --home '/a b/c'\\''s'`, `agent owner pair X` or `agent up --home x`.",
  )
})
