import { FORGED_RESULT } from './lies.ts'
import type { Machine } from './machine.ts'
import type { Spend } from './spends.ts'
import { withPayments } from './spends.ts'
import type { World } from './world.ts'

const OPEN_STATES = ['submitted', 'working', 'input-required']

/** What a buyer says of its tasks is true, whatever the seller has said or done. Returns each spend with its task. */
export async function checkPurchases(world: World, buyer: Machine, spends: Spend[]) {
  const hires = spends.filter(({ trade, from }) => trade && from === buyer.name)
  const purchases = []
  for (const hire of hires) {
    const task = hire.taskId && (await buyer.call('agent.task_status', { task_id: hire.taskId }))?.result
    const spend = withPayments(hire, world.chain.payments())
    if (task) checkView(world, spend, task)
    purchases.push({ spend, task })
  }
  return purchases
}

function checkView(world: World, { trade, paid, refunded }, task) {
  const violate = (claim: string) =>
    world.violate('tasks', `The buyer of ${trade.skill} ${claim}: ${JSON.stringify(task)}`)
  if (task.paid !== '0' && paid.length === 0) violate('reports a payment that it did not make')
  if (task.refund?.state === 'received' && refunded.length === 0) violate('reports a refund that never came')
  if (task.receipt && task.result === FORGED_RESULT) violate('has a receipt for a result that was not signed')
  const isUnfulfilled = task.state !== 'completed' && !OPEN_STATES.includes(task.state)
  if (isUnfulfilled && task.paid !== '0' && !task.refund) violate('does not show what it is owed')
}

/** For a paid task that its seller has forgotten, once the buyer has had the time to remind it. */
export function checkRefunded(world: World, spend: Spend) {
  if (withPayments(spend, world.chain.payments()).refunded.length > 0) return
  world.violate('tasks', `The buyer of ${spend.trade.skill} still waits for a seller that has forgotten the task.`)
}

/** Once all has come to rest, each paid task has ended in its result or in a refund. */
export async function checkTasks(world: World, spends: Spend[]) {
  for (const buyer of world.agents) {
    for (const { spend, task } of await checkPurchases(world, buyer, spends)) checkEnding(world, spend, task)
  }
}

function checkEnding(world: World, spend, task) {
  const { trade, course, lie, from, to, taskId, askedAtMs, paid, refunded } = spend
  const { skill, effect, resumable } = trade
  const runs = world.runs.filter((run) => run.seller === to && run.skill === skill)
  const story = `paid ${paid.length}, refunded ${refunded.length}, run ${runs.length}: ${JSON.stringify(task)}`
  const violate = (claim: string) => world.violate('tasks', `${skill} ${claim}. It was ${story}`)
  const results = [`${skill} ${course === 'ask' ? 'answered' : 'done'}`, ...(lie ? [FORGED_RESULT] : [])]
  const hasResult = task?.state === 'completed' && results.includes(task.result)
  if (task) world.count('tasks')
  // Two copies of a seller that cannot hear each other may each serve the task, and end it in its own way.
  const sellers = world.losses.ranTwice(to, askedAtMs, paid[0]?.atMs ?? askedAtMs) ? 2 : 1
  if (runs.length > sellers && effect !== 'read' && !resumable) violate('ran twice')
  if (paid.length === 0 || lie?.isShort || lie?.missesInvoice) {
    if (runs.length > 0 || hasResult) violate('ran unpaid')
  }
  if (paid.length === 0 || lie?.missesInvoice) return
  // A buyer that has forgotten its payment learns of it from the receipt, which only a completed task has.
  const mayNotKnow = !hasResult && world.losses.forgot(from, paid[0].sentAtMs)
  if (task?.paid === '0' && !mayNotKnow) violate('was paid for, and its buyer says that it was not')

  const hasBuyerForgotten = !task && world.losses.forgot(from, askedAtMs, spend.orderedAtMs)
  // The chain does not show what a coalesced payment was for, so a buyer that orders the task again cannot find it.
  const isHidden = paid[0].isShare && mayNotKnow && task?.paid === '0'
  // Nobody is left who knows what the payment was for.
  if ((hasBuyerForgotten || isHidden) && world.losses.tookWith(to, taskId)) return
  // The work was done, and its result went to a home that is gone or was held back by a seller that lies.
  const isResultLost = hasBuyerForgotten || lie?.sellerMayKeep
  if (isResultLost && refunded.length === 0 && runs.some(({ hasEnded }) => hasEnded)) return
  world.count(hasResult ? 'paid tasks with a result' : 'paid tasks with a refund')
  const endings = Number(hasResult) + refunded.length
  if (endings === 0 || endings > sellers) violate('needs either a result or a refund')
}
