import { expect, test } from 'vitest'
import { kill, pidOf } from './stage/host.ts'
import { startSequencerProxy } from './stage/sequencer-proxy.ts'
import { realStage } from './stage/stage.ts'

// The kill comes at the worst moment: the transaction has left the wallet, and nobody has heard of it. It reaches the
// sequencer only once the agent is back and has been asked for the same payment again.
test.for([
  ['the Node child', 'child'],
  ["lez_core's process", 'lez_core'],
  ['the daemon', 'daemon'],
])('a payment is made once when %s is killed in the middle of it', async ([, victim], { task }) => {
  const stage = await realStage()
  const proxy = await startSequencerProxy(stage.chain.url)
  const [payer, payee] = await Promise.all([
    stage.agent('payer', 100, { per_tx_limit: 100 }, { connection: { sequencerUrl: proxy.url } }),
    stage.agent('payee', 0),
  ])
  const send = (amount, idempotency_key) =>
    payer.call('wallet.send', { recipient: payee.address, amount, idempotency_key })
  const [submitted, released] = [Promise.withResolvers(), Promise.withResolvers()]
  proxy.intercept((forward) => {
    submitted.resolve()
    return released.promise.then(forward)
  })

  // The kill may cut this call off, so the outcome is taken from its repeat.
  await Promise.race([submitted.promise, send(30, 'rent')])
  const killedPid = await pidOf(payer.home, victim)
  await kill(payer.home, victim)
  await expect.poll(async () => (await pidOf(payer.home, victim)) ?? killedPid).not.toBe(killedPid)
  await expect.poll(() => payer.call('wallet.history')).toMatchObject({ transactions: [{ amount: '30' }, {}] })

  const repeated = send(30, 'rent')
  await Promise.race([stage.chain.blocks(2), repeated])
  released.resolve()
  expect(await repeated).toMatchObject({ status: 'executed', amount: '30' })

  // Spends take turns, so once a later one has landed, no second try of the first is still to come.
  expect(await send(1, 'later')).toMatchObject({ status: 'executed' })
  await expect.poll(() => payee.call('wallet.balance')).toMatchObject({ balance: '31' })
  expect(await payer.call('wallet.balance')).toMatchObject({ balance: '69', available: '69' })
  const amountsOf = async (agent) => (await agent.call('wallet.history')).transactions.map(({ amount }) => amount)
  expect([await amountsOf(payer), await amountsOf(payee)]).toEqual([
    ['1', '30', '100'],
    ['1', '30'],
  ])
  Object.assign(task.meta, await stage.record())
})
