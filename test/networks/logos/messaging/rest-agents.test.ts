import { describe, expect, onTestFinished, test } from 'vitest'
import { openOwner } from '../../../../src/agent/owner.ts'
import { silentLog } from '../../../../src/base/values/log.ts'
import { testNetwork } from '../../../support/agents.ts'
import { tempDir } from '../../../support/core.ts'
import { NODES } from '../../../support/nodes.ts'

describe.each(NODES)('whole agents through $name', ({ skip, start }) => {
  async function setUp() {
    const node = await start()
    const { local, agent } = testNetwork()
    const connection = { messagingUrl: node.url }
    const restartNode = () => node.stop().then(() => node.start())
    return { node, local, connection, restartNode, agent: (options = {}) => agent({ connection, ...options }) }
  }
  const balanceOf = async (agent) => (await agent.call('wallet.balance')).balance

  test.skipIf(skip)('an owner who was away approves a spend, across a restart of the node', async () => {
    const { node, local, connection, restartNode, agent } = await setUp()
    const home = tempDir()
    async function ownerOnline() {
      const owner = await openOwner({ home, local, connection, log: silentLog })
      onTestFinished(() => owner.close())
      return owner
    }
    const first = await ownerOnline()
    const [spender, payee] = await Promise.all([
      agent({ fund: '1000', settings: { owner: first.address, per_tx_limit: 50 } }),
      agent(),
    ])
    await first.use(spender.address)
    expect(await first.pending()).toEqual([])
    await first.close()

    const { status, approval_id } = await spender.call('wallet.send', { recipient: payee.address, amount: 80 })
    expect(status).toBe('needs_owner_approval')
    await restartNode()
    const owner = await ownerOnline()
    await expect.poll(async () => JSON.stringify(await owner.notices())).toContain(approval_id)

    // The decision is made while the node is down, and must get through once it is back.
    const refused = owner.core.counters.get('messages_refused')
    await node.stop()
    const approving = owner.approve(approval_id)
    await expect.poll(() => owner.core.counters.get('messages_refused')).toBeGreaterThan(refused)
    await node.start()
    await approving
    expect(await owner.outcome(approval_id)).toMatchObject({ status: 'executed' })
    await expect.poll(() => Promise.all([spender, payee].map(balanceOf))).toEqual(['920', '80'])
  })

  test.skipIf(skip)('a paid task waits for a provider that is away, and is paid once', async () => {
    const { restartNode, agent } = await setUp()
    const work = Promise.withResolvers()
    let runs = 0
    const shout = {
      name: 'shout',
      description: 'Says it louder.',
      input: { type: 'object', properties: { text: { type: 'string' } } },
      async run({ text }) {
        runs++
        await work.promise
        return text.toUpperCase()
      },
    }
    const away = await agent({ skills: [shout], settings: { offers: 'shout=5' } })
    const buyer = await agent({ fund: '100', settings: { per_tx_limit: 10 } })
    await expect.poll(() => buyer.call('agent.discover')).toMatchObject({ agents: [{ address: away.address }] })
    await away.stop()

    const sent = buyer.core.counters.get('messages_sent')
    const hiring = buyer.call('agent.task', { agent_address: away.address, skill: 'shout', params: { text: 'hello' } })
    await expect.poll(() => buyer.core.counters.get('messages_sent')).toBeGreaterThan(sent)
    await restartNode()
    const provider = await away.restart()
    await expect.poll(() => runs).toBe(1)
    const restarted = restartNode()
    work.resolve(undefined)
    await restarted

    expect(await hiring).toMatchObject({ state: 'completed', result: 'HELLO', paid: '5' })
    await expect.poll(() => Promise.all([buyer, provider].map(balanceOf))).toEqual(['95', '5'])
    expect(runs).toBe(1)
  })
})
