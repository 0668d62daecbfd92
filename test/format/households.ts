import { join } from 'node:path'
import { expect } from 'vitest'
import { ownerNetwork } from '../support/owners.ts'
import { SkippingClock } from '../support/skipping-clock.ts'

/** Time starts here, whatever today is, so that nothing in a fixture ever expires. */
const FIRST_DAY_MS = Date.UTC(2027, 0, 1)

/** The homes of an agent, its owner and a peer, and their network, all in `dir`. They are made if they are new. */
export async function openHouseholds(dir: string, laterMs = 0, passphrases = {}) {
  const clock = new SkippingClock({ aheadMs: FIRST_DAY_MS + laterMs - Date.now() })
  const local = join(dir, 'local')
  const network = ownerNetwork({ clock, dir: local, chain: { dir: local } })
  const at = (name) => ({ home: join(dir, name), connection: { localDir: 'local' }, passphrase: passphrases[name] })
  const owner = await network.device(at('owner'))
  const [agent, peer] = [await network.agent(at('agent')), await network.agent(at('peer'))]

  async function close() {
    await Promise.all([owner.close(), agent.stop(), peer.stop()])
    await network.local.close()
  }
  return { owner, agent, peer, close }
}

/** Gives new households a bit of everything that a home keeps. Returns the ids that were handed out. */
export async function live({ owner, agent, peer }) {
  const recipient = peer.address
  const limits = { per_tx_limit: 50, per_period_limit: 500, period_seconds: 604_800 }
  const settings = { name: 'Scout', owner: owner.address, offers: 'agent.echo=2', lmao: true, ...limits }
  await agent.apply({ fund: '1000', settings })
  await peer.apply({ fund: '100', settings: { name: 'Scribe', offers: 'agent.echo=5,storage.read=3', ...limits } })
  await owner.use(agent.address)

  await agent.call('wallet.send', { recipient, amount: 10, idempotency_key: 'rent' })
  const approved = (await agent.call('wallet.send', { recipient, amount: 60 })).approval_id
  await owner.approve(approved)
  await owner.outcome(approved)
  await owner.deny((await agent.call('wallet.send', { recipient, amount: 70 })).approval_id)
  const held = (await agent.call('wallet.send', { recipient, amount: 80 })).approval_id

  const file = (await agent.call('storage.upload', { label: 'plan', data: 'Meet at noon.' })).address
  const shared = (await peer.call('storage.upload', { label: 'map', data: 'North of the mill.' })).address
  await peer.call('storage.share', { address: shared, recipient: agent.address })

  await peer.call('messaging.send', { recipient: agent.address, message: 'Good morning.' })
  const { group_id: group } = await agent.call('messaging.create_group', { name: 'Club', members: [recipient] })
  await expect.poll(() => peer.reply('messaging.join', { group_id: group })).toMatchObject({ ok: true })
  await peer.call('messaging.send', { recipient: group, message: 'Hello, club.' })
  await expect.poll(async () => (await agent.call('messaging.inbox')).messages).toHaveLength(2)

  const hire = async (buyer, address, skill, params) =>
    (await buyer.call('agent.task', { address, skill, params })).task_id
  const hired = await hire(agent, recipient, 'agent.echo', 'ping')
  const refunded = await hire(agent, recipient, 'storage.read', { address: file })
  const served = await hire(peer, agent.address, 'agent.echo', 'pong')
  await expect.poll(() => agent.call('wallet.balance')).toMatchObject({ balance: '927' })

  await agent.call('memory.remember', { text: 'The mill closes on Sundays.' })
  await owner.call('schedule.add', { name: 'daily', every_seconds: 86_400, skill: 'wallet.balance' })
  await owner.call('chat.send', { message: '/status' })
  return { agent: agent.address, approved, held, file, shared, group, hired, refunded, served }
}
