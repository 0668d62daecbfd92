import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { text } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'
import type { LocalChain } from '../../src/networks/embedded/chain/chain.ts'

/** Serves a simulated chain's RPC on loopback until the test ends. Returns its URL. */
export async function serveSequencer(chain: LocalChain) {
  const server = createServer(async (request, response) => response.end(await chain.sequencer(await text(request))))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
}
