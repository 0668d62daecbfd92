// Stories about what a caller is told of a payment around a restore. See stories.ts.
import { SECOND_MS } from '../../src/base/async/clock.ts'
import { imageOf, putBack } from './images.ts'
import { shareKey } from './spends.ts'
import type { Stage } from './stage.ts'
import { tillCall } from './till.ts'

const TAINTED = { kind: 'delegate', role: 'model', name: 'chat', grant: ['*'], tainted: true }

/** A shielded payment from the buyer to the seller, which is on the people's record and has not been asked for yet. */
function payment(stage: Stage, amount = stage.random.between(21, 29), more = {}) {
  const { npk, vpk } = stage.world.profiles[stage.seller.name]
  const spend = stage.expect(stage.buyer, stage.seller, amount, more)
  return { spend, params: { amount, recipient: `${npk}:${vpk}` } }
}

/** A payment is repeated after a restore from the phrase. It is held, and the owner denies it. */
export async function denyRepeat(stage: Stage) {
  const { buyer: payer, owner } = stage
  const { spend, params } = payment(stage)
  const pay = () => payer.call('wallet.send', { ...params, idempotency_key: 'rent' })
  await pay()
  await stage.restore(payer, await stage.save(payer), 'phrase', { settles: false })
  const approval_id = (await pay()).result?.approval_id
  if (approval_id) await owner.call(payer, 'owner.deny', { approval_id })
  spend.reply = await pay()
}

/** The owner approves a model's payment, and denies the same request when a backup has brought it back. */
export async function denyApprovedCall(stage: Stage) {
  const { world, buyer: payer, owner } = stage
  const { spend, params } = payment(stage, undefined, { authorised: true })
  const { approval_id } = (await payer.process.core.gate.call(TAINTED, 'wallet.send', params)).result
  const image = await stage.save(payer)
  for (const skill of ['device.terms', 'device.approve'])
    await world.owner.ask(skill, { agent: payer.address, id: approval_id })
  await world.timeline.sleep(10 * SECOND_MS)
  await stage.restore(payer, image)
  await owner.call(payer, 'owner.deny', { approval_id })
  spend.reply = (await payer.ask('meta.job', { job_id: approval_id })).reply
}

/** Most of the balance is paid away, and the restored payer repeats the key, perhaps with another sum first. */
export async function repeatLargePayment(stage: Stage) {
  const { random, buyer: payer, owner } = stage
  const image = await stage.save(payer)
  const { spend, params } = payment(stage, random.between(160, 200), { authorised: true })
  const pay = () => owner.call(payer, 'wallet.send', { ...params, idempotency_key: 'car' })
  await pay()
  await stage.settle()
  await stage.restore(payer, image)
  if (random.chance(0.5)) {
    const other = payment(stage, undefined, { authorised: true })
    shareKey(spend, other.spend)
    other.spend.reply = await owner.call(payer, 'wallet.send', { ...other.params, idempotency_key: 'car' })
  }
  spend.reply = await pay()
}

/** A payment waits for its payee's keys, or behind another one, when a backup is taken. Then it is canceled. */
export async function restoreCanceledPayment(stage: Stage) {
  const { world, random, buyer: payer, seller: payee } = stage
  const { spend, params } = payment(stage)
  const waitsForKeys = random.chance(0.5)
  world.local.chain.proofMs = 3 * SECOND_MS
  await stage.settle()
  if (waitsForKeys) payee.shutDown()
  const ahead = waitsForKeys || stage.send(payer, payee, 7)
  await world.timeline.sleep(100)
  const caller = new AbortController()
  const recipient = waitsForKeys ? payee.address : params.recipient
  const paying = payer.call('wallet.send', { ...params, recipient }, 'canceled', caller.signal)
  await world.timeline.sleep(random.between(100, SECOND_MS))
  const image = await stage.save(payer)
  caller.abort()
  spend.reply = await paying
  await (waitsForKeys ? payee.restart() : ahead)
  await stage.restore(payer, image)
}

/** A copy that stands by refuses a key that the original has paid. Later it takes over, and is asked again during its pause and after. */
export async function repeatKeyOnStandby(stage: Stage) {
  const { world, buyer: payer, owner } = stage
  const { spend, params } = payment(stage)
  world.local.delivery.faults = {}
  const copy = world.addTwin(payer)
  const kept = putBack(world, copy, await stage.save(payer), 'backup')
  await copy.restart()
  for (const home of [payer, copy]) await home.call('wallet.send', params, 'rent')
  await stage.settle()
  await keepCopy(stage, kept)
  spend.reply = await payer.call('wallet.send', params, 'rent')
  await owner.resume(payer)
  const reply = await payer.call('wallet.send', params, 'rent')
  if (reply.code === 'paused') world.violate('conservation', 'A key is refused as paused, though the pause has ended.')
}

/** An agent is stopped, a backup of it is started, and at once the original starts too and is asked to pay. */
export async function restartBesideCopy(stage: Stage) {
  const { world, random, buyer: payer, seller: payee, owner } = stage
  const { delivery } = world.local
  delivery.faults = { delayMs: random.pick([20, 200]) }
  const image = await stage.save(payer)
  payer.shutDown()
  const copy = world.addTwin(payer)
  const kept = putBack(world, copy, image, 'backup')
  await copy.restart()
  await payer.restart()
  void payer.call('wallet.send', payment(stage).params)
  await stage.settle()
  if (world.chain.payments().some(({ to }) => to === payee.name)) {
    world.violate('copies', 'The original paid, though a copy was at work when it started.')
  }
  await keepCopy(stage, kept)
  await owner.resume(payer)
}

/**
 * An agent stops between two transactions of a payment, or after one that the chain has dropped. A backup of it uses up
 * the period, and then the original returns.
 */
export async function resumeAfterCopyHasSpent(stage: Stage) {
  const { world, random, buyer: payer, seller: payee } = stage
  const isDropped = random.chance(0.5)
  world.local.chain.proofMs = 3 * SECOND_MS
  // The copy must find another note to pay from, or the dropped transaction could never be sent again.
  if (isDropped) await stage.send(payee, payer, 39)
  await stage.settle()
  const kept = await stage.save(payer)
  const { params } = payment(stage, random.between(36, 40))
  if (isDropped) {
    const dropped = dropTransactions(stage)
    void payer.call('wallet.send', params)
    await dropped.first
    dropped.stop()
    await world.timeline.sleep(1)
  } else {
    void payer.call('wallet.send', { ...params, recipient: `Public/${world.profiles[payee.name].deposit}` })
    await world.timeline.sleep(random.between(500, 2500))
  }
  payer.shutDown()
  const copy = world.addTwin(payer)
  putBack(world, copy, kept, 'backup')
  await copy.restart()
  await copy.ask('wallet.send', payment(stage, 35).params)
  copy.retire()
  world.losses.all.push({ agent: payer.name, kept, lost: imageOf(world, copy) })
  await payer.restart()
}

/** A backup has a program call under way. The chain drops it, and the lost home spends from what it takes back. */
export async function spendWhatWasTakenBack(stage: Stage) {
  const { world, random, buyer: payer, seller: payee } = stage
  const dropped = dropTransactions(stage, ({ kind }) => kind === 'call')
  const spend = stage.expect(payer, payee, random.between(12, 15))
  const calling = payer.call('program.call', tillCall(spend.amount, world.profiles[payee.name].deposit, false))
  await dropped.first
  await world.timeline.sleep(1)
  const image = await stage.save(payer)
  spend.reply = await calling
  await stage.send(payer, payee, 11)
  await stage.restore(payer, image)
}

/** Has the chain drop the matching transactions until `stop`. `first` resolves when it has dropped one. */
function dropTransactions({ world }: Stage, matches = (_transaction) => true) {
  const { chain } = world.local
  const { fate } = chain
  const dropped = Promise.withResolvers<void>()
  chain.fate = (transaction) => {
    if (!matches(transaction)) return fate(transaction)
    dropped.resolve()
    return { drop: true }
  }
  return { first: dropped.promise, stop: () => Object.assign(chain, { fate }) }
}

/** The buyer's first home is stopped for good, and its twin goes on in its place. */
async function keepCopy({ world, buyer: agent }: Stage, kept) {
  agent.shutDown()
  world.losses.all.push({ agent: agent.name, kept, lost: imageOf(world, agent) })
  world.twin.retire()
  agent.home = world.twin.home
  await agent.restart()
}
