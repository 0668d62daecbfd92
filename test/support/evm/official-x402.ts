// The other side of x402, from its own packages, on loopback.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { x402Facilitator } from '@x402/core/facilitator'
import { x402HTTPResourceServer, x402ResourceServer } from '@x402/core/server'
import { toFacilitatorEvmSigner } from '@x402/evm'
import { ExactEvmScheme as ClientScheme } from '@x402/evm/exact/client'
import { ExactEvmScheme as FacilitatorScheme } from '@x402/evm/exact/facilitator'
import { ExactEvmScheme as ServerScheme } from '@x402/evm/exact/server'
import { x402Client } from '@x402/fetch'
import { createWalletClient, custom, publicActions } from 'viem'
import { foundry } from 'viem/chains'
import { onTestFinished } from 'vitest'
import { accountNamed, CHAIN_ID, FAUCET, TOKEN } from './chain-tools.ts'

export const NETWORK = `eip155:${CHAIN_ID}`
export const SELLER = accountNamed('seller').address

export function officialClient(account) {
  const client = new x402Client().register(NETWORK, new ClientScheme(account))
  client.setSpendControls(false)
  return client
}

/** Serves `handle` on loopback until the test ends. */
export async function listen(handle) {
  const server = createServer(handle).listen(0, '127.0.0.1')
  onTestFinished(() => void server.close().closeAllConnections())
  await once(server, 'listening')
  const host = `127.0.0.1:${server.address().port}`
  return { host, url: `http://${host}` }
}

/**
 * Sells each route for 0.25 USDC. The facilitator runs in this process: a server that is given none calls a public one.
 * `serve` gives the status and the body of a request, and nothing if the reply is to be lost after the settlement.
 */
export async function officialServer(chain, routes: string[], serve, offer = {}) {
  const transport = custom({ request: ({ method, params }) => chain.rpc(method, params ?? []) }, { retryCount: 0 })
  const wallet = createWalletClient({ account: FAUCET, chain: foundry, transport, pollingInterval: 10 }).extend(
    publicActions,
  )
  const signer = toFacilitatorEvmSigner({ ...wallet, address: FAUCET.address })
  const facilitator = new x402Facilitator().register(NETWORK, new FacilitatorScheme(signer))
  const resources = new x402ResourceServer({
    verify: (...args) => facilitator.verify(...args),
    settle: (...args) => facilitator.settle(...args),
    getSupported: async () => facilitator.getSupported(),
  }).register(NETWORK, new ServerScheme())
  const price = { asset: TOKEN, amount: '250000', extra: { name: 'USD Coin', version: '2' } }
  const accepts = { scheme: 'exact', network: NETWORK, payTo: SELLER, price, ...offer }
  const http = new x402HTTPResourceServer(resources, Object.fromEntries(routes.map((route) => [route, { accepts }])))
  await http.initialize()
  const payments = []

  const server = await listen(async (request, response) => {
    const [{ method, url: path }, getHeader] = [request, (name) => request.headers[name.toLowerCase()]]
    const json = (status, headers, body) =>
      response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body))
    if (getHeader('payment-signature')) payments.push(JSON.parse(atob(getHeader('payment-signature'))))
    const adapter = { getHeader, getMethod: () => method, getPath: () => path, getUrl: () => server.url + path }
    Object.assign(adapter, { getAcceptHeader: () => 'application/json', getUserAgent: () => 'test' })
    const checked = await http.processHTTPRequest({ adapter, path, method })
    if (checked.type === 'payment-error')
      return json(checked.response.status, checked.response.headers, checked.response.body)
    const { status, body } = (await serve(request, server)) ?? {}
    const isDue = checked.type === 'payment-verified' && !(status >= 400)
    const settled = isDue ? await http.processSettlement(checked.paymentPayload, checked.paymentRequirements) : {}
    if (status === undefined) response.destroy()
    else json(status, settled.headers, body)
  })
  return { ...server, payments }
}
