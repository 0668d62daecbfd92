import { expect, test } from 'vitest'
import { FREE_PACE } from '../../../src/core/channel/pace.ts'
import { OwnerCalls } from '../../../src/features/owner/calls.ts'
import { testCore, withOwner } from '../../support/core.ts'

test('a call that was answered as too late never runs, though a copy with a later deadline follows', async () => {
  const core = testCore()
  const from = { address: withOwner(core).identity.address, device: 'laptop' }
  const answers = []
  let receive: (frame: unknown) => void
  const channel = {
    handle: (_kind, _schema, handler) => {
      receive = handler
    },
    send: (_to, _kind, { reply }) => answers.push(reply.code),
    pace: () => FREE_PACE,
  }
  new OwnerCalls(core, channel, { has: () => false }, () => {})

  const call = { id: 'one', skill: 'meta.configure', params: { key: 'name', value: 'renamed' } }
  for (const deadline_ms of [Date.now() - 1000, Date.now() + 60_000]) receive({ from, body: { ...call, deadline_ms } })
  await expect.poll(() => answers).toHaveLength(2)
  expect(answers).toEqual(['expired', 'expired'])
  expect(core.config.name.get()).not.toBe('renamed')
})
