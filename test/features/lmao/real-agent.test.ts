import { execFile, spawn } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { RestNode } from '../../../src/networks/logos/messaging/rest-node.ts'
import { testNetwork } from '../../support/agents.ts'
import { tempDir } from '../../support/core.ts'
import { LMAO_BIN, prepareNodeForLmao, startLmaoAgent } from '../../support/lmao-agent.ts'
import { realNode } from '../../support/nodes.ts'
import { endProcess, WAKU_BIN } from '../../support/waku-node.ts'
import { addTestSkills, EXPOSING, FIXTURE_PHRASE, idOf } from './support.ts'

/** The same command as `LMAO_BIN`, from jimmy-claw/lmao. */
const { LMAO_OLDER_BIN, LMAO_CAPTURE_DIR } = process.env

/** Over REST, each of LMAO's pollers drops what was meant for the others. So a step is tried until it gets through. */
const UNTIL_IT_GETS_THROUGH = { timeout: 120_000, interval: 200 }
const LONG = { timeout: 400_000 }

async function setUp() {
  const node = await realNode()
  await prepareNodeForLmao(node.url)
  const shouted: string[] = []
  const agent = await testNetwork().agent({
    phrase: FIXTURE_PHRASE,
    connection: { messagingUrl: node.url },
    settings: { ...EXPOSING, name: 'ours' },
    extend: (core) => addTestSkills(core, shouted),
  })
  const ask = (params) => agent.reply('lmao.task', { message: 'stressed', timeout_seconds: 6, ...params })
  return { node, agent, ask, shouted, id: idOf(agent.core) }
}

test.skipIf(!WAKU_BIN || !LMAO_BIN)(
  'a real LMAO agent and ours find and serve each other (needs WAKU_BIN and LMAO_BIN)',
  LONG,
  async () => {
    const { node, agent, ask, shouted, id } = await setUp()
    const peer = await startLmaoAgent(tempDir(), node.url, { exec: 'rev' })
    onTestFinished(peer.stop)

    const card = { agent_id: peer.agentId, name: 'lmao-peer', capabilities: ['text'], encrypted: true, online: true }
    await expect.poll(() => agent.call('lmao.discover')).toMatchObject({ agents: [card] })
    // It decrypts a task, but always replies in the clear.
    for (const encrypt of [true, false]) {
      await expect
        .poll(() => ask({ agent: 'lmao-peer', encrypt }), UNTIL_IT_GETS_THROUGH)
        .toMatchObject({ result: { state: 'completed', result: 'desserts', encrypted: false } })
    }

    const peersOfLmao = async () => {
      agent.core.skills.changed.emit()
      return JSON.stringify(await peer.command('presence', 'peers'))
    }
    await expect.poll(peersOfLmao, UNTIL_IT_GETS_THROUGH).toContain(id)
    await expect
      .poll(
        () => peer.command('task', 'delegate', '--capability=shout', '--text=hello', '--timeout=3'),
        UNTIL_IT_GETS_THROUGH,
      )
      .toMatchObject({ results: [{ agent_id: id, success: true, result_text: 'HELLO' }] })
    await expect
      .poll(() => peer.command('task', 'send', `--to=${id}`, '--text=framed'), UNTIL_IT_GETS_THROUGH)
      .toMatchObject({ status: 'acked' })
    await expect.poll(() => shouted).toContain('framed')

    await capture(node.url, 'current')
    await expect.poll(() => peer.timeTask('live'), UNTIL_IT_GETS_THROUGH).toMatchObject({ result: 'evil' })
  },
)

test.skipIf(!WAKU_BIN || !LMAO_OLDER_BIN)(
  'so does one of the older variant (needs WAKU_BIN and LMAO_OLDER_BIN)',
  LONG,
  async () => {
    const { node, agent, ask, shouted, id } = await setUp()
    const dir = tempDir()
    const command = (...args: string[]) => [
      LMAO_OLDER_BIN,
      ['--json', `--waku=${node.url}`, ...args],
      { env: { HOME: dir } },
    ]
    const peer = spawn(...command(`--keyfile=${join(dir, 'key')}`, 'agent', 'run', '--name=elder'))
    onTestFinished(() => endProcess(peer))

    await expect.poll(() => agent.call('lmao.discover')).toMatchObject({ agents: [{ name: 'elder' }] })
    await expect
      .poll(() => ask({ agent: 'elder' }), UNTIL_IT_GETS_THROUGH)
      .toMatchObject({ result: { state: 'completed', result: 'Echo: stressed' } })
    await endProcess(peer)

    const run = async (...args: string[]) => (await promisify(execFile)(...command(...args))).stdout
    const announcing = setInterval(() => agent.core.skills.changed.emit(), 500)
    await expect
      .poll(() => run('presence', 'peers', '--timeout=3'), UNTIL_IT_GETS_THROUGH)
      .toContain(id)
      .finally(() => clearInterval(announcing))
    await expect
      .poll(() => run('task', 'send', `--to=${id}`, '--text=framed'), UNTIL_IT_GETS_THROUGH)
      .toContain('"acked"')
    await expect.poll(() => shouted).toContain('framed')
    await capture(node.url, 'older')
  },
)

/** Saves each different LMAO message that crossed the node, as new fixtures. */
async function capture(url: string, name: string) {
  if (!LMAO_CAPTURE_DIR) return
  const node = new RestNode(url)
  await node.health()
  const lines = new Set<string>()
  let cursor: Record<string, string> | undefined
  do {
    const page = await node.history([], 0, cursor)
    for (const { topic, payload } of page.messages) {
      if (!topic.startsWith('/logos-agent/')) lines.add(`${JSON.stringify({ topic, payload: payload.toString() })}\n`)
    }
    cursor = page.next
  } while (cursor)
  node.close()
  writeFileSync(join(LMAO_CAPTURE_DIR, `${name}.jsonl`), [...lines].join(''))
}
