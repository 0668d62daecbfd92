import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'
import { httpTransport } from '../../../src/networks/logos/wallet/sequencer.ts'

/** Gives the reply to the request `id`, which holds a transaction. `forward` hands that to the sequencer. */
export type Interceptor = (forward: () => Promise<string>, id: unknown) => Promise<string>

/** Stands between a wallet and the real sequencer, so that a test can act at the very moment of a submission. */
export async function startSequencerProxy(sequencerUrl: string) {
  const transport = httpTransport(sequencerUrl)
  let interceptor: Interceptor = (forward) => forward()
  const server = createServer(async (request, response) => {
    try {
      const body = await text(request)
      const forward = () => transport(body)
      const { method, id } = JSON.parse(body)
      const reply = await (method === 'sendTransaction' ? interceptor(forward, id) : forward())
      response.setHeader('content-type', 'application/json').end(reply)
    } catch {
      response.destroy()
    }
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    /** Applies to every transaction from now on. If it rejects, the wallet's connection is cut. */
    intercept(next: Interceptor) {
      interceptor = next
    },
  }
}
