import type { Machine } from './machine.ts'
import type { Workload } from './workload.ts'
import type { World } from './world.ts'

export async function checkMessages(world: World, { messages }: Workload) {
  for (const key of world.wire.reusedKeys()) world.violate('keys', `Two messages were sent under the key ${key}.`)
  if (messages.length === 0) return
  world.count('acknowledged messages', messages.filter(({ acknowledged }) => acknowledged).length)
  for (const machine of world.machines) {
    const inbox = (await machine.ask('messaging.inbox')).messages
    const due = messages.filter(({ to }) => to.includes(machine))
    for (const { label, text } of messages.filter(({ hiddenFrom }) => hiddenFrom === machine)) {
      if (inbox.some((line) => line.message === text)) world.violate('messages', `${machine.name} has read ${label}`)
    }
    const positions = new Map()
    for (const { from, toGroup, dueMs, label, text, sentAtMs, acknowledged } of due) {
      const copies = inbox.filter((line) => line.message === text && line.from === from.address)
      // The phrase brings back no group.
      const isOutOfGroup = toGroup && world.losses.wasRestoredFromPhrase(machine.name)
      const isLost =
        isOutOfGroup || world.losses.forgot(from.name, sentAtMs) || world.losses.tookWith(machine.name, label)
      const isScheduled = dueMs !== undefined
      const most = isScheduled && world.losses.couldNotKnowOfRun(from.name, dueMs) ? 2 : 1
      if (copies.length > most || (copies.length === 0 && acknowledged && !isLost)) {
        world.violate('messages', `${machine.name} has ${label} from ${from.name} ${copies.length} times.`)
      }
      if (copies.length === 0 || isScheduled) continue
      const stream = `${from.name}/${toGroup}`
      if (copies[0].position < positions.get(stream)) world.violate('messages', `${label} overtook an earlier one.`)
      positions.set(stream, copies[0].position)
    }
  }
}

/** The owner's device has heard once of the payment of this amount. */
export function checkToldOf(world: World, amount: number) {
  const sql = "SELECT count(*) FROM inbox_notices WHERE kind = 'spend' AND notice ->> '$.data.amount' = ?"
  const times = world.owner.process.core.store.count(sql, String(amount))
  if (times !== 1) world.violate('messages', `The owner was told of the payment of ${amount} ${times} times.`)
}

export async function checkFiles(world: World, { files }: Workload) {
  if (files.length === 0) return
  for (const agent of world.agents) {
    const { objects } = await agent.ask('storage.list')
    for (const { address, label } of objects) {
      const reply = await agent.call('storage.read', { address })
      world.count('files read back')
      if (!reply.ok || reply.result.data !== files.find((file) => file.label === label)?.data) {
        world.violate('files', `${agent.name} lists ${label}, which does not read back: ${reply.error ?? 'it differs'}`)
      }
      if (!world.local.storage.content.find(address)) world.violate('files', `The storage node lacks ${label}.`)
    }
    for (const file of files) {
      const { address, label, removal, removedAtMs } = file
      const isListed = objects.some((object) => object.address === address)
      if (isDue(world, agent, file) && !isListed) world.violate('files', `${agent.name} has lost ${label}.`)
      if (removal === 'done' && isListed && !world.losses.forgot(agent.name, removedAtMs)) {
        world.violate('files', `${agent.name} lists ${label}, which was removed.`)
      }
    }
  }
}

/** A restore loses a file of the agent's own only if the storage node lacks it too, and a share as it does a message. */
function isDue({ losses, local }: World, agent: Machine, file): boolean {
  const { address, label, removal, sharedWith, sharedAtMs } = file
  if (sharedWith === agent) return !losses.forgot(file.agent.name, sharedAtMs) && !losses.tookWith(agent.name, label)
  if (file.agent !== agent || !address || removal) return false
  return !losses.tookWith(agent.name, address) || local.storage.content.find(address) !== undefined
}
