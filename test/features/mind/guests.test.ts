import { expect, test } from 'vitest'
import { testNetwork } from '../../support/agents.ts'
import { obedient, ownerOf, plan, testModel } from '../../support/mind.ts'

async function setUp(paid_chat_skills) {
  const network = testNetwork()
  const model = await testModel(obedient)
  const settings = {
    model: 'scripted',
    model_url: model.url,
    offers: 'model.chat=2',
    per_tx_limit: 10,
    paid_chat_skills,
  }
  const buyer = { fund: '50', settings: { per_tx_limit: 50 } }
  const [agent, ada, bob] = await Promise.all([{ settings }, buyer, buyer].map((options) => network.agent(options)))
  const owner = ownerOf(agent.core)
  const chat = (guest, params) =>
    guest.call('agent.task', { agent_address: agent.address, skill: 'model.chat', params })
  const use = async (guest, ...steps) => (await chat(guest, plan(...steps))).result.text
  return { agent, ada, bob, model, owner, chat, use }
}

test("a stranger pays for a conversation of their own, and sees nothing of the owner's or of another's", async () => {
  const { agent, ada, bob, model, owner, chat, use } = await setUp('memory.remember, memory.recall, storage.list')
  await owner.set('instructions', 'PRIVATE')
  await owner.call('memory.remember', { text: 'PRIVATE name' })
  await owner.call('storage.upload', { label: 'PRIVATE', data: 'PRIVATE' })
  await owner.say('PRIVATE')

  expect(await chat(ada, 'My name is Ada.')).toMatchObject({ paid: '2', result: { text: 'You said My name is Ada.' } })
  expect(await use(ada, ['memory.remember', { text: 'Ada likes tea.' }], ['memory.recall'])).toContain('Ada likes tea.')
  expect(JSON.stringify(model.requests.at(-1).body)).toContain('My name is Ada.')
  await use(bob, ['memory.recall'], ['storage.list'], ['wallet.balance'])
  const { body, results } = model.requests.at(-1)
  expect(results.map((result) => JSON.parse(result).ok)).toEqual([true, true, false])
  expect(body.tools.map((tool) => tool.function.name)).toEqual(['memory_recall', 'memory_remember', 'storage_list'])
  expect(JSON.stringify(body)).not.toContain('Ada')
  expect(JSON.stringify(model.requests.slice(1))).not.toMatch(/PRIVATE|The balance is/)
  expect((await owner.call('chat.history')).messages).toHaveLength(2)
  expect((await agent.call('memory.recall')).memories).toHaveLength(1)
})

test('a listed skill runs unasked for a guest, but a spend waits for the owner and a setting is refused', async () => {
  const { agent, ada, owner, use } = await setUp('storage.upload, wallet.send, meta.configure')
  expect(await use(ada, ['storage.upload', { data: 'mine', label: 'a' }])).toContain('"ok":true')
  expect(await use(ada, ['meta.configure', { key: 'paused', value: true }])).toContain('forbidden')
  const answer = use(ada, ['wallet.send', { recipient: ada.address, amount: 1 }])
  await expect
    .poll(() => agent.core.approvals.pending())
    .toMatchObject([{ requested_by: expect.stringContaining(ada.address) }])
  agent.core.approvals.deny(agent.core.approvals.pending()[0].approval_id)
  expect(await answer).toContain('denied')
  await expect(owner.set('paid_chat_skills', 'storage.*')).rejects.toThrow('Name each skill')
})
