import { randomBytes } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { MINUTE_MS, systemClock } from '../../../../src/base/async/clock.ts'
import { LocalBus } from '../../../../src/networks/embedded/bus.ts'
import { ModuleStorage } from '../../../../src/networks/logos/storage/module-storage.ts'
import { RestStorage } from '../../../../src/networks/logos/storage/rest-storage.ts'
import { tempDir } from '../../../support/core.ts'
import { SkippingClock } from '../../../support/skipping-clock.ts'
import { ABSENT_CID, expectEmptyFileRefused, storageContract } from '../../../support/storage-contract.ts'
import { embeddedStorage, restStorageNode } from '../../../support/storage-nodes.ts'
import { VirtualClock } from '../../../support/virtual-clock.ts'

storageContract('storage_module 3', () => embeddedStorage().storage)
storageContract('storage_module 2.1', () => embeddedStorage({ version: '2.1' }).storage)
storageContract('storage_module, with events before replies', () => {
  const { node, storage } = embeddedStorage()
  node.faults.eventsFirst = true
  return storage
})
storageContract('REST at /api/storage/v1', async () => new RestStorage((await restStorageNode()).url, systemClock))
storageContract('REST at /api/codex/v1', async () => {
  const { url, faults } = await restStorageNode({ prefix: '/api/codex/v1' })
  const clock = new SkippingClock()
  faults.onEndlessSearch = () => clock.skip(MINUTE_MS)
  return new RestStorage(url, clock)
})

test('the contract does not take a node that is down for one that refuses an empty file', async () => {
  const node = await restStorageNode()
  await node.close()
  await expect(expectEmptyFileRefused(new RestStorage(node.url, systemClock))).rejects.toThrow('connection to the')
  const missing = new ModuleStorage(new LocalBus(systemClock), systemClock)
  await expect(expectEmptyFileRefused(missing)).rejects.toThrow('not loaded')
})

function someFile(size = 200_000) {
  const path = join(tempDir(), 'file.age')
  writeFileSync(path, randomBytes(size))
  return path
}

function recordCalls(bus) {
  const calls = []
  bus.intercept = (call, proceed) => {
    calls.push(call)
    return proceed()
  }
  return calls
}

describe('storage_module', () => {
  test('a missing module is named, and is used once it is there', async () => {
    const bus = new LocalBus(systemClock)
    const storage = new ModuleStorage(bus, systemClock)
    await expect(storage.space()).rejects.toThrow('The module storage_module is not loaded.')
    bus.load('storage_module', embeddedStorage().node.module())
    expect((await storage.space()).usedBytes).toBe(0)
  })

  test('an unknown version is refused by name', async () => {
    const { node, bus, storage } = embeddedStorage()
    const module = node.module()
    bus.load('storage_module', { ...module, methods: { ...module.methods, uploadUrl: (_path) => {} } })
    await expect(storage.space()).rejects.toThrow(/storage_module is of an unknown version: uploadUrl takes 1 /)
  })

  test.each(['3', '2.1'])('a node that runs already is left as it is (%s)', async (version) => {
    const { bus, storage } = embeddedStorage({ version })
    await bus.call('storage_module', 'init', ['{}'])
    await bus.call('storage_module', 'start', [])
    const calls = recordCalls(bus)
    await storage.upload(someFile())
    expect(calls.map(({ method }) => method)).not.toContain('init')
  })

  test("a stopped node starts again with the user's configuration, and uploads are advertised", async () => {
    const { bus, storage } = embeddedStorage()
    await bus.call('storage_module', 'init', ['{"block-ttl":"3650d"}'])
    await storage.space()
    await bus.call('storage_module', 'stop', [])
    const calls = recordCalls(bus)
    const path = someFile()
    await storage.upload(path)
    expect(calls.find(({ method }) => method === 'init').args).toEqual(['{"block-ttl":"3650d"}'])
    expect(calls.at(-1).args).toEqual([path, 65_536, true])
  })

  test('a stopped node of version 2.1 starts again too', async () => {
    const { bus, storage } = embeddedStorage({ version: '2.1' })
    await storage.space()
    await bus.call('storage_module', 'stop', [])
    const calls = recordCalls(bus)
    await storage.space()
    expect(calls.map(({ method }) => method)).toEqual(['init', 'destroy', 'init', 'start', 'space'])
  })

  test('after a reload the node runs again, so that others can fetch, without waiting for a use', async () => {
    const { node, bus, storage } = embeddedStorage()
    await storage.space()
    await bus.unload('storage_module')
    bus.load('storage_module', node.module())
    await expect.poll(() => bus.call('storage_module', 'isRunning', [])).toBe(true)
  })

  test.each([
    [{ nat: { reachability: 'Reachable' } }, 'direct'],
    [{ nat: { reachability: 'NotReachable' }, addrs: ['/ip4/127.0.0.1/tcp/1/p2p/16U/p2p-circuit'] }, 'relayed'],
    [{ nat: { reachability: 'NotReachable', relayRunning: true } }, 'unreachable'],
    [{ nat: { reachability: 'Reachable' }, table: { nodes: [] } }, 'alone'],
    [{ nat: { reachability: 'Unknown' } }, 'unknown'],
    [{}, 'unknown'],
  ])('a node that reports %j is %s', async (debug, reach) => {
    const { node, storage } = embeddedStorage()
    node.faults.debug = { table: { nodes: [{}] }, ...debug }
    expect(await storage.reach()).toBe(reach)
  })

  test('a node that was destroyed without a word is started again', async () => {
    const { bus, storage } = embeddedStorage()
    await storage.space()
    await bus.call('storage_module', 'destroy', [])
    await expect(storage.upload(someFile())).rejects.toThrow('Invalid arguments.')
    expect(await storage.upload(someFile())).toMatch(/^zDvZRwz/)
  })

  test('a reload ends the transfer under way, and the next one works', async () => {
    const { node, bus, storage } = embeddedStorage()
    const calls = recordCalls(bus)
    node.faults.upload = 'stall'
    const failure = storage.upload(someFile()).catch((error) => error)
    await expect.poll(() => calls.at(-1)?.method).toBe('uploadUrl')
    await bus.unload('storage_module')
    bus.load('storage_module', node.module())
    expect(await failure).toMatchObject({ code: 'unavailable', message: expect.stringContaining('storage_module') })
    node.faults.upload = undefined
    expect(await storage.upload(someFile())).toMatch(/^zDvZRwz/)
  })

  test('a stalled transfer times out and is cancelled on the node', async () => {
    const clock = new VirtualClock()
    const { node, bus, storage } = embeddedStorage({ clock })
    const calls = recordCalls(bus)
    node.faults.upload = 'stall'
    await expect(clock.until(storage.upload(someFile()), 5000)).rejects.toMatchObject({ code: 'timeout' })
    await expect.poll(() => calls.at(-1).method).toBe('uploadCancel')
  })

  test('the empty error of a slow node is a time-out', async () => {
    const { bus, storage } = embeddedStorage()
    await storage.space()
    bus.intercept = async () => ({ success: false, value: null, error: '' })
    await expect(storage.space()).rejects.toMatchObject({ code: 'timeout' })
  })

  test.each(['cut', 'short'])('a %s download fails', async (fault) => {
    const { node, storage } = embeddedStorage()
    const cid = await storage.upload(someFile())
    node.faults.download = fault
    await expect(storage.download(cid, join(tempDir(), 'out'))).rejects.toThrow(/download of .* failed/)
  })
})

describe('REST', () => {
  test.each(['cut', 'short'])('a download that ends early after a 200 fails (%s)', async (fault) => {
    const { url, faults } = await restStorageNode()
    const storage = new RestStorage(`${url}/api/storage/v1/`, systemClock)
    const cid = await storage.upload(someFile())
    faults.download = fault
    await expect(storage.download(cid, join(tempDir(), 'out'))).rejects.toThrow(/failed \(it ended/)
  })

  test('a stalled download can be cancelled', async () => {
    const { url, faults } = await restStorageNode()
    const storage = new RestStorage(url, systemClock)
    const cid = await storage.upload(someFile())
    faults.download = 'stall'
    const controller = new AbortController()
    const options = { signal: controller.signal, onProgress: () => controller.abort(new Error('Enough.')) }
    await expect(storage.download(cid, join(tempDir(), 'out'), options)).rejects.toThrow('Enough.')
  })

  test('a search that a working node never ends means that the file is not found', async () => {
    const { url, faults } = await restStorageNode()
    const clock = new VirtualClock()
    const searching = new Promise((resolve) => Object.assign(faults, { onEndlessSearch: resolve }))
    const failure = new RestStorage(url, clock).download(ABSENT_CID, join(tempDir(), 'out')).catch((error) => error)
    await searching
    await clock.advance(120_000)
    expect(await failure).toMatchObject({ code: 'not_found' })
  })

  test('a cut upload fails, and a retry works', async () => {
    const { url, faults } = await restStorageNode()
    const storage = new RestStorage(url, systemClock)
    const path = someFile(3_000_000)
    faults.upload = 'cut'
    await expect(storage.upload(path)).rejects.toMatchObject({ code: 'unavailable' })
    faults.upload = undefined
    expect(await storage.has(await storage.upload(path))).toBe(true)
  })

  test('a full node, a stopped one, another server and a bad URL are each named', async () => {
    const { url, close } = await restStorageNode({ quotaBytes: 65_536 })
    const storage = new RestStorage(url, systemClock)
    await expect(storage.upload(someFile())).rejects.toThrow('quota is used up')
    await expect(new RestStorage(`${url}/other`, systemClock).space()).rejects.toThrow(
      'does not answer as a storage node',
    )
    await close()
    await expect(storage.space()).rejects.toThrow(`storage node at ${url} failed`)
    expect(() => new RestStorage('localhost:8080', systemClock)).toThrow('must be an HTTP URL')
  })
})
