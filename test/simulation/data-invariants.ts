import type { Workload } from './workload.ts'
import type { World } from './world.ts'

export async function checkMessages(world: World, { messages }: Workload) {
  for (const key of world.wire.reusedKeys()) world.violate('keys', `Two messages were sent under the key ${key}.`)
  if (messages.length === 0) return
  world.count('acknowledged messages', messages.filter(({ acknowledged }) => acknowledged).length)
  for (const machine of world.machines) {
    const inbox = (await machine.ask('messaging.inbox')).messages
    const due = messages.filter(({ to }) => to.includes(machine))
    const positions = new Map()
    for (const { from, toGroup, label, text, acknowledged } of due) {
      const copies = inbox.filter((line) => line.message === text && line.from === from.address)
      if (copies.length > 1 || (copies.length === 0 && acknowledged)) {
        world.violate('messages', `${machine.name} has ${label} from ${from.name} ${copies.length} times.`)
      }
      if (copies.length === 0) continue
      const stream = `${from.name}/${toGroup}`
      if (copies[0].position < positions.get(stream)) world.violate('messages', `${label} overtook an earlier one.`)
      positions.set(stream, copies[0].position)
    }
  }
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
    for (const { address, label, removal, ...file } of files) {
      const isListed = objects.some((object) => object.address === address)
      const isDue = (file.agent === agent && address && !removal) || file.sharedWith === agent
      if (isDue && !isListed) world.violate('files', `${agent.name} has lost ${label}.`)
      if (removal === 'done' && isListed) world.violate('files', `${agent.name} lists ${label}, which was removed.`)
    }
  }
}
