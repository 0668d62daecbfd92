import { LIMITS, NOTES, PERIOD_MS } from './homes.ts'
import type { Transfer } from './witnesses.ts'
import type { Workload } from './workload.ts'
import type { World } from './world.ts'

const sum = (items: { amount }[]) => items.reduce((total, { amount }) => total + Number(amount), 0)
const amounts = (items: { amount }[]) => items.map(({ amount }) => Number(amount)).sort((a, b) => a - b)

/** Holds the ledger against what the people asked for and were told, and against the agents' own books. */
export async function checkMoney(world: World, workload: Workload) {
  const payments = world.chain.payments()
  const between = (from, to, amount) => payments.filter((p) => p.from === from && p.to === to && p.amount === amount)
  const spends = workload.spends.map((spend) => ({
    ...spend,
    paid: between(spend.from, spend.to, spend.amount),
    refunded: spend.trade ? between(spend.to, spend.from, spend.amount) : [],
  }))
  world.count('payments', payments.length)

  const explained = spends.flatMap(({ paid, refunded }) => [...paid, ...refunded])
  for (const payment of payments.filter((one) => !explained.includes(one))) {
    world.violate('conservation', `Nobody asked for ${JSON.stringify(payment)}.`)
  }
  const held = world.agents.reduce((total, { name }) => total + world.chain.holdings(name), 0)
  const minted = world.agents.length * NOTES.reduce((a, b) => a + b)
  if (held !== minted) world.violate('conservation', `The agents hold ${held} of the ${minted} that were minted.`)

  for (const spend of spends) checkSpend(world, spend)
  for (const agent of world.agents) {
    const own = spends.filter(({ from }) => from === agent.name)
    await checkBooks(world, agent, payments)
    checkLimits(
      world,
      own,
      workload.limits.filter((change) => change.agent === agent.name),
    )
    const { tasks } = await agent.ask('agent.tasks')
    for (const spend of own.filter(({ trade }) => trade)) {
      const { task_id } = tasks.find(({ skill }) => skill === spend.trade.skill) ?? {}
      checkTask(world, spend, task_id && (await agent.ask('agent.task_status', { task_id })))
    }
  }
}

function checkSpend(world: World, { amount, paid, refunded, reply, held, authorised }) {
  if (paid.length > 1) world.violate('once', `The sum of ${amount} was paid ${paid.length} times.`)
  if (refunded.length > paid.length) {
    world.violate('once', `The sum of ${amount} was paid ${paid.length} times, and refunded ${refunded.length} times.`)
  }
  if (held && !authorised && paid.length > 0) {
    world.violate('limits', `The sum of ${amount} was held, and paid though the owner never signed for it.`)
  }
  if (reply?.result?.status === 'executed' && paid.length === 0) {
    world.violate('conservation', `The sum of ${amount} was said to be paid, and is not on the ledger.`)
  }
  if (reply?.ok === false && !['timeout', 'interrupted'].includes(reply.code) && paid.length > 0) {
    world.violate('conservation', `The sum of ${amount} was paid, though its caller was told: ${reply.error}`)
  }
}

async function checkBooks(world: World, agent, payments: Transfer[]) {
  const { name } = agent
  const { balance, available } = await agent.ask('wallet.balance')
  const lines = (await agent.ask('wallet.history')).transactions.filter(({ state }) => state === 'executed')
  const books = {
    balance: Number(balance),
    available: Number(available),
    out: amounts(lines.filter(({ direction }) => direction === 'out')),
    in: sum(lines.filter(({ direction }) => direction === 'in')),
  }
  const ledger = {
    balance: world.chain.holdings(name),
    available: world.chain.holdings(name),
    out: amounts(payments.filter(({ from }) => from === name)),
    in: sum(payments.filter(({ to }) => to === name)) + NOTES.reduce((a, b) => a + b),
  }
  const [said, found] = [JSON.stringify(books), JSON.stringify(ledger)]
  if (said !== found) world.violate('conservation', `The books of ${name} say ${said}, and the ledger ${found}.`)
}

/** Slides a window of true time over one agent's payments. */
function checkLimits(world: World, spends, changes) {
  const landed = spends.flatMap(({ paid, ...spend }) => paid.map(({ atMs }) => ({ ...spend, atMs })))
  for (const { amount, askedAtMs, atMs, from } of landed.filter(({ authorised }) => !authorised)) {
    const single = loosest('per_tx_limit', changes, askedAtMs, atMs)
    if (amount > single) world.violate('limits', `${from} paid ${amount} unasked, with a limit of ${single}.`)

    const window = landed.filter((other) => other.atMs > atMs - PERIOD_MS && other.atMs <= atMs)
    const unasked = window.filter(({ authorised }) => !authorised)
    const lastAskedMs = Math.max(...unasked.map((other) => other.askedAtMs))
    // What the owner allowed uses up the period too, for whatever is asked for afterwards.
    const total = sum(unasked) + sum(window.filter((other) => other.authorised && other.atMs < lastAskedMs))
    const limit = loosest('per_period_limit', changes, lastAskedMs, atMs)
    if (total > limit) world.violate('limits', `${from} paid ${total} in one period, with a limit of ${limit}.`)
  }
}

/** The highest value that a limit can have had between two times. */
function loosest(key: string, changes, startMs: number, endMs: number) {
  const values = [{ value: LIMITS[key], fromMs: -Infinity, byMs: -Infinity }, ...changes.filter((c) => c.key === key)]
  const isReplaced = (old) => values.some(({ fromMs, byMs }) => fromMs > old.byMs && byMs < startMs)
  return Math.max(...values.filter((one) => one.fromMs <= endMs && !isReplaced(one)).map(({ value }) => value))
}

function checkTask(world: World, { trade, course, paid, refunded }, task) {
  const { skill, effect, resumable } = trade
  const runs = world.runs.filter((run) => run === skill).length
  const hasResult = task?.state === 'completed' && task.result === `${skill} ${course === 'ask' ? 'answered' : 'done'}`
  const story = `paid ${paid.length}, refunded ${refunded.length}, run ${runs}: ${JSON.stringify(task)}`
  if (task) world.count('tasks')
  if (paid.length > 0) world.count(hasResult ? 'paid tasks with a result' : 'paid tasks with a refund')
  if (paid.length > 0 && hasResult === refunded.length > 0) {
    world.violate('tasks', `${skill} needs either a result or a refund. It was ${story}`)
  }
  if (paid.length === 0 && (runs > 0 || hasResult)) world.violate('tasks', `${skill} ran unpaid. It was ${story}`)
  if (runs > 1 && effect !== 'read' && !resumable) world.violate('tasks', `${skill} ran twice. It was ${story}`)
}
