import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { writeBackup } from '../../../src/features/backup/backup.ts'
import { restoreBackup } from '../../../src/features/backup/restore.ts'
import { tempDir } from '../../support/core.ts'
import { ownerNetwork } from '../../support/owners.ts'

test('a restored agent has all that it had, answers its owner, and repeats no payment', async () => {
  const network = ownerNetwork()
  const [{ owner, agent }, payee] = await Promise.all([network.owned(), network.agent()])
  const { home, core } = agent
  const send = (who, amount, key) => who.call('wallet.send', { recipient: payee.address, amount, idempotency_key: key })
  await owner.call('meta.status')
  await send(agent, 1)
  const early = await agent.call('storage.upload', { data: 'before the backup', label: 'early' })
  const [paidLater, stillHeld] = [(await send(agent, 80)).approval_id, (await send(agent, 90)).approval_id]

  const file = { home, path: join(tempDir(), 'agent.age'), passphrase: 'pass' }
  let inFlight: Promise<unknown>
  async function snapshot(path) {
    inFlight = send(agent, 10, 'rent')
    await expect
      .poll(async () => (await agent.call('wallet.history')).transactions, { interval: 1 })
      .toContainEqual(expect.objectContaining({ amount: '10' }))
    core.store.snapshot(path)
  }
  await writeBackup({ ...file, snapshot, withFiles: false })
  await inFlight
  await owner.approve(paidLater)
  await owner.outcome(paidLater)
  const late = await agent.call('storage.upload', { data: 'after the backup', label: 'late' })
  await agent.crash()
  rmSync(home, { recursive: true })

  await restoreBackup(file)
  const restored = await agent.restart()
  expect(restored.address).toBe(agent.address)
  expect(await owner.call('meta.status')).toMatchObject({ result: { per_tx_limit: '50', per_period_limit: '500' } })
  expect((await restored.call('storage.list')).objects.map(({ label }) => label)).toEqual(['late', 'early'])
  expect((await restored.call('storage.read', { address: early.address })).data).toBe('before the backup')
  expect((await restored.call('storage.read', { address: late.address })).data).toBe('after the backup')

  expect((await send(restored, 10, 'rent')).status).toBe('executed')
  expect((await owner.pending()).map(({ approval_id }) => approval_id)).toContain(stillHeld)
  for (const { approval_id } of await owner.pending()) {
    await owner.approve(approval_id)
    const status = approval_id === stillHeld ? 'executed' : 'paid_earlier'
    expect(await owner.outcome(approval_id)).toMatchObject({ status })
  }
  expect((await restored.call('wallet.balance')).balance).toBe(String(1000 - 1 - 10 - 80 - 90))
})
