import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { createMemoryNetwork } from '../../src/doors/library/agents.ts'
import { parseCommand } from '../../src/features/mind/commands.ts'
import { testNetwork } from '../support/agents.ts'
import { TOKEN, testGateway } from '../support/gateway.ts'

test('a misspelt name is answered with the nearest right one', async () => {
  const agent = await testNetwork().agent()
  const errorOf = async (skill, params) => (await agent.reply(skill, params)).error
  const daily = { name: 'daily', skill: 'meta.status', cron: '0 9 * * *' }
  expect(await errorOf('schedule.add', { ...daily, timezone: 'UTC' })).toContain('Did you mean time_zone?')
  expect(await errorOf('walet.send', {})).toContain('Did you mean wallet.send?')
  expect(await errorOf('meta.configure', { key: 'timezone', value: 'UTC' })).toContain('Did you mean time_zone?')
  expect(await errorOf('meta.configure', { key: 'offers', value: 'agent.ecko=5' })).toContain(
    'Did you mean agent.echo?',
  )
  expect(await errorOf('meta.configure', { key: 'offers', value: 'agent.echo=5,agent.echo=6' })).toContain('two prices')

  const read = (line) => parseCommand(agent.core.skills, line)
  expect(() => read('/balanse')).toThrow('Did you mean /balance?')
  expect(() => read('/schedule.add daily timezone=UTC')).toThrow('Did you mean time_zone?')
  expect(read('/messaging.send ada set x=1').params).toEqual({ recipient: 'ada', message: 'set x=1' })
  for (const line of ['/send ada 1.5 LEZ', '/send 1.5 LEZ to ada']) {
    expect(read(line).params).toEqual({ recipient: 'ada', amount: '1.5 LEZ' })
  }
})

test('a routine whose path could never be read is refused when it is added', async () => {
  const agent = await testNetwork().agent()
  const upload = (path) => ({ name: 'save', every_seconds: '1 day', skill: 'storage.upload', params: { path } })
  for (const skill of ['schedule.add', 'watch.add']) {
    for (const path of ['/srv/notes.txt', '~/notes.txt', '../agent.db']) {
      expect((await agent.reply(skill, upload(path))).error).toContain('outside the files folder')
    }
    expect(await agent.call(skill, upload('not-there-yet.txt'))).toMatchObject({ status: 'added' })
  }
})

test('a skill or a guide that is not UTF-8 says so', async () => {
  const agent = await testNetwork().agent()
  const folder = join(agent.home, 'skills')
  mkdirSync(join(folder, 'cheese'), { recursive: true })
  writeFileSync(join(folder, 'cheese/SKILL.md'), '---\ndescription: Käse\n---\n', 'latin1')
  writeFileSync(join(folder, 'say.json'), '{"name":"say","description":"Käse","command":["echo"]}', 'latin1')
  expect((await agent.call('guide.list')).guides[0].problem).toContain('SKILL.md is not UTF-8 text')
  await expect.poll(async () => (await agent.reply('say')).error).toContain('not UTF-8 text')
})

test('the library takes a bigint wherever an amount goes', async () => {
  const network = await createMemoryNetwork()
  onTestFinished(() => network.close())
  const owner = await network.createOwner()
  const agent = await network.createAgent({ settings: { owner: owner.address } })
  await owner.use(agent.address)
  await agent.call('wallet.fund', { amount: 2n ** 70n })
  expect(await owner.call('wallet.fund', { amount: 5n })).toMatchObject({ result: { balance: String(2n ** 70n + 5n) } })
})

test('the gateway tells an A2A 0.3 client its version, refuses other bytes than text, and knows contacts', async () => {
  const { gateway, url, buyer, seller } = await testGateway('agent.echo=0')
  const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' }
  const post = async (to, body) => (await fetch(to, { method: 'POST', headers, body })).json()
  const request = (method) =>
    JSON.stringify({
      jsonrpc: '2.0',
      id: 1,
      method,
      params: { message: { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'Käse' }] } },
    })

  expect((await post(url, request('message/send'))).error.message).toMatch(
    /speaks A2A 1\.0, and this request is for 0\.3/,
  )
  expect((await post(url, Buffer.from(request('SendMessage'), 'latin1'))).error.message).toContain('not UTF-8')
  await buyer.call('contacts.add', { name: 'The Shop', address: seller.address })
  expect(JSON.stringify((await post(`${gateway.url}/the%20shop`, request('SendMessage'))).result)).toContain('Käse')
})
