import { type ChildProcess, spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { type AddressInfo, createServer } from 'node:net'
import { setTimeout as delay } from 'node:timers/promises'

/** A go-waku binary. The stock one asks public time servers at start, so give one that is built without that. */
export const WAKU_BIN = process.env.WAKU_BIN

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address() as AddressInfo
  await new Promise((resolve) => server.close(resolve))
  return port
}

export async function endProcess(child: ChildProcess | undefined) {
  if (!child || child.exitCode !== null || child.signalCode !== null) return
  child.kill('SIGKILL')
  await once(child, 'exit')
}

/** Asks `probe` until it gives something. It needs no test runner, so a benchmark can use it. */
export async function eventually<T>(what: string, probe: () => Promise<T | undefined>, everyMs = 20): Promise<T> {
  const deadlineMs = performance.now() + 45_000
  while (performance.now() < deadlineMs) {
    const found = await probe()
    if (found !== undefined) return found
    await delay(everyMs)
  }
  throw new Error(`Gave up waiting for ${what}.`)
}

/**
 * Starts a real go-waku node with relay, REST and Store, on loopback only and with no discovery. Its archive is kept
 * in `dir`. `stop` kills it, and `start` brings it back on the same ports. The caller stops it.
 */
export async function startWakuNode(dir: string, extraFlags: string[] = []) {
  const [restPort, tcpPort] = [await freePort(), await freePort()]
  const url = `http://127.0.0.1:${restPort}`
  const flags = [
    ...['--address=127.0.0.1', `--tcp-port=${tcpPort}`, `--nodekey=${randomBytes(32).toString('hex')}`],
    // Naming its address keeps it from asking the router for one.
    ...[`--ext-multiaddr=/ip4/127.0.0.1/tcp/${tcpPort}`, '--circuit-relay=false', '--min-relay-peers-to-publish=0'],
    ...['--rest', '--rest-address=127.0.0.1', `--rest-port=${restPort}`, '--store', '--log-level=ERROR'],
    ...extraFlags,
  ]
  let child: ChildProcess | undefined
  const node = {
    url,
    multiaddr: '',
    async start() {
      child = spawn(WAKU_BIN as string, flags, { cwd: dir, stdio: 'ignore' })
      const ask = async () => (await fetch(`${url}/debug/v1/info`)).json() as Promise<{ listenAddresses: string[] }>
      const info = await eventually('the Waku node', () => ask().catch(() => undefined))
      node.multiaddr = info.listenAddresses[0] as string
    },
    stop: () => endProcess(child),
  }
  await node.start().catch(async (error) => {
    await node.stop()
    throw error
  })
  return node
}
