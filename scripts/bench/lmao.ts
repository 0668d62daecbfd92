import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { LMAO_BIN, startLmaoAgent } from '../../test/support/lmao-agent.ts'
import { startWakuNode, WAKU_BIN } from '../../test/support/waku-node.ts'
import { echo, type Lab } from './lab.ts'
import { figure, inTurns, type Row, speedRow, timed } from './measure.ts'

/**
 * The node's relay cache is emptied by reading, so the two kinds of agent take the node in turn. Each of our tasks
 * starts from a pause of random length, as a task that nobody expects does.
 */
export async function againstLmao(lab: Lab): Promise<Row[]> {
  if (!WAKU_BIN || !LMAO_BIN) {
    console.error('Skipped: set WAKU_BIN and LMAO_BIN to compare with LMAO.')
    return []
  }
  const dir = join(lab.dir, 'peers')
  mkdirSync(dir)
  const node = await startWakuNode(dir)
  lab.atEnd(node.stop)
  const afterPause = (measure: () => Promise<number>) => async (): Promise<number> => {
    await new Promise((resolve) => setTimeout(resolve, Math.random() * 2000))
    return measure()
  }

  const lmao = await startLmaoAgent(dir, node.url)
  lab.atEnd(lmao.stop)
  const answered = async (): Promise<number> => (await lmao.timeTask())?.elapsedMs ?? answered()
  const { theirs } = await inTurns({ rounds: 21, warmUp: 1 }, { theirs: afterPause(answered) })
  await lmao.stop()

  const seller = await lab.up('seller', ['--offer', 'agent.echo=0', '--messaging-url', node.url])
  const buyer = await lab.agent('buyer', { connection: { messagingUrl: node.url } })
  const { ours } = await inTurns(
    { rounds: 21, warmUp: 1 },
    { ours: afterPause(timed(() => echo(buyer.call, seller.address))) },
  )
  const work = 'One task through a Waku node over REST, p50'
  return [speedRow(work, figure(ours, ' ms'), `LMAO: ${figure(theirs, ' ms')}`, theirs / ours, 10)]
}
