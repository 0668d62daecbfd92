import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { LMAO_BIN, startLmaoAgent } from '../../test/support/lmao-agent.ts'
import { startWakuNode, WAKU_BIN } from '../../test/support/waku-node.ts'
import { type AgentProcess, cpuMs, echo, type Lab } from './lab.ts'
import { figure, inTurns, median, plainRow, type Row, ratioRow, type Samples, timed } from './measure.ts'

const ROUNDS = 21
const COLD_SELLERS = 7
/** An agent polls eagerly for 30 s after it sends. */
const QUIET_MS = 32_000
const IDLE_SAMPLE_MS = 8000

/**
 * The node's relay cache is emptied by reading, so each kind of agent has a node of its own. Each task
 * starts from a pause of random length, as a task that nobody expects does.
 */
export async function againstLmao(lab: Lab): Promise<Row[]> {
  if (!WAKU_BIN || !LMAO_BIN) {
    console.error('Skipped: set WAKU_BIN and LMAO_BIN to compare with LMAO.')
    return []
  }
  const startNode = async (name: string): Promise<{ dir: string; url: string }> => {
    const dir = join(lab.dir, name)
    mkdirSync(dir)
    const { url, stop } = await startWakuNode(dir)
    lab.atEnd(stop)
    return { dir, url }
  }
  const [node, theirNode] = [await startNode('our-node'), await startNode('their-node')]
  const afterPause = (measure: () => Promise<number>) => async (): Promise<number> => {
    await sleep(Math.random() * 2000)
    return measure()
  }

  const lmao = await startLmaoAgent(theirNode.dir, theirNode.url)
  lab.atEnd(lmao.stop)
  const tasks = { sent: 0, lost: 0 }
  const answered = afterPause(async (): Promise<number> => {
    tasks.sent++
    const outcome = await lmao.timeTask()
    if (!outcome) tasks.lost++
    return outcome?.elapsedMs ?? answered()
  })

  const buyer = await lab.agent('buyer', { connection: { messagingUrl: node.url } })
  const newSeller = (name: string) => lab.up(name, ['--offer', 'agent.echo=0', '--messaging-url', node.url])
  const hire = ({ address }: AgentProcess) => afterPause(timed(() => echo(buyer.call, address)))
  const first = await newSeller('seller')
  const warm = await inTurns({ rounds: ROUNDS, warmUp: 1 }, { theirs: answered, ours: hire(first) })

  // Several sellers share each long wait.
  const sellers = [first]
  while (sellers.length < COLD_SELLERS) sellers.push(await newSeller(`seller-${sellers.length}`))
  for (const seller of sellers) await hire(seller)()
  const cold = { ours: [] as number[], theirs: [] as number[] }
  const idleShares: number[] = []
  while (cold.ours.length < ROUNDS) {
    await sleep(QUIET_MS)
    const beforeMs = cpuMs(first.pid)
    await sleep(IDLE_SAMPLE_MS)
    idleShares.push((cpuMs(first.pid) - beforeMs) / IDLE_SAMPLE_MS)
    for (const seller of sellers) {
      cold.ours.push(await hire(seller)())
      cold.theirs.push(await answered())
    }
  }

  const row = (work: string, { ours, theirs }: Record<'ours' | 'theirs', Samples>): Row =>
    ratioRow({ work, ours, against: 'LMAO, its answered tasks', baseline: theirs, target: { timesFaster: 10 } })
  return [
    row('One task through a Waku node over REST, p50', warm),
    row('The same, to a seller that has been quiet for 40 s', cold),
    plainRow('Use of one core by that quiet seller', figure(100 * median(idleShares), '%')),
    // A task of ours that did not complete would have ended the run.
    plainRow('Tasks lost', `0 of ${ROUNDS + cold.ours.length}`, `LMAO: ${tasks.lost} of ${tasks.sent}`),
  ]
}
