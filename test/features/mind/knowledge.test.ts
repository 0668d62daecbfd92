import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import * as z from 'zod'
import { signApproval } from '../../../src/core/gate/approval-terms.ts'
import { eventsOf } from '../../../src/features/mind/scripted-model.ts'
import { excerpt, search } from '../../../src/features/mind/search.ts'
import { testNetwork } from '../../support/agents.ts'
import { operator } from '../../support/core.ts'
import { obedient, ownerOf, plan, testMind } from '../../support/mind.ts'

const listed = (mind) => mind.model.requests.at(-1).body.tools.map((tool) => tool.function.name)

describe('tools on demand', () => {
  test('a search by words or names loads tools after the usual ones, and an unlisted skill runs too', async () => {
    const mind = await testMind()
    await mind.say('hi')
    const usual = listed(mind)
    expect(usual).not.toContain('test_act')
    await mind.say(plan(['find_tools', { query: 'a reminder for tomorrow' }]))
    expect(listed(mind).slice(0, usual.length + 1)).toEqual([...usual, 'schedule_add'])
    await mind.say(plan(['test.act'], ['find_tools', { query: 'notes_read, http_fetch, chat_reset' }]))
    expect(listed(mind)).toEqual([...usual, 'test_act', 'notes_read'])
    expect(mind.effects).toHaveLength(1)
    await mind.set('http_hosts', 'example.org')
    expect((await mind.say(plan(['find_tools', { query: 'http_fetch' }]))).reply).toContain('["http_fetch"]')
  })

  test('stay few, however many there are', async () => {
    const names = Array.from({ length: 200 }, (_, index) => `many.tool${index}`)
    const skill = { description: 'One of many.', effect: 'read', input: z.object({}), run: () => 1 }
    const mind = await testMind({ extend: (core) => names.map((name) => core.skills.add({ ...skill, name })) })
    await mind.say(plan(...[0, 100].map((start) => ['find_tools', { query: names.slice(start).join(' ') }])))
    expect(listed(mind).length).toBeLessThanOrEqual(32)
    expect(mind.model.requests[0].body.messages[0].content).toContain('200 in all')
  })
})

describe('search', () => {
  test.each([
    ['房东的电话在蓝色笔记本里', '房东'],
    ['房东的电话在蓝色笔记本里', '房东的电话是多少?'],
    ['大家さんの電話番号は青いノートにある', '電話'],
    ['เบอร์โทรเจ้าของบ้านอยู่ในสมุด', 'สมุด'],
    ['집주인의 전화번호는 공책에 있다', '집주인'],
    ['Хозяин живёт в Твери', 'хозяина'],
    ['رقم المالك في الدفتر', 'مالك'],
    ['मकान मालिक का नंबर', 'मालिक'],
  ])('finds the memory %s by %s', async (text, query) => {
    const mind = await testMind()
    for (const fact of [text, 'Something else']) await mind.call('memory.remember', { text: fact })
    expect((await mind.call('memory.recall', { query })).memories).toMatchObject([{ text }])
  })

  test('takes any query, and an excerpt is valid text', () => {
    const text = fc.string({ unit: 'binary', maxLength: 700, size: 'max' })
    const holds = (query, body) => search(query, [body], String).length <= 1 && excerpt(query, body).isWellFormed()
    expect(fc.check(fc.property(text, text, holds), { seed: 1, numRuns: 50 }).counterexample).toBeNull()
  })

  test('finds old chats for the owner and the model alone, and never a command', async () => {
    const mind = await testMind()
    await mind.say('我的钥匙在抽屉里')
    await mind.say('/memory.recall 钥匙')
    await mind.say('/new')
    const found = await mind.say(plan(['memory.search_chats', { query: '钥匙' }]))
    expect(JSON.parse(found.reply).result.exchanges).toMatchObject([{ owner: '我的钥匙在抽屉里', outside_text: false }])
    expect((await mind.core.gate.call(operator, 'memory.search_chats', {})).code).toBe('forbidden')
  })

  test('finds words inside stored text files, for a caller that may read them', async () => {
    const agent = await testNetwork().agent()
    await agent.call('storage.upload', { label: 'lease', data: `${'filler '.repeat(500)}押金是九百。` })
    await agent.call('storage.upload', { label: 'photo', data: '/w==', encoding: 'base64' })
    expect(await agent.call('memory.search_files', { query: '押金' })).toMatchObject({
      files: [{ label: 'lease', excerpt: expect.stringMatching(/^.{0,600}押金是九百/) }],
      not_searched: 0,
    })
    const narrow = {
      kind: 'delegate',
      role: 'model',
      name: 'chat',
      grant: ['memory.*', 'storage.list'],
      tainted: false,
    }
    expect((await agent.core.gate.call(narrow, 'memory.search_files', { query: '押金' })).code).toBe('forbidden')
  })
})

describe('memory', () => {
  const recall = async (mind, params) => (await mind.call('memory.recall', params)).memories.map(({ text }) => text)

  test("a key replaces within its namespace, and outside text never replaces the owner's", async () => {
    const mind = await testMind()
    await mind.call('memory.remember', { namespace: 'home', key: 'rent', text: '5' })
    await mind.call('memory.remember', { namespace: 'Home', key: 'Rent', text: '6' })
    await mind.call('memory.remember', { namespace: 'shop', key: 'rent', text: '20' })
    await mind.core.gate.call(operator, 'memory.remember', { namespace: 'home', key: 'rent', text: '99' })
    expect(await recall(mind, { namespace: 'home', key: 'rent' })).toEqual(['99', '6'])
    await mind.say('What is the rent?')
    expect(mind.model.requests[0].body.messages[1].content.match(/rent: \d+/g)).toEqual(['rent: 20', 'rent: 6'])
  })

  test('points out what is redundant, and rolls it up whole or not at all', async () => {
    const mind = await testMind()
    await mind.call('memory.remember', { text: 'The cat is Tom.' })
    const first = await mind.call('memory.remember', { text: 'Ada lives in Bern.' })
    const second = await mind.call('memory.remember', { text: 'Ada now lives in Basel.' })
    expect(second.could_roll_up).toEqual([{ memory_id: first.memory_id, text: 'Ada lives in Bern.' }])
    const rollUp = (more) => mind.call('memory.roll_up', { memory_ids: [first.memory_id, more], text: 'Ada: Basel.' })
    await expect(rollUp(99)).rejects.toThrow('No memory')
    await rollUp(second.memory_id)
    expect(await recall(mind, {})).toEqual(['Ada: Basel.', 'The cat is Tom.'])
  })
})

describe('a SKILL.md folder', () => {
  async function setUp() {
    const mind = await testMind()
    const folder = join(mind.core.home, 'skills', 'tidy-up')
    mkdirSync(folder, { recursive: true })
    const matter = '---\r\nname: tidy-up\r\ndescription: >\r\n  Tidies up.\r\nallowed-tools: test.act\r\n---\r\n'
    writeFileSync(join(folder, 'SKILL.md'), `${matter}Sweep first.`)
    writeFileSync(join(folder, 'more.md'), 'Then mop.')
    writeFileSync(join(mind.core.home, 'secret'), 'hush')
    symlinkSync(join(mind.core.home, 'secret'), join(folder, 'link'))
    return mind
  }
  const GUIDE = ['guide.read', { name: 'tidy-up' }]

  test('is only named in the prompt, and read on demand, within its folder', async () => {
    const mind = await setUp()
    await mind.say('hi')
    const prompt = JSON.stringify(mind.model.requests[0].body)
    expect([prompt.includes('tidy-up'), /Sweep|Tidies/.test(prompt)]).toEqual([true, false])
    expect(await mind.call('guide.list')).toEqual({ guides: [{ name: 'tidy-up', description: 'Tidies up.' }] })
    expect((await mind.call(...GUIDE)).text).toBe('Sweep first.')
    const read = (file) => mind.reply('guide.read', { name: 'tidy-up', file })
    expect((await read('more.md')).result.text).toBe('Then mop.')
    for (const file of ['link', '../../secret', '.']) expect((await read(file)).code).toBe('not_found')
  })

  test("has the owner's grant and no more, and loses that once other outside text is read", async () => {
    const mind = await setUp()
    const stateOf = async (...steps) => (await mind.say(plan(...steps))).state
    expect(await stateOf(GUIDE, ['test.act'])).toBe('waiting')
    await mind.set('guide_grants', { 'tidy-up': ['test.act'] })
    expect(await stateOf(GUIDE, ['test.act'])).toBe('completed')
    expect(await stateOf(GUIDE, ['model.ask', { prompt: 'hi' }])).toBe('waiting')
    expect(await stateOf(GUIDE, ['test.read'], ['test.act'])).toBe('waiting')
  })
})

test.each([
  ['a call', { calls: [{ skill: 'test.act', params: {} }] }],
  ['an answer', { text: 'All done.' }],
])('what the owner adds while the model thinks comes before %s', async (_, answer) => {
  let release: () => void
  const slow = (response) => {
    release = () => response.end(eventsOf(answer).join(''))
  }
  const mind = await testMind({ script: (request) => (request.prompt === 'Go.' ? slow : obedient(request)) })
  const said = mind.say('Go.')
  await expect.poll(() => release).toBeDefined()
  await mind.say('/add Not today.')
  release()
  expect((await said).reply).toBe('You said Not today.')
  expect(mind.effects).toEqual([])
  expect((await mind.call('chat.history')).messages[0].text).toBe('Go.\n\nNot today.')
  await expect(mind.say('/add More.')).rejects.toThrow('Send it as a new message')
})

test('a signed message is checked by another agent, and never passes for an approval', async () => {
  const network = testNetwork()
  const [signer, agent] = await Promise.all([network.agent(), network.agent()])
  const signed = { message: 'I agree.', ...(await signer.call('agent.sign', { message: 'I agree.' })) }
  const isValid = async (change) => (await agent.call('agent.verify', { ...signed, ...change })).valid
  const changes = [{}, { message: 'I agree!' }, { signer: agent.address }, { signature: 'AAAA' }]
  expect(await Promise.all(changes.map(isValid))).toEqual([true, false, false, false])

  ownerOf(agent.core, signer.core.identity)
  await agent.call('meta.configure', { key: 'name', value: 'x' })
  const [approval] = agent.core.approvals.pending()
  let terms: Buffer
  signApproval({ sign: (_, bytes) => (terms = bytes) }, agent.address, approval)
  for (const message of [`${terms}`, `logos-agent/1/approval\0${terms}`]) {
    const { signature } = await signer.call('agent.sign', { message })
    expect(() => agent.core.approvals.approve(approval.approval_id, signature)).toThrow("not the owner's signature")
  }
})
