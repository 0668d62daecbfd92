import { randomBytes } from 'node:crypto'
import { mkdirSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import * as z from 'zod'
import { REQUEST_FRAME, RESPONSE_FRAME, requestFrame } from '../../src/features/tasks/protocol/wire.ts'
import { newIdentity } from '../support/core.ts'
import { agentOn, cappedMachine, MIB, strangerOn } from './capped.ts'

// Each runs on a real process with a capped heap, and the test's time-out is the cap on time.

const refusal = (limit) => ({ ok: false, code: 'limit_exceeded', error: expect.stringContaining(limit) })
const times = (count, make) => Array.from({ length: count }, make)

/** A file of zeros that takes no room. */
function sparse(path, bytes) {
  writeFileSync(path, '')
  truncateSync(path, bytes)
  return path
}

test('arguments: 1 MiB, nested 64 deep', async () => {
  const machine = cappedMachine(64)
  const { reply, home } = await agentOn(machine)
  const ofBytes = (bytes) => `{"text":"${'x'.repeat(bytes - 11)}"}`
  const ofDepth = (depth) => `{"text":${'['.repeat(depth - 1)}${']'.repeat(depth - 1)}}`
  const typed = async (input, source = '@-') =>
    JSON.parse((await home.run(['call', 'agent.echo', source, '--json'], { input })).stdout)

  for (const door of [typed, (text) => reply('agent.echo', JSON.parse(text))]) {
    for (const text of [ofBytes(MIB), ofDepth(64)])
      expect(JSON.stringify((await door(text)).result) === text).toBe(true)
    expect(await door(ofBytes(MIB + 1))).toMatchObject(refusal('1 MiB'))
    expect(await door(ofDepth(65))).toMatchObject(refusal('64'))
  }
  expect(await typed(ofDepth(400_000))).toMatchObject(refusal('64'))
  expect(await typed('', `@${sparse(join(machine.dir, 'huge.json'), 1024 * MIB)}`)).toMatchObject(refusal('1 MiB'))
})

test('a task payload: 64 MiB', { timeout: 240_000 }, async () => {
  const machine = cappedMachine(768)
  const [agent, { channel }] = await Promise.all([agentOn(machine, ['--offer', 'agent.echo=0']), strangerOn(machine)])
  const send = (id, bytes) => {
    const message = { messageId: id, role: 'ROLE_USER', parts: [{ text: 'x'.repeat(bytes) }] }
    channel.send(
      agent.address,
      REQUEST_FRAME,
      requestFrame('SendMessage', { message, configuration: { historyLength: 0 } }, id),
    )
  }
  const answers = {}
  channel.handle(RESPONSE_FRAME, z.any(), ({ body }) => Object.assign(answers, { [body.id]: body }))
  const answerTo = async (id, bytes) => {
    send(id, bytes)
    await expect.poll(() => id in answers, { timeout: 200_000 }).toBe(true)
    return answers[id]
  }
  const { task } = (await answerTo('under', 64 * MIB - 100)).result
  expect([task.status.state, task.artifacts[0].parts[0].data.text.length]).toEqual([
    'TASK_STATE_COMPLETED',
    64 * MIB - 100,
  ])
  // The channel leaves 64 KiB for a payload's wrapping. Within that, the refusal is the receiver's.
  expect(JSON.stringify(await answerTo('over', 64 * MIB + 1)).slice(0, 2000)).toContain('64 MiB')
  expect(() => send('far over', 65 * MIB)).toThrow('64 MiB')
})

test('a file: the storage quota, in constant memory', async () => {
  const { call, reply, home, peakBytes } = await agentOn(cappedMachine(64))
  const files = join(home.path, 'files')
  mkdirSync(files, { recursive: true })
  const bytes = 320 * MIB
  const { address } = await call('storage.upload', { path: sparse(join(files, 'large'), bytes) })
  await call('storage.download', { address, path: 'copy' })
  expect(statSync(join(files, 'copy')).size).toBe(bytes)
  expect(peakBytes()).toBeLessThan(bytes)
  const over = sparse(join(files, 'over'), 20 * 1024 * MIB - bytes + 1)
  expect(await reply('storage.upload', { path: over })).toMatchObject(refusal('quota'))
})

test('a group: 256 members', async () => {
  const { call, reply } = await agentOn(cappedMachine(128))
  const others = times(256, () => newIdentity().address)
  expect(await reply('messaging.create_group', { members: others })).toMatchObject({
    error: expect.stringContaining('256'),
  })
  const { group_id, members } = await call('messaging.create_group', { members: others.slice(1) })
  expect(members).toHaveLength(256)
  expect(await reply('messaging.add_members', { group_id, members: [others[0]] })).toMatchObject(refusal('256'))
})

test('held approvals: 1,000', async () => {
  const { call, reply } = await agentOn(cappedMachine(64), ['--fund', '100', '--owner', newIdentity().address])
  const order = { recipient: `Public/${randomBytes(32).toString('hex')}`, amount: 1 }
  const held = await Promise.all(times(1000, () => call('wallet.send', order)))
  expect(new Set(held.map(({ approval_id }) => approval_id)).size).toBe(1000)
  expect(await reply('wallet.send', order)).toMatchObject(refusal('1000'))
  expect(await call('meta.status')).toMatchObject({ pending_approvals: 1000, balance: '100' })
})
