import assert from 'node:assert/strict'
import { closeSync, fsyncSync, mkdirSync, openSync, writeFileSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { officialEcho } from './a2a-client.ts'
import { echo, type Lab } from './lab.ts'
import {
  ceilingRow,
  figure,
  inTurns,
  median,
  perSecond,
  plainRow,
  type Row,
  ratioRow,
  timed,
  timeMs,
  type Work,
} from './measure.ts'
import { queuedEcho } from './queue.ts'

const RATE = 'Free echo tasks, 256 in flight'

const REPEAT_SKILL = `export default {
  name: 'text.repeat',
  description: 'Gives a long text.',
  input: { type: 'object', properties: { length: { type: 'integer' } } },
  run: ({ length }) => 'x'.repeat(length),
}`

async function stockEcho(lab: Lab): ReturnType<typeof officialEcho> {
  return officialEcho((await lab.start([fileURLToPath(new URL('stock-server.js', import.meta.url))])).line)
}

/** Each side is two processes: a server, and this one as its client. */
export async function throughput(lab: Lab): Promise<Row[]> {
  return [await rateAgainst(lab, 'the A2A SDK over HTTP', await stockEcho(lab))]
}

/** The baseline is three processes: Redis, a worker, and this one. */
export async function throughputAgainstQueue(lab: Lab): Promise<Row[]> {
  const queued = await queuedEcho(lab)
  if (!queued) return [plainRow(RATE, 'skipped: install redis-server, or name it in REDIS_SERVER')]
  return [await rateAgainst(lab, 'BullMQ on Redis with `appendfsync always`', queued)]
}

async function rateAgainst(lab: Lab, name: string, theirs: Work): Promise<Row> {
  const seller = await lab.up('seller', ['--offer', 'agent.echo=0'])
  const buyer = await lab.agent('buyer')
  const atEach = [1, 8, 32, 256].map((inFlight) => [
    inFlight,
    () => perSecond(10_000, inFlight, theirs, inFlight < 32 ? 500 : 2000),
  ])
  const { ours = [], ...baselines } = await inTurns<string>(
    { rounds: 5 },
    { ...Object.fromEntries(atEach), ours: () => perSecond(10_000, 256, () => echo(buyer.call, seller.address), 2000) },
  )
  const [inFlight, baseline] = Object.entries(baselines).reduce((a, b) => (median(b[1]) > median(a[1]) ? b : a))
  const show = (rate: number): string => figure(rate, '/s')
  return ratioRow({
    work: RATE,
    ours,
    against: `${name}, ${inFlight} in flight`,
    baseline,
    show,
    target: { atLeast: 2 },
  })
}

export async function latency(lab: Lab): Promise<Row[]> {
  const owner = await lab.owner()
  const seller = await lab.up('seller', ['--offer', 'agent.echo=0', '--owner', owner.address, '--fund', '1000000'])
  const buyer = await lab.agent('buyer')
  await owner.use(seller.address)
  const file = openSync(join(lab.dir, 'appended'), 'a')
  lab.atEnd(() => closeSync(file))
  const page = Buffer.alloc(4096, 1)

  const fsync = timed(() => writeSync(file, page) && fsyncSync(file))
  const againstFsync = async (work: string, measure: () => Promise<number>): Promise<Row> => {
    const times = await inTurns({ rounds: 500 }, { fsync, measure })
    const baseline = `one fsync, f: ${figure(median(times.fsync), ' ms')}; the target is 4f + 5 ms`
    return ceilingRow(work, median(times.measure), 4 * median(times.fsync) + 5, ' ms', baseline)
  }
  // From the owner's signing to the agent's word that the approval is on its disk. The payment follows.
  const approval = async (): Promise<number> => {
    const id = String((await seller.call('wallet.send', { recipient: buyer.address, amount: 1 })).approval_id)
    await owner.terms(id)
    const elapsedMs = await timeMs(() => owner.approve(id))
    assert.equal(((await owner.outcome(id)) as { status: string }).status, 'executed')
    await buyer.call('wallet.balance')
    return elapsedMs
  }
  return [
    await againstFsync(
      'One task, p50',
      timed(() => echo(buyer.call, seller.address)),
    ),
    await againstFsync('One approval round trip, p50', approval),
  ]
}

/** Past 128 KiB a payload travels through Storage. Arguments end at 1 MiB, so the largest one is a result. */
export async function payloads(lab: Lab): Promise<Row[]> {
  const skillsDir = join(lab.dir, 'skills')
  mkdirSync(skillsDir)
  writeFileSync(join(skillsDir, 'repeat.mjs'), REPEAT_SKILL)
  const stock = await stockEcho(lab)
  const seller = await lab.up('seller', [
    '--skills-dir',
    skillsDir,
    '--offer',
    'agent.echo=0',
    '--offer',
    'text.repeat=0',
  ])
  const buyer = await lab.agent('buyer')
  const compare = async (
    work: string,
    rounds: number,
    length: number,
    task: (text: string) => unknown,
    atMost?: number,
  ) => {
    const text = 'x'.repeat(length)
    const times = await inTurns({ rounds }, { ours: timed(() => task(text)), stock: timed(() => stock(text)) })
    const target = atMost === undefined ? undefined : { atMost }
    return ratioRow({ work, ours: times.ours, against: 'an echo with the A2A SDK', baseline: times.stock, target })
  }
  const echoed = (text: string): Promise<void> => echo(buyer.call, seller.address, text)
  const made = async (text: string): Promise<void> => {
    const order = { agent_address: seller.address, skill: 'text.repeat', params: { length: text.length } }
    assert.ok((await buyer.call('agent.task', order)).result === text)
  }
  return [
    await compare('One echo task of 1 KiB, p50', 200, 1024, echoed),
    await compare('One echo task of 100 KiB, p50', 50, 100 * 1024, echoed, 2),
    await compare('One task with a result of 5 MiB, p50', 15, 5 * 1024 * 1024, made, 1),
  ]
}

/** The simulated chain makes no proof and waits for no block, so this is the time of our own code. */
export async function paidTask(lab: Lab): Promise<Row[]> {
  const seller = await lab.up('seller', ['--offer', 'agent.echo=1'])
  const buyer = await lab.agent('buyer', { fund: 1_000_000 })
  for (const key of ['per_tx_limit', 'per_period_limit']) await buyer.call('meta.configure', { key, value: 1_000_000 })
  const { task } = await inTurns({ rounds: 50 }, { task: timed(() => echo(buyer.call, seller.address)) })
  return [plainRow('One paid task on the simulated chain, p50', figure(median(task), ' ms'))]
}
