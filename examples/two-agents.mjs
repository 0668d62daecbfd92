import { createMemoryNetwork } from 'logos-agent'

const network = await createMemoryNetwork()
const shout = { name: 'shout', description: 'Raises its voice.', run: ({ text }) => text.toUpperCase() }
const seller = await network.createAgent({ skills: [shout], settings: { offers: { shout: 5 } } })
const buyer = await network.createAgent({ fund: 100, settings: { per_tx_limit: 10 } })

const task = await buyer.call('agent.task', { agent_address: seller.address, skill: 'shout', params: { text: 'hi' } })
const { balance } = await buyer.call('wallet.balance')
console.log(task.result, task.paid, balance) // HI 5 95
await network.close()
