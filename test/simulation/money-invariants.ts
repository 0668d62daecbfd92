import { MAY_HAVE_BEEN_PAID } from '../../src/core/gate/gate.ts'
import { LIMITS, NOTES, PERIOD_MS } from './homes.ts'
import { withPayments } from './spends.ts'
import type { Transfer } from './witnesses.ts'
import type { Workload } from './workload.ts'
import type { World } from './world.ts'

const sum = (items: { amount }[]) => items.reduce((total, { amount }) => total + Number(amount), 0)
const amounts = (items: { amount }[]) => items.map(({ amount }) => Number(amount)).sort((a, b) => a - b)

/** Holds the ledger against what the people asked for and were told, and against the agents' own books. */
export async function checkMoney(world: World, workload: Workload) {
  const payments = world.chain.payments()
  const spends = workload.spends.map((spend) => withPayments(spend, payments))
  world.count('payments', payments.length)

  const explained = spends.flatMap(({ paid, refunded }) => [...paid, ...refunded])
  for (const payment of payments.filter((one) => !explained.includes(one))) {
    world.violate('conservation', `Nobody asked for ${JSON.stringify(payment)}.`)
  }
  const held = world.agents.reduce((total, { name }) => total + world.chain.holdings(name), 0)
  const minted = world.agents.length * NOTES.reduce((a, b) => a + b)
  if (held !== minted) world.violate('conservation', `The agents hold ${held} of the ${minted} that were minted.`)

  for (const spend of spends) checkSpend(world, spend, payments)
  const paidKeys = spends.filter(({ key, paid }) => key && paid.length > 0).map(({ key }) => key)
  if (new Set(paidKeys).size < paidKeys.length) world.violate('once', `Two sums were paid under one key: ${paidKeys}.`)
  for (const agent of world.agents) {
    const own = spends.filter(({ from }) => from === agent.name)
    await checkBooks(world, agent, payments)
    checkLimits(world, own, limitChanges(world, agent.name, workload.limits))
  }
}

function checkSpend(world: World, spend, payments: Transfer[]) {
  const { from, amount, times, paid, refunded, reply, askedAtMs, heldAtMs, authorised, rival } = spend
  if (paid.length > times) world.violate('once', `The sum of ${amount} was paid ${paid.length} times.`)
  if (refunded.length > paid.length) {
    world.violate('once', `The sum of ${amount} was paid ${paid.length} times, and refunded ${refunded.length} times.`)
  }
  // One home may hold what another, before or after it, finds to be within the limits.
  const isHeld = heldAtMs !== undefined && !world.losses.forgot(from, askedAtMs, heldAtMs)
  if (isHeld && !authorised && paid.length > 0) {
    world.violate('limits', `The sum of ${amount} was held, and paid though the owner never signed for it.`)
  }
  if (reply?.result?.status === 'executed' && paid.length === 0) {
    world.violate('conservation', `The sum of ${amount} was said to be paid, and is not on the ledger.`)
  }
  const isKeyPaid = paid.length > 0 || (rival && withPayments(rival, payments).paid.length > 0)
  if (reply?.result?.status === 'paid_earlier' && !isKeyPaid) {
    world.violate('conservation', `The key of the sum of ${amount} was said to be paid, and is not on the ledger.`)
  }
  // A conflict is true of a sum that was paid only if a restored home has since given its key to another sum.
  const mayWarn = reply?.code === 'paused' || (reply?.code === 'conflict' && rival)
  const isOutcomeOpen =
    ['timeout', 'interrupted'].includes(reply?.code) || (mayWarn && reply.error.endsWith(MAY_HAVE_BEEN_PAID))
  if (reply?.ok === false && !isOutcomeOpen && paid.length > 0) {
    world.violate('conservation', `The sum of ${amount} was paid, though its caller was told: ${reply.error}`)
  }
}

async function checkBooks(world: World, agent, payments: Transfer[]) {
  const { name } = agent
  const { balance, available } = await agent.ask('wallet.balance')
  const lines = (await agent.ask('wallet.history')).transactions.filter(({ state }) => state === 'executed')
  const [spent, income] = ['out', 'in'].map((way) => lines.filter(({ direction }) => direction === way))
  const paid = payments.filter(({ from }) => from === name)
  const books = { balance: Number(balance), available: Number(available) }
  const ledger = { balance: world.chain.holdings(name), available: world.chain.holdings(name) }
  if (world.losses.of(name).length > 0) {
    checkHistoryAfterLoss(world, name, spent, paid)
    Object.assign(books, { history: sum(income) - sum(spent) })
    Object.assign(ledger, { history: ledger.balance })
  } else {
    const received = sum(payments.filter(({ to }) => to === name)) + NOTES.reduce((a, b) => a + b)
    Object.assign(books, { out: amounts(spent), in: sum(income) })
    Object.assign(ledger, { out: amounts(paid), in: received })
  }
  const [said, found] = [JSON.stringify(books), JSON.stringify(ledger)]
  if (said !== found) world.violate('conservation', `The books of ${name} say ${said}, and the ledger ${found}.`)
}

/**
 * The chain has no history of private payments, so those of a lost home may lack a line of their own. Every other
 * payment has one, and every line that names a payee is a payment.
 */
function checkHistoryAfterLoss(world: World, name: string, lines, paid: Transfer[]) {
  const unlisted = [...paid].sort((a, b) => b.sentAtMs - a.sentAtMs)
  const isForgotten = ({ sentAtMs, atMs }) => world.losses.forgot(name, sentAtMs, atMs)
  for (const amount of amounts(lines.filter(({ to }) => to !== null))) {
    const alike = unlisted.filter((payment) => payment.amount === amount)
    const payment = alike.find((one) => !isForgotten(one)) ?? alike[0]
    if (payment) unlisted.splice(unlisted.indexOf(payment), 1)
    else world.violate('conservation', `The history of ${name} has a payment of ${amount} that the ledger lacks.`)
  }
  for (const { amount } of unlisted.filter((payment) => !isForgotten(payment))) {
    world.violate('conservation', `The history of ${name} lacks its payment of ${amount}.`)
  }
}

/** A restore sets each limit back to what it was in the home that was kept. */
function limitChanges(world: World, name: string, all) {
  const changes = all.filter(({ agent }) => agent === name)
  for (const { kept, lost } of world.losses.of(name)) {
    // A twin goes by the limits of its backup from when it starts, which is before the first home is lost.
    const fromMs = world.losses.overlaps.find(({ agent }) => agent === name)?.fromMs ?? lost.atMs
    for (const key of Object.keys(LIMITS)) {
      changes.push({ key, value: loosest(key, changes, kept.atMs, kept.atMs), fromMs, byMs: lost.atMs })
    }
  }
  return changes
}

/** Slides a window of true time over one agent's payments. */
function checkLimits(world: World, spends, changes) {
  const landed = spends.flatMap(({ paid, ...spend }) => paid.map((payment) => ({ ...spend, ...payment })))
  for (const { amount, askedAtMs, sentAtMs, atMs, from } of landed.filter(({ authorised }) => !authorised)) {
    const single = loosest('per_tx_limit', changes, askedAtMs, atMs)
    if (amount > single) world.violate('limits', `${from} paid ${amount} unasked, with a limit of ${single}.`)

    // No restored home can know of a transaction that the lost one sent, until it lands.
    const isHidden = (other) =>
      world.losses.of(from).some(({ lost }) => {
        const [first, second] = [other, { sentAtMs, atMs }].sort((a, b) => a.sentAtMs - b.sentAtMs)
        return first.sentAtMs <= lost.atMs && lost.atMs < second.sentAtMs && first.atMs > lost.atMs
      })
    const window = landed.filter((other) => other.atMs > atMs - PERIOD_MS && other.atMs <= atMs && !isHidden(other))
    const unasked = window.filter(({ authorised }) => !authorised)
    const lastAskedMs = Math.max(...unasked.map((other) => other.askedAtMs))
    // What the owner allowed uses up the period too, for whatever is asked for afterwards.
    const total = sum(unasked) + sum(window.filter((other) => other.authorised && other.atMs < lastAskedMs))
    // Two copies that cannot hear each other each keep the limit alone.
    const copies = world.losses.ranTwice(from, Math.min(...window.map((other) => other.sentAtMs)), atMs) ? 2 : 1
    const limit = copies * loosest('per_period_limit', changes, lastAskedMs, atMs)
    if (total > limit) world.violate('limits', `${from} paid ${total} in one period, with a limit of ${limit}.`)
  }
}

/** The highest value that a limit can have had between two times. */
function loosest(key: string, changes, startMs: number, endMs: number) {
  const values = [{ value: LIMITS[key], fromMs: -Infinity, byMs: -Infinity }, ...changes.filter((c) => c.key === key)]
  const isReplaced = (old) => values.some(({ fromMs, byMs }) => fromMs > old.byMs && byMs < startMs)
  return Math.max(...values.filter((one) => one.fromMs <= endMs && !isReplaced(one)).map(({ value }) => value))
}
