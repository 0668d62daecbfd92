import { randomBytes } from 'node:crypto'
import { freePort } from '../../support/waku-node.ts'
import { startService, workFolder } from './programs.ts'

const SHARDS = [0, 1, 2, 3, 4, 5, 6, 7]

/** What a node and a module share: a private cluster on loopback, with no discovery and no public name server. */
const PRIVATE_CLUSTER = {
  'cluster-id': 77,
  'num-shards-in-network': SHARDS.length,
  'listen-address': '127.0.0.1',
  nat: 'extip:127.0.0.1',
  'discv5-discovery': false,
  'dns-addrs-name-server': ['127.0.0.1'],
  'ip-colocation-limit': 0,
}

/** A list becomes a repeated flag. */
function flagsOf(options: object) {
  return Object.entries(options).flatMap(([name, values]) => [values].flat().map((value) => `--${name}=${value}`))
}

async function textAt(url: string, accept: string) {
  const response = await fetch(url, { headers: { accept } })
  if (!response.ok) throw new Error(`${url} answered ${response.status}.`)
  return response.text()
}

/**
 * A real Logos Delivery node with relay, Store and REST. It takes a message over REST only while it has a relay peer:
 * a module, or another node that has `{ staticnode: multiaddr }` among its options.
 */
export async function startDeliveryNode(options: object = {}) {
  const [tcpPort, restPort] = [await freePort(), await freePort()]
  const url = `http://127.0.0.1:${restPort}`
  const args = flagsOf({
    ...PRIVATE_CLUSTER,
    // The default layer turns discovery on again.
    'entry-layer': 'kernel',
    shard: SHARDS,
    'tcp-port': tcpPort,
    'ext-multiaddr': `/ip4/127.0.0.1/tcp/${tcpPort}`,
    'ext-multiaddr-only': true,
    nodekey: randomBytes(32).toString('hex'),
    relay: true,
    filter: true,
    lightpush: true,
    store: true,
    'store-message-db-url': 'sqlite://store.sqlite3',
    rest: true,
    'rest-address': '127.0.0.1',
    'rest-port': restPort,
    'rest-admin': true,
    ...options,
  })
  const get = async (path: string) => JSON.parse(await textAt(url + path, 'application/json'))
  const isReady = async () => (await get('/health')).nodeHealth === 'READY'
  const service = await startService({ part: 'DELIVERY_NODE_BIN', args, dir: workFolder('delivery'), isReady })
  const [multiaddr] = (await get('/debug/v1/info')).listenAddresses
  /** For `createNode`, or `--messaging-config`: a module's node that joins this one. */
  const moduleConfig = {
    ...PRIVATE_CLUSTER,
    mode: 'Core',
    'tcp-port': 0,
    reliability: true,
    'entry-node': [multiaddr],
    storenode: multiaddr,
  }
  return { ...service, url, multiaddr, moduleConfig }
}

/** A real Logos Storage node. Another joins it with `{ 'bootstrap-node': peerRecord }` among its options. */
export async function startStorageNode(options: object = {}) {
  const [apiPort, tcpPort, discoveryPort] = [await freePort(), await freePort(), await freePort()]
  const url = `http://127.0.0.1:${apiPort}`
  const dir = workFolder('storage')
  const args = flagsOf({
    'data-dir': dir,
    'api-bindaddr': '127.0.0.1',
    'api-port': apiPort,
    'listen-addrs': `/ip4/127.0.0.1/tcp/${tcpPort}`,
    'disc-port': discoveryPort,
    nat: 'extip:127.0.0.1',
    'num-threads': 2,
    ...options,
  })
  // The API's prefix changed in December 2025.
  const askRecord = () =>
    Promise.any(['storage', 'codex'].map((name) => textAt(`${url}/api/${name}/v1/spr`, 'text/plain')))
  const service = await startService({ part: 'STORAGE_NODE_BIN', args, dir, isReady: askRecord })
  return { ...service, url, peerRecord: await askRecord() }
}
