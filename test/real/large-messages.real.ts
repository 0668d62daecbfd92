import { randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { MAX_INLINE_BYTES } from '../../src/core/channel/wire.ts'
import { realStage } from './stage/stage.ts'

test('bodies around the largest that a message holds pass through the real nodes', async () => {
  const stage = await realStage()
  const [seller, buyer] = await Promise.all([
    stage.agent('seller', 0, { offers: 'agent.echo=0' }),
    stage.agent('buyer', 0),
  ])
  const textOf = (length) => randomBytes(length).toString('base64').slice(0, length)
  async function hire(length) {
    const params = { text: textOf(length) }
    const task = await buyer.call('agent.task', { agent_address: seller.address, skill: 'agent.echo', params })
    expect([task.state, task.result?.text === params.text]).toEqual(['completed', true])
  }
  async function command(length) {
    const text = textOf(length)
    expect((await seller.command('agent.echo', { text })).text === text).toBe(true)
  }

  // What a body holds besides the text decides which of these is the last to fit.
  for (const spare of [2000, 1500, 1000, 500, 250, 0]) {
    await Promise.all([hire, command].map((send) => send(MAX_INLINE_BYTES - spare)))
  }

  await stage.storage.stop()
  await Promise.all([hire, hire, command, command].map((send) => send(MAX_INLINE_BYTES - 4000)))
})
