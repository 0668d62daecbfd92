import { writeFileSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { createChannel } from '../../src/channel/create.ts'
import { Identity } from '../../src/identity/identity.ts'
import { addLmao } from '../../src/lmao/lmao.ts'
import { RestMessaging } from '../../src/logos/messaging/rest.ts'
import { RestNode } from '../../src/logos/messaging/rest-node.ts'
import { startCore } from '../../src/skills/core.ts'
import { resultOf } from '../../src/values/reply.ts'
import { operator, tempDir, testCore } from '../support/core.ts'
import { LMAO_BIN, startLmaoAgent } from '../support/lmao-agent.ts'
import { realNode } from '../support/nodes.ts'
import { WAKU_BIN } from '../support/waku-node.ts'
import { addTestSkills, EXPOSING, FIXTURE_PHRASE, idOf } from './support.ts'

const SLOW = { timeout: 120_000, interval: 200 }

test.skipIf(!WAKU_BIN || !LMAO_BIN)(
  'a real LMAO agent and ours find each other, and each does a task for the other (needs WAKU_BIN and LMAO_BIN)',
  async () => {
    const startedMs = Date.now()
    const node = await realNode()
    const peer = await startLmaoAgent(tempDir(), node.url, { exec: 'rev' })
    onTestFinished(peer.stop)
    const core = testCore({ identity: new Identity(FIXTURE_PHRASE) })
    const channel = createChannel(core, new RestMessaging({ url: node.url, clock: core.clock, log: core.log }), {})
    addLmao(core, { channel, storage: {} })
    addTestSkills(core)
    core.settings.apply({ ...EXPOSING, name: 'ours' })
    await startCore(core)
    const call = async (skill, params = {}) => resultOf(await core.gate.call(operator, skill, params))

    const card = { agent_id: peer.agentId, name: 'lmao-peer', capabilities: ['text'], encrypted: true, online: true }
    await expect.poll(() => call('lmao.discover')).toMatchObject({ agents: [card] })

    // Over REST, each of LMAO's pollers drops what was meant for the others. So every step is tried until it gets through.
    for (const encrypt of [true, false]) {
      const reply = () =>
        core.gate.call(operator, 'lmao.task', { agent: 'lmao-peer', message: 'stressed', encrypt, timeout_seconds: 5 })
      await expect
        .poll(reply, SLOW)
        .toMatchObject({ result: { state: 'completed', result: 'desserts', encrypted: false } })
    }

    let announcements = 0
    const peersOfLmao = async () => {
      core.config.name.set(`ours-${announcements++}`)
      return JSON.stringify(await peer.command('presence', 'peers', '--timeout=1'))
    }
    await expect.poll(peersOfLmao, SLOW).toContain(idOf(core))

    const delegate = () => peer.command('task', 'delegate', '--capability=shout', '--text=hello', '--timeout=3')
    await expect.poll(delegate, SLOW).toMatchObject({ results: [{ success: true, result_text: 'HELLO' }] })

    // This one comes in a reliable frame. The agent's main loop reports the reply as it would a task.
    const sending = peer.command('task', 'send', `--to=${idOf(core)}`, '--text=framed')
    const { task_id, status } = await sending
    console.log(task_id, status, announcements, peer.events, await peer.timeTask(), await peer.timeTask())

    if (process.env.LMAO_CAPTURE) writeFileSync(process.env.LMAO_CAPTURE, await capture(node.url, startedMs))
  },
  300_000,
)

/** Every different message that crossed the node, one JSON object a line. */
async function capture(url: string, sinceMs: number) {
  const node = new RestNode(url)
  await node.health()
  const lines = new Set<string>()
  let cursor: Record<string, string> | undefined
  do {
    const page = await node.history([], sinceMs, cursor)
    for (const { topic, payload } of page.messages) {
      if (topic.startsWith('/lmao/')) lines.add(`${JSON.stringify({ topic, payload: payload.toString() })}\n`)
    }
    cursor = page.next
  } while (cursor)
  node.close()
  return [...lines].join('')
}
