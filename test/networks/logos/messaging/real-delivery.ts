// The real Logos Delivery node, and the real `delivery_module` inside the real `logoscore`.
import { execFile, spawn } from 'node:child_process'
import { randomBytes, randomUUID } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { networkInterfaces } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { onTestFinished } from 'vitest'
import { Emitter } from '../../../../src/base/async/emitter.ts'
import type { ModuleBus } from '../../../../src/networks/logos/bus.ts'
import { DELIVERY_MODULE } from '../../../../src/networks/logos/messaging/delivery.ts'
import { tempDir } from '../../../support/core.ts'
import { endProcess, eventually, freePort } from '../../../support/waku-node.ts'

export const { DELIVERY_NODE_BIN, DELIVERY_MODULES_DIR, LOGOSCORE_BIN } = process.env

const LOOPBACK_ONLY = {
  'num-shards-in-network': 8,
  'listen-address': '127.0.0.1',
  nat: 'extip:127.0.0.1',
  'discv5-discovery': false,
  'ip-colocation-limit': 0,
}

/** Whatever it is told, the node probes the router and a public name server unless it has no way there. */
function assertOnlyLoopback() {
  if (Object.keys(networkInterfaces()).some((name) => name !== 'lo')) {
    throw new Error('Run the tests of the real delivery node in a network namespace that has only `lo`.')
  }
}

/** A relay with Store and REST. `stop` kills it, and `start` brings it back on the same ports. */
export async function startDeliveryNode({ cluster = 77, peer = undefined } = {}) {
  assertOnlyLoopback()
  const [dir, restPort, tcpPort] = [tempDir(), await freePort(), await freePort()]
  const options = {
    ...LOOPBACK_ONLY,
    'entry-layer': 'kernel',
    'cluster-id': cluster,
    'tcp-port': tcpPort,
    'ext-multiaddr': `/ip4/127.0.0.1/tcp/${tcpPort}`,
    'ext-multiaddr-only': true,
    'dns-addrs-name-server': '127.0.0.1',
    nodekey: randomBytes(32).toString('hex'),
    relay: true,
    store: true,
    'store-message-db-url': 'sqlite://store.sqlite3',
    rest: true,
    'rest-address': '127.0.0.1',
    'rest-port': restPort,
    staticnode: peer,
  }
  const flags = Object.entries(options).flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${value}`))
  const shards = Array.from({ length: 8 }, (_, shard) => `--shard=${shard}`)
  let child: ReturnType<typeof spawn>
  const node = {
    url: `http://127.0.0.1:${restPort}`,
    multiaddr: '',
    async start() {
      child = spawn(DELIVERY_NODE_BIN, [...flags, ...shards], { cwd: dir, stdio: 'ignore' })
      const ask = async () => (await (await fetch(`${node.url}/debug/v1/info`)).json()).listenAddresses[0]
      node.multiaddr = await eventually('the delivery node', () => ask().catch(() => undefined), 100)
    },
    stop: () => endProcess(child),
  }
  onTestFinished(node.stop)
  await node.start()
  return node
}

/** For `createNode`. Release 0.2 takes these keys only in the flat form. */
export function nodeBeside({ multiaddr }) {
  const reach = { 'tcp-port': 0, 'dns-addrs-name-server': ['127.0.0.1'], 'entry-node': [multiaddr] }
  return { mode: 'Core', 'cluster-id': 77, ...LOOPBACK_ONLY, ...reach }
}

/** A host of its own with the module loaded, and a bus to it through the host's command line. */
export async function startDeliveryHost() {
  assertOnlyLoopback()
  const dir = tempDir()
  const env = { ...process.env, TMPDIR: dir, LOGOSCORE_CONFIG_DIR: join(dir, 'config') }
  const start = (...args) => spawn(LOGOSCORE_BIN, args, { env, cwd: dir, stdio: ['ignore', 'pipe', 'ignore'] })
  const run = async (...args) => JSON.parse((await promisify(execFile)(LOGOSCORE_BIN, args, { env })).stdout)
  const daemon = start('-D', '-m', DELIVERY_MODULES_DIR)
  daemon.stdout.resume()
  const [events, reloads] = [new Emitter<{ event: string; data: object }>(), new Emitter<void>()]
  let watcher: ReturnType<typeof start>
  onTestFinished(async () => {
    await endProcess(watcher)
    await run('stop').finally(() => endProcess(daemon))
  })

  async function load(command) {
    await endProcess(watcher)
    await eventually('the host', () => run(command, DELIVERY_MODULE).catch(() => undefined), 200)
    watcher = start('watch', DELIVERY_MODULE)
    createInterface({ input: watcher.stdout }).on('line', (line) => events.emit(JSON.parse(line)))
    // The watcher does not say when it listens. It does by the time that a later command has been answered.
    await run('call', DELIVERY_MODULE, 'getAvailableNodeInfoIDs')
  }
  await load('load-module')

  function argumentOf(value) {
    if (typeof value === 'string') return `str:${value}`
    const file = join(dir, randomUUID())
    writeFileSync(file, JSON.stringify({ _bytes: Buffer.from(value).toString('base64url') }))
    return `json:@${file}`
  }
  const decoded = (value) => (value?._bytes === undefined ? value : Buffer.from(value._bytes, 'base64url'))
  const bus: ModuleBus = {
    call: async (module, method, args) => (await run('call', module, method, ...args.map(argumentOf))).result,
    on: (_, name, listener) =>
      events.on(({ event, data }) => event === name && listener(Object.values(data).map(decoded))),
    onReload: (_, listener) => reloads.on(listener),
    async methods(module) {
      const { methods } = await run('module-info', module)
      return methods.map(({ name, parameters = [] }) => ({ name, argumentCount: parameters.length }))
    },
  }
  return { bus, reload: () => load('reload-module').then(() => reloads.emit()) }
}
