import { onTestFinished } from 'vitest'
import { serveGateway } from '../../src/doors/gateway/gateway.ts'
import { testNetwork } from './agents.ts'
import { addTestSkills } from './market.ts'

export const TOKEN = 'the-token'

/** A seller, and a funded buyer with a gateway in front of it, on the real clock. */
export async function testGateway(offers, extend = addTestSkills) {
  const network = testNetwork()
  const seller = await network.agent({ settings: { offers }, extend })
  const buyer = await network.agent({ settings: { per_tx_limit: 50 }, fund: '100' })
  const call = (skill, params, options) =>
    buyer.core.gate.call({ kind: 'operator', door: 'gateway' }, skill, params, options)
  const gateway = await serveGateway({ call, token: TOKEN, port: 0 })
  onTestFinished(() => gateway.close())
  return { network, seller, buyer, gateway, url: `${gateway.url}/${seller.address}` }
}
