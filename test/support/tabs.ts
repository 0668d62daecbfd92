import { testMarket } from './market.ts'

export const TAB_OFFERS = 'agent.echo=5,fail=5,hang=5,nap=5'

export const proofsOf = (agent) => agent.core.counters.get('wallet_transactions')

/** A seller whose skills cost 5, and a buyer with 100. After a restart or a restore, put the new agent in `agents`. */
export async function tabMarket(buyerSettings = {}, network = { chain: { proofMs: 2000 } }) {
  const market = testMarket(network)
  const agents = { seller: await market.seller(TAB_OFFERS), buyer: await market.buyer(buyerSettings) }
  const agent_address = agents.seller.address
  const begin = (skill, more = {}) =>
    agents.buyer.begin('agent.task', { agent_address, skill, params: { text: 'hi' }, ...more })
  return {
    market,
    agents,
    ...agents,
    open: (amount, more = {}) => agents.buyer.call('tab.open', { agent_address, amount, ...more }),
    close: (more = {}) => agents.buyer.call('tab.close', { agent_address, ...more }),
    hire: Object.assign((skill, more = {}) => market.run(begin(skill, more)), { begin }),
    /** The buyer's newest tab. */
    tab: async () => (await agents.buyer.begin('tab.list')).tabs[0],
  }
}
