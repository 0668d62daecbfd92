import { type ChildProcess, spawn } from 'node:child_process'
import { randomBytes, randomInt } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { setTimeout as delay } from 'node:timers/promises'
import { hasCode } from '../../src/base/values/errors.ts'

/** A go-waku binary. The stock one asks public time servers at start, so give one that is built without that. */
export const WAKU_BIN = process.env.WAKU_BIN

const PORTS_A_WORKER = 1000
let portsGiven = randomInt(PORTS_A_WORKER)

/**
 * A port for a program that binds it a moment later. Each test worker has a range of its own, below those that the
 * system hands to connections, so that nothing takes the port in between.
 */
export async function freePort(): Promise<number> {
  const worker = Number(process.env.VITEST_POOL_ID ?? 0) % 20
  const port = 10_000 + worker * PORTS_A_WORKER + (portsGiven++ % PORTS_A_WORKER)
  const server = createServer().listen(port, '127.0.0.1')
  try {
    await once(server, 'listening')
  } catch (error) {
    if (hasCode(error, 'EADDRINUSE')) return freePort()
    throw error
  }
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
