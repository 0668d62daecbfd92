import { fork } from 'node:child_process'
import { randomBytes, randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises'
import { generateAgentCardSignature } from '@a2a-js/sdk'
import { expect, onTestFinished, test } from 'vitest'
import { packagePath } from '../../src/base/package.ts'
import { Hellos, inboxTopic } from '../../src/core/channel/hello.ts'
import { Mls } from '../../src/core/channel/mls/mls.ts'
import { POOL_BYTES } from '../../src/features/messaging/table-size-limit.ts'
import { contentTopicOf, encodePresence } from '../../src/features/tasks/discovery/announcement.ts'
import { cardDigest } from '../../src/features/tasks/discovery/directory.ts'
import { REQUEST_FRAME, requestFrame } from '../../src/features/tasks/protocol/wire.ts'
import { testNetwork } from '../support/agents.ts'
import { newIdentity } from '../support/core.ts'
import { testMessaging } from '../support/messaging.ts'
import { folderBytes } from '../support/running.ts'
import { agentOn, cappedMachine, MIB, strangerOn } from './capped.ts'

const COUNTS = { junk: 2500, hellos: 1000, cards: 500, chat: 3000, tasks: 1500, shares: 1500 }

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)))

async function hello(to, identity) {
  const { keyPackage } = await new Mls(identity, randomBytes(8).toString('hex')).newJoinKeys()
  return new Hellos(identity).seal(to, { stamp: 1, replyLane: randomBytes(48), known: [], keyPackage })
}

/** The agent's own card, as a true card of someone else. */
async function presence(template, identity) {
  const { address, signingKey } = identity
  const unsigned = { ...JSON.parse(JSON.stringify(template).replaceAll(/logos1\w+/g, address)), signatures: [] }
  const card = await generateAgentCardSignature(signingKey, { alg: 'EdDSA', typ: 'JOSE', kid: address })(unsigned)
  return encodePresence(identity, 'public', { atMs: Date.now(), ttlSeconds: 600, cardDigest: cardDigest(card), card })
}

const FRAMES = {
  // The long ones come to more than the inbox keeps for strangers.
  chat: (index) => ['chat.text', { id: randomUUID(), text: 'x'.repeat(index % 75 ? 100 : MIB) }],
  tasks(index) {
    const message = { messageId: `${index}`, role: 'ROLE_USER', parts: [{ text: 'work for me' }] }
    return [REQUEST_FRAME, requestFrame('SendMessage', { message }, index)]
  },
  shares(index) {
    const cid = `zDvZRwzm${`${index}`.replaceAll('0', 'z').padStart(44, 'x')}`
    return ['vault.share', { cid, key: randomBytes(16).toString('base64'), size: 1e9, label: 'Open me' }]
  },
}

test('under 10,000 messages from strangers the owner is answered, and memory and disk stay bounded', {
  timeout: 240_000,
}, async () => {
  const machine = cappedMachine(192)
  const owner = fork(packagePath('test/limits/asking-owner.mjs'), { cwd: machine.dir, env: machine.env, execArgv: [] })
  onTestFinished(async () => void (await Promise.all([once(owner, 'exit'), owner.kill('SIGKILL')])))
  const [ownerAddress] = await once(owner, 'message')
  const agent = await agentOn(machine, ['--owner', ownerAddress, '--offer', 'agent.echo=0'])
  const strangers = await times(4, () => strangerOn(machine))
  const template = await agent.call('agent.card')
  const identities = await times(COUNTS.cards, newIdentity)
  const [inbox, market] = [inboxTopic(agent.address), contentTopicOf('public')]
  const kinds = await Promise.all([
    times(COUNTS.junk, (index) => [index % 2 ? inbox : market, randomBytes(1 + (index % 3000))]),
    times(COUNTS.hellos, async (index) => [inbox, await hello(agent.address, identities[index % COUNTS.cards])]),
    times(COUNTS.cards, async (index) => [market, await presence(template, identities[index])]),
  ])
  const published = kinds.flatMap((kind) => kind.map((message, index) => ({ message, at: index / kind.length })))
  published.sort((one, other) => one.at - other.at)

  let unsettled = 0
  for (const { channel } of strangers) {
    channel.settled.on(() => unsettled--)
    channel.send(agent.address, 'unheeded', null)
    unsettled++
  }
  await expect.poll(() => unsettled).toBe(0)
  owner.send({ address: agent.address, pid: agent.pid })
  await once(owner, 'message')
  const answers = []
  owner.on('message', (answer) => answers.push(answer))

  const startMs = performance.now()
  for (let index = 0; index < COUNTS.chat; index++) {
    for (const name of Object.keys(FRAMES).filter((name) => index < COUNTS[name])) {
      strangers[index % strangers.length].channel.send(agent.address, ...FRAMES[name](index))
      unsettled++
    }
  }
  while (published.length > 0) {
    await Promise.all(published.splice(0, 40).map(({ message }) => strangers[0].messaging.publish(...message)))
    await pause(0)
  }
  await expect.poll(() => [unsettled, answers.at(-1)?.position], { timeout: 200_000 }).toEqual([0, COUNTS.chat])

  // Every frame was queued at once, and the owner's later questions were answered before they had all been taken.
  const midway = new Set(answers.map(({ position }) => position).filter((at) => at > 0 && at < COUNTS.chat))
  expect(midway.size).toBeGreaterThanOrEqual(2)
  let keptBytes = 0
  for (let page = { more: true, messages: [] }; page.more; ) {
    page = await agent.call('messaging.inbox', { after: page.messages.at(-1)?.position ?? 0, limit: 1000 })
    for (const { message } of page.messages) keptBytes += message.length
  }
  expect(keptBytes).toBeLessThan(POOL_BYTES.strangers)
  const status = await agent.call('meta.status')
  expect(status.storage.shared_with_me).toBe(1000)
  expect(status.known_agents).toBeGreaterThan(0)
  expect((await agent.call('agent.tasks', { role: 'served', state: 'completed', limit: 1 })).tasks).toHaveLength(1)
  const [memoryMib, diskMib] = [agent.peakBytes() / MIB, folderBytes(agent.home.path) / MIB]
  expect(memoryMib).toBeLessThan(512)
  expect(diskMib).toBeLessThan(96)

  if (!process.env.MEASURE) return
  const spread = (field) => {
    const sorted = answers.map((answer) => Math.round(answer[field])).sort((one, other) => one - other)
    return { median: sorted[sorted.length >> 1], longest: sorted.at(-1) }
  }
  const owners = { answers: answers.length, waitMs: spread('waitMs'), agentBusyMs: spread('agentBusyMs') }
  console.log({ floodMs: performance.now() - startMs, ...owners, memoryMib, diskMib })
})

test('a burst of cards is verified a few at a time, with other work in between', async () => {
  const network = testNetwork()
  const { core, call } = await network.agent({ settings: { offers: 'agent.echo=0' } })
  const template = await call('agent.card')
  const { messaging } = testMessaging(network.local.delivery)
  await messaging.start()
  const cards = await times(200, () => presence(template, newIdentity()))
  for (const card of cards) void messaging.publish(contentTopicOf('public'), card)
  let longestRun = 0
  for (let known = 0; known < cards.length; await nextTurn()) {
    const count = core.store.count('SELECT count(*) FROM a2a_cards')
    longestRun = Math.max(longestRun, count - known)
    known = count
  }
  expect(longestRun).toBeLessThanOrEqual(32)
})
