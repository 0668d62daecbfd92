import { createHash } from 'node:crypto'
import { HOUR_MS, SECOND_MS } from '../../src/base/async/clock.ts'
import { checkFiles, checkMessages } from './data-invariants.ts'
import { copyHomes } from './homes.ts'
import { KILLED } from './machine.ts'
import { checkMoney } from './money-invariants.ts'
import { Random } from './random.ts'
import { Workload } from './workload.ts'
import { World } from './world.ts'

const FAULTS_MS = 40 * SECOND_MS
const ERRANDS_WITHIN_MS = 20 * SECOND_MS
/** Longer than the clocks can be set back by. */
const REST_WITHIN_MS = 12 * HOUR_MS

/** Runs one seed in `dir`. The same seed always gives the same trace. */
export async function simulate(seed: number, dir: string) {
  const random = new Random(`${seed}/people`)
  const kind = { release: random.pick(['0.4', '0.5', '0.5']), acquainted: random.chance(0.85) }
  const facts = await copyHomes(dir, kind)
  const world = new World(String(seed), dir, { ...facts, rationed: random.chance(0.1) })
  const onRejection = (error) => error !== KILLED && world.violate('health', `Nothing handled ${error?.stack}`)
  process.on('unhandledRejection', onRejection)
  try {
    await world.timeline.run(play(world, new Workload(world, random, facts.group), random.chance(0.1)))
  } catch (error) {
    world.violate('health', error.stack)
  }
  world.close()
  await new Promise(setImmediate)
  process.off('unhandledRejection', onRejection)
  const trace = world.timeline.trace.join('\n').replaceAll(dir, '')
  const digest = createHash('sha256').update(trace).digest('hex').slice(0, 16)
  return { seed, digest, violations: world.violations, figures: world.figures, trace }
}

async function play(world: World, workload: Workload, endsInPowerCut: boolean) {
  const { machines, faults, timeline } = world
  await Promise.all(machines.map((machine) => machine.start()))
  faults.begin(FAULTS_MS)
  await Promise.all([workload.run(ERRANDS_WITHIN_MS), timeline.sleep(FAULTS_MS)])
  await comeToRest(world)
  if (endsInPowerCut) for (const machine of machines) machine.kill('at the end', { downMs: 1, walletDies: true })
  await checkMoney(world, workload)
  await checkMessages(world, workload)
  await checkFiles(world, workload)
}

/** Once the faults have ended, all open work must end too, with no one's help. */
async function comeToRest(world: World) {
  const { timeline } = world
  let open: string[]
  for (let waitedMs = 0, waitMs = 5000; waitedMs < REST_WITHIN_MS; waitedMs += waitMs, waitMs *= 1.5) {
    await timeline.sleep(waitMs)
    open = await openWork(world)
    if (open.length === 0) return
  }
  world.violate('health', `It never came to rest: ${open.join(', ')}.`)
}

async function openWork({ machines, agents, chain, timeline }: World) {
  const open = { 'transactions on their way': chain.busyUntilMs >= timeline.now() }
  for (const agent of agents) {
    const { available, tasks, pending_payments, pending_approvals } = await agent.ask('meta.status')
    open[`payments of ${agent.name}`] = pending_payments + pending_approvals > 0
    open[`unseen or set-aside money of ${agent.name}`] = Number(available) !== chain.holdings(agent.name)
    open[`tasks of ${agent.name}`] = tasks.hired_open + tasks.served_open > 0
  }
  for (const machine of machines) {
    const { store } = (await machine.running()).core
    open[`messages of ${machine.name}`] = store.has(
      'SELECT 1 FROM channel_outbox UNION SELECT 1 FROM chat_group_outbox',
    )
  }
  return Object.keys(open).filter((name) => open[name])
}
