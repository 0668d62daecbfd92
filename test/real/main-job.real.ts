import { randomBytes } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, inject, test } from 'vitest'
import { startStorageNode } from './stage/nodes.ts'
import { realStage } from './stage/stage.ts'

test('an owner pairs, stores a file across two storage nodes, and approves a payment', async ({ task }) => {
  const stage = await realStage()
  const { owner, dir, say } = stage
  const { stockModules, bundles } = inject('folders')
  const agentsNode = await startStorageNode({ 'bootstrap-node': stage.storage.peerRecord })
  // As a user would have it: no owner yet, and a bundle that `agent up` has to install.
  const fresh = {
    hasOwner: false,
    connection: { modulesDir: stockModules, storageUrl: agentsNode.url },
    env: { AGENT_BUNDLE_DIR: bundles },
  }
  const [agent, payee] = await Promise.all([stage.agent('agent', 100, {}, fresh), stage.agent('payee', 0)])

  const { code } = await agent.call('owner.pairing_code')
  expect(await owner.pair(code)).toMatchObject({ address: agent.address, owner: owner.address, network: 'logos' })
  say('The owner paired.')

  const content = randomBytes(1_000_000)
  writeFileSync(join(dir, 'original'), content)
  const { address } = await owner.put(join(dir, 'original'), { label: 'deed' })
  expect((await agent.call('storage.list')).objects).toMatchObject([{ address, label: 'deed', size: content.length }])
  await owner.get(address, join(dir, 'copy'))
  expect(readFileSync(join(dir, 'copy')).equals(content)).toBe(true)
  say("A file went from the owner's storage node to the agent's, and came back whole.")

  const held = await agent.call('wallet.send', { recipient: payee.address, amount: 80 })
  expect(held.status).toBe('needs_owner_approval')
  expect(await agent.call('wallet.balance')).toMatchObject({ balance: '100' })
  await owner.approve(held.approval_id)
  const { status, tx_hash } = await owner.outcome(held.approval_id)
  expect([status, await stage.chain.sequencer.isIncluded(tx_hash)]).toEqual(['executed', true])
  await expect.poll(() => payee.call('wallet.balance')).toMatchObject({ balance: '80' })
  expect(await agent.call('wallet.balance')).toMatchObject({ balance: '20' })
  say('A payment of 80 waited for the owner, and was then made.')
  Object.assign(task.meta, await stage.record())
})
