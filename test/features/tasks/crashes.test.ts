import { describe, expect, test } from 'vitest'
import { testMarket } from '../../support/market.ts'

const FUNDS = 1000

/** One task, driven as a careful caller would: each call has a key, and is repeated after a crash. */
async function settle(market, sides, skill, round) {
  const insist = async (name, params) => {
    for (;;) {
      const { buyer } = sides
      const reply = await buyer.core.gate.call({ kind: 'operator', door: 'cli' }, name, params, {
        key: `${name}-${round}`,
      })
      if (reply.ok) return reply.result
      if (reply.code !== 'not_running') throw new Error(reply.error)
      await new Promise((resolve) => market.clock.after(100, resolve))
    }
  }
  const order = { agent_address: sides.seller.address, skill, wait: skill !== 'hang' }
  const task = await insist('agent.task', order)
  if (order.wait) return task
  const status = () => sides.buyer.status(task.task_id).catch(() => ({}))
  const pause = () => new Promise((resolve) => market.clock.after(100, resolve))
  while ((await status()).state !== 'working') await pause()
  await insist('agent.cancel', { task_id: task.task_id })
  for (;;) {
    const now = await status()
    if (now.refund?.state === 'received') return now
    await pause()
  }
}

describe.each([
  ['paid', 'agent.echo', 'completed', 5],
  ['canceled', 'hang', 'canceled', 0],
])('a %s task', (_, skill, state, cost) => {
  test.each(['buyer', 'seller'])('ends right when the %s dies at each of its commits', async (victim) => {
    const market = testMarket()
    const sides = { seller: await market.seller(`${skill}=5`), buyer: await market.buyer({}, String(FUNDS)) }
    let round = 0
    for (let crashed = true; crashed; ) {
      round++
      let commits = 0
      crashed = false
      const { store } = sides[victim].core
      const disarm = store.committing.on(() => {
        if (++commits !== round) return
        crashed = true
        store.abandon()
      })
      let ended = false
      const work = settle(market, sides, skill, round).finally(() => {
        ended = true
      })
      await market.until(() => ended || crashed)
      disarm()
      if (crashed) {
        await sides[victim].crash()
        sides[victim] = await sides[victim].restart()
      }
      expect(await market.run(work, 250), `crash at commit ${round}`).toMatchObject({ state, paid: '5' })
      await market.balances([sides.buyer, FUNDS - cost * round], [sides.seller, cost * round])
    }
    expect(round).toBeGreaterThan(3)
  })

  test('ends right over a transport that loses, repeats and reorders a fifth of its messages', async () => {
    const market = testMarket({ delivery: { seed: 7, faults: { loss: 0.2, repeat: 0.2, reorder: 0.2 } } })
    const sides = { seller: await market.seller(`${skill}=5`), buyer: await market.buyer() }
    for (let round = 1; round <= 8; round++) {
      expect(await market.run(settle(market, sides, skill, round), 250)).toMatchObject({ state, paid: '5' })
    }
    await market.balances([sides.buyer, 100 - cost * 8], [sides.seller, cost * 8])
  })
})
