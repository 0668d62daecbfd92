import { realpathSync } from 'node:fs'
import { expect, inject, test } from 'vitest'
import { pidOf } from './stage/host.ts'
import { realStage } from './stage/stage.ts'

test('an agent starts under logosctl, and pays one that runs under logoscore', async ({ task }) => {
  const stage = await realStage()
  const { LOGOSCTL_BIN } = inject('parts')
  const [payer, payee] = await Promise.all([
    stage.agent('payer', 100, { per_tx_limit: 30 }, { connection: { logoscore: LOGOSCTL_BIN } }),
    stage.agent('payee', 0),
  ])
  expect(realpathSync(`/proc/${await pidOf(payer.home, 'daemon')}/exe`)).toBe(realpathSync(LOGOSCTL_BIN))

  expect(await payer.call('wallet.send', { recipient: payee.address, amount: 30 })).toMatchObject({
    status: 'executed',
  })
  await expect.poll(() => payee.call('wallet.balance')).toMatchObject({ balance: '30' })
  Object.assign(task.meta, await stage.record())
})
