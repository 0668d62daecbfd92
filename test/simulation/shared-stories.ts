// Stories about transfers that pay several tasks, and about notes that are merged.
import { MINUTE_MS, SECOND_MS } from '../../src/base/async/clock.ts'
import type { Stage } from './stage.ts'
import { tradesOf } from './trades.ts'

/** Two tasks share a transfer, and perhaps their refunds do. One side is lost meanwhile, and comes back from earlier. */
export async function loseSharedTransfer(stage: Stage) {
  const { world, random, buyer, seller } = stage
  const lost = random.pick([buyer, seller])
  const course = random.pick(['complete', 'fail', 'hang'])
  world.local.chain.proofMs = 3 * SECOND_MS
  await stage.settle()
  let image = await stage.save(lost)
  const keepsBusy = stage.send(buyer, seller, 7)
  for (const trade of tradesOf(seller.name).filter(({ price }) => price < 20)) {
    const { skill, price } = trade
    const spend = stage.expect(buyer, seller, price, { trade, course, key: skill })
    const order = { agent_address: seller.address, skill, params: { course, ms: 0 }, idempotency_key: skill }
    spend.reply = await buyer.call('agent.task', { ...order, timeout_seconds: 1800, wait: false })
    spend.taskId = spend.reply.result?.task_id
  }
  await world.timeline.sleep(random.between(1, 12 * SECOND_MS))
  if (random.pick([true, true, false])) image = await stage.save(lost)
  await world.timeline.sleep(random.between(1, 15 * SECOND_MS))
  if (lost === seller) await keepsBusy
  await stage.restore(lost, image)
  await world.timeline.sleep(35 * MINUTE_MS)
}
