import { createHash } from 'node:crypto'
import { HOUR_MS, SECOND_MS } from '../../src/base/async/clock.ts'
import { BulkRun } from './bulk.ts'
import { checkFiles, checkMessages } from './data-invariants.ts'
import { EscrowRun } from './escrow.ts'
import { copyHomes } from './homes.ts'
import { KILLED } from './machine.ts'
import { Mishaps } from './mishaps.ts'
import { checkMoney } from './money-invariants.ts'
import { OTHER_RAILS, railPlanOf } from './other-rails.ts'
import { actorPlanOf, type Plan, planOf } from './plan.ts'
import { openQuotes, sitOutQuotes } from './quotes.ts'
import { Random } from './random.ts'
import { Stage } from './stage.ts'
import { STORIES } from './stories.ts'
import { checkTasks } from './task-invariants.ts'
import { Workload } from './workload.ts'
import { World } from './world.ts'

const FAULTS_MS = 40 * SECOND_MS
const ERRANDS_WITHIN_MS = 20 * SECOND_MS
/** Longer than the clocks can be set back by. */
const REST_WITHIN_MS = 12 * HOUR_MS

/** A home from the phrase is a new device in no group, and what waits for the old one waits for a week. */
const UNSENT_FRAMES = `SELECT 1 FROM channel_outbox
  WHERE address NOT IN (SELECT value FROM json_each(?)) OR (device IS NULL AND NOT settled)`
const UNSENT_POSTS = `SELECT 1 FROM chat_group_outbox AS post LEFT JOIN chat_group_served AS served USING (group_id)
  WHERE :gone = '[]' OR (address NOT IN (SELECT value FROM json_each(:gone)) AND served.number < post.number)`

let missingGuard: string | undefined
globalThis.hasGuard = (name: string) => name !== missingGuard
globalThis.guarded = (name: string, withIt, withoutIt) => (name === missingGuard ? withoutIt() : withIt())

/** Runs one seed in `dir`, perhaps `without` one of the guards. The same seed always gives the same trace. */
export async function simulate(seed: number, dir: string, without?: string, rail = 'lez') {
  const plan = rail in OTHER_RAILS ? railPlanOf(seed, rail) : (rail === 'lez' ? planOf : actorPlanOf)(seed)
  const facts = await copyHomes(dir, plan.homes)
  missingGuard = without
  const world = new World(String(seed), dir, { ...facts, rationed: plan.isRationed })
  if (rail in OTHER_RAILS) world.chain = world.rail = new OTHER_RAILS[rail].Stage(world, new Random(`${seed}/chain`))
  const workload = new Workload(world, new Random(`${seed}/people`), plan, facts.group)
  const mishaps = new Mishaps(world, workload, new Random(`${seed}/mishaps`))
  const stage = new Stage(world, workload, new Random(`${seed}/story`))
  const act = plan.story ? () => stage.play(STORIES[plan.story]) : () => runErrands(world, workload, mishaps, plan)
  world.timeline.note(`the plan is ${JSON.stringify(plan)}`)
  const onRejection = (error) => error !== KILLED && world.violate('health', `Nothing handled ${error?.stack}`)
  process.on('unhandledRejection', onRejection)
  try {
    const escrow = plan.escrow && new EscrowRun(world, new Random(`${seed}/people`), plan.escrow)
    const bulk = plan.bulk && new BulkRun(world, new Random(`${seed}/people`), plan)
    await world.timeline.run((escrow || bulk)?.play() ?? play(world, workload, act, plan))
  } catch (error) {
    world.violate('health', error.stack)
  }
  world.close()
  await new Promise(setImmediate)
  missingGuard = undefined
  process.off('unhandledRejection', onRejection)
  const trace = world.timeline.trace.join('\n').replaceAll(dir, '')
  const digest = createHash('sha256').update(trace).digest('hex').slice(0, 16)
  return { seed, plan, digest, violations: world.violations, figures: world.figures, trace }
}

async function runErrands({ faults, timeline }: World, workload: Workload, mishaps: Mishaps, { mishap }: Plan) {
  faults.begin(FAULTS_MS)
  await Promise.all([workload.run(ERRANDS_WITHIN_MS), mishaps.run(mishap), timeline.sleep(FAULTS_MS)])
}

async function play(world: World, workload: Workload, act: () => Promise<void>, { endsInPowerCut }: Plan) {
  const { machines } = world
  await Promise.all(machines.map((machine) => machine.start()))
  await world.rail?.begin()
  await act()
  await comeToRest(world, workload)
  if (endsInPowerCut) for (const machine of machines) machine.kill('at the end', { downMs: 1, walletDies: true })
  await checkMoney(world, workload)
  await world.rail?.checkFees?.()
  await checkTasks(world, workload.spends)
  await checkMessages(world, workload)
  await checkFiles(world, workload)
}

/** Once the faults have ended, all open work must end too, with no help but the owner's word on a debt. */
async function comeToRest(world: World, workload: Workload) {
  const { timeline } = world
  let open: string[]
  for (let waitedMs = 0, waitMs = 5000; waitedMs < REST_WITHIN_MS; waitedMs += waitMs, waitMs *= 1.5) {
    await timeline.sleep(waitMs)
    open = await openWork(world)
    if (open.length === 0) return
    if (String(open) === 'forgotten quotes') await sitOutQuotes(world)
    await workload.settleDebts()
  }
  world.violate('health', `It never came to rest: ${open.join(', ')}.`)
}

async function openWork({ machines, agents, chain, timeline, losses }: World) {
  const fromPhrase = agents.filter(({ name }) => losses.wasRestoredFromPhrase(name))
  const gone = JSON.stringify(fromPhrase.map(({ address }) => address))
  const open = { 'transactions on their way': chain.busyUntilMs >= timeline.now() }
  for (const agent of agents) {
    const { available, tasks, pending_payments, pending_approvals, storage } = await agent.ask('meta.status')
    open[`payments of ${agent.name}`] = pending_payments + pending_approvals > 0
    open[`unseen or set-aside money of ${agent.name}`] = Number(available) !== chain.holdings(agent.name)
    const { store, clock } = (await agent.running()).core
    open[`overdue schedules of ${agent.name}`] = store.has('SELECT 1 FROM routines WHERE next_at <= ?', clock.now())
    open[`files of ${agent.name}`] = storage.recovering
    const hasLostBuyer = agents.some(({ name }) => name !== agent.name && losses.of(name).length > 0)
    const quotes = hasLostBuyer && tasks.served_open > 0 ? await openQuotes(agent) : 0
    open[`tasks of ${agent.name}`] = tasks.hired_open + tasks.served_open > quotes
    open['forgotten quotes'] ||= quotes > 0
  }
  for (const machine of machines) {
    const { store } = (await machine.running()).core
    open[`messages of ${machine.name}`] = store.has(UNSENT_FRAMES, gone)
    open[`posts of ${machine.name}`] = store.has(UNSENT_POSTS, { gone })
  }
  return Object.keys(open).filter((name) => open[name])
}
