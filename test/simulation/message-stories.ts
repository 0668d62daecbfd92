// Stories about groups, notices and the owner's own calls. See stories.ts.
import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../src/base/async/clock.ts'
import { checkToldOf } from './data-invariants.ts'
import { putBack } from './images.ts'
import type { Stage } from './stage.ts'

/** A member is away while another is removed, and posts while the creator is away and only the removed one answers. */
export async function postAfterMissedRemoval(stage: Stage) {
  const { world, buyer: creator, seller: member } = stage
  const { owner: removed, local } = world
  const { group_id } = await creator.ask('messaging.create_group', { members: [member.address, removed.address] })
  await stage.settle()
  for (const invited of [member, removed]) await invited.ask('messaging.join', { group_id })
  await stage.settle()
  member.shutDown()
  local.delivery.blocks = (from, to) => from === creator.node && to === removed.node
  await creator.ask('messaging.remove_members', { group_id, members: [removed.address] })
  creator.shutDown()
  await member.restart()
  await stage.write(member, group_id, { to: [creator], toGroup: true, hiddenFrom: removed })
  local.delivery.blocks = () => false
  await creator.restart()
}

/** The owner's device is off for longer than the channel keeps a frame, while the agent pays. */
export async function returnAfterLongAbsence(stage: Stage) {
  const { world, random, buyer: payer, seller: payee } = stage
  const { owner, machines, timeline } = world
  await owner.ask('device.pending', { agent: payer.address })
  owner.shutDown()
  const amount = random.between(21, 29)
  await stage.send(payer, payee, amount)
  payee.shutDown()
  // The agent believes a clock that has leapt once it has run with it for two days.
  for (const machine of machines) machine.skewMs += 8 * DAY_MS
  await timeline.sleep(2 * DAY_MS + 2 * HOUR_MS)
  await Promise.all([owner.restart(), payee.restart()])
  await stage.settle()
  checkToldOf(world, amount)
}

/** The owner sees no answer to a payment, and types it again without its key. */
export async function retypePayment(stage: Stage) {
  const { world, random, buyer: payer, seller: payee } = stage
  const { owner, local } = world
  const params = { amount: random.between(21, 29), recipient: payee.address }
  const pay = () => owner.call('device.call', { agent: payer.address, skill: 'wallet.send', params })
  await owner.ask('device.pending', { agent: payer.address })
  stage.expect(payer, payee, params.amount, { authorised: true })
  local.delivery.blocks = (_, to) => to === owner.node
  await pay()
  local.delivery.blocks = () => false
  await world.timeline.sleep(random.pick([0, MINUTE_MS]))
  await pay()
}

/** An agent is stopped, a backup of it is tried out and writes to a peer, and then the original starts again. */
export async function returnAfterCopy(stage: Stage) {
  const { world, buyer: agent, seller: peer } = stage
  await stage.write(agent, peer.address, { to: [peer] })
  const image = await stage.save(agent)
  agent.shutDown()
  const copy = world.addTwin(agent)
  putBack(world, copy, image, 'backup')
  await copy.restart()
  await stage.write(copy, peer.address, { to: [peer] })
  copy.retire()
  await agent.restart()
  await stage.write(agent, peer.address, { to: [peer] })
}
