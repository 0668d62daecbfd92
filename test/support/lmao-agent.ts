import { execFile, spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { RestNode } from '../../src/networks/logos/messaging/rest-node.ts'
import { endProcess, eventually } from './waku-node.ts'

/** The `logos-messaging-a2a` command of vpavlin/lmao, with its REST transport. */
export const LMAO_BIN = process.env.LMAO_BIN

/** LMAO's REST transport uses this pubsub topic only, and expects the node to be subscribed to it. */
const PUBSUB_TOPIC = '/waku/2/default-waku/proto'
/** Any point on the curve will do for a sender. This one is its generator. */
const SENDER_ID = '0279be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798'

/** Subscribes the node to LMAO's pubsub topic, once: go-waku would keep a second subscription beside the first. */
export async function prepareNodeForLmao(nodeUrl: string) {
  const { ok } = await fetch(`${nodeUrl}/relay/v1/messages/${encodeURIComponent(PUBSUB_TOPIC)}`)
  if (!ok) await fetch(`${nodeUrl}/relay/v1/subscriptions`, { method: 'POST', body: JSON.stringify([PUBSUB_TOPIC]) })
}

/**
 * Starts a real LMAO agent on the node at `nodeUrl`, with all its files in `dir`, and waits until it has announced
 * itself. It answers each task with the output of `exec`. The caller stops it.
 */
export async function startLmaoAgent(dir: string, nodeUrl: string, { name = 'lmao-peer', exec = 'cat' } = {}) {
  await prepareNodeForLmao(nodeUrl)
  const flags = ['--json', '--transport=rest', `--waku=${nodeUrl}`, `--daemon-socket=${join(dir, 'lmao.sock')}`]
  const files = [`--keyfile=${join(dir, 'key')}`, `--trust-file=${join(dir, 'trust.toml')}`]
  const env = { PATH: process.env.PATH, HOME: dir }
  const run = ['agent', 'run', `--name=${name}`, '--capabilities=text', `--exec=${exec}`]
  const child = spawn(LMAO_BIN as string, [...flags, ...files, ...run], { env, stdio: ['ignore', 'pipe', 'ignore'] })
  const events: Record<string, string>[] = []
  createInterface({ input: child.stdout }).on('line', (line) => events.push(JSON.parse(line)))
  const node = new RestNode(nodeUrl)
  const stop = async () => {
    node.close()
    await endProcess(child)
  }

  /** From Store, as reading the relay cache would take messages from the agent. */
  async function stored(topic: string, sinceMs: number) {
    const { messages } = await node.history([topic], { fromMs: sinceMs }, Date.now())
    return messages.map(({ payload }) => JSON.parse(payload.toString()))
  }

  const startedMs = Date.now()
  const announced = async () => {
    const presences = await stored('/lmao/1/presence/proto', startedMs)
    return presences.find(({ agent_id }) => agent_id === events[0]?.pubkey)?.agent_id as string | undefined
  }
  const agentId = await node
    .health()
    .then(() => eventually('the LMAO agent', announced, 100))
    .catch(async (error) => {
      await stop()
      throw error
    })

  return {
    agentId,
    events,
    stop,
    /** Runs an LMAO command through the agent's daemon, and returns the JSON that it prints. */
    async command(...args: string[]) {
      return JSON.parse((await promisify(execFile)(LMAO_BIN as string, [...flags, ...args], { env })).stdout)
    },
    /**
     * Times one task, from publishing it to seeing its result. The sender here polls every 5 ms, so the time is the
     * agent's own, without that of an LMAO client. The agent's pollers take each other's messages, so it can lose a
     * task: that gives `undefined` after 6 s.
     */
    async timeTask(text = 'hello'): Promise<{ result: string; elapsedMs: number } | undefined> {
      const id = randomUUID()
      const message = { role: 'user', parts: [{ type: 'text', text }] }
      const task = { type: 'task', id, from: SENDER_ID, to: agentId, state: 'submitted', message }
      const [sentMs, beganMs] = [Date.now(), performance.now()]
      const payload = Buffer.from(JSON.stringify(task))
      await node.publish(`/lmao/1/task-${agentId}/proto`, payload, sentMs * 1000, PUBSUB_TOPIC)
      const replyOrLoss = async () => {
        const reply = (await stored(`/lmao/1/task-${SENDER_ID}/proto`, sentMs)).find((task) => task.id === id)
        return reply ?? (performance.now() - beganMs > 6000 ? null : undefined)
      }
      const reply = await eventually('the result', replyOrLoss, 5)
      return reply ? { result: reply.result.parts[0].text, elapsedMs: performance.now() - beganMs } : undefined
    },
  }
}
