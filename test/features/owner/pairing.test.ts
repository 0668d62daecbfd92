import fc from 'fast-check'
import { expect, test } from 'vitest'
import { CODE_LIFETIME_MS } from '../../../src/features/owner/pairing.ts'
import { newPairingCode, parsePairingCode, rendezvousOf } from '../../../src/features/owner/pairing-code.ts'
import { ownerNetwork } from '../../support/owners.ts'

test('a code makes one owner, once, also across a restart, and an observer learns nothing of it', async () => {
  const network = ownerNetwork()
  const seen = await network.local.delivery.capture()
  const first = await network.agent({ settings: { name: 'Scout' } })
  const { code } = await first.call('owner.pairing_code')
  await first.crash()
  const agent = await first.restart()
  const [one, two] = await Promise.all([network.device(), network.device()])

  const pairings = [one, two].map((device) => device.pair(code.toLowerCase()))
  await Promise.any(pairings)
  const results = await network.clock.outwait(Promise.allSettled(pairings))
  expect(results.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected'])
  const [winner, loser] = results[0].status === 'fulfilled' ? [one, two] : [two, one]
  expect(await winner.agents()).toEqual([{ address: agent.address, name: 'Scout', current: true }])
  expect(await agent.call('meta.status')).toMatchObject({ owner: winner.address })
  await expect(network.clock.outwait(loser.pair(code))).rejects.toThrow('No agent answered to that code')
  expect(await loser.agents()).toEqual([])
  expect(await agent.reply('owner.pairing_code')).toMatchObject({ code: 'conflict' })

  const wire = Buffer.concat(seen.flatMap(({ topic, payload }) => [Buffer.from(topic), payload]))
  for (const form of [code, code.replaceAll('-', '')]) expect(wire.includes(form)).toBe(false)
})

test.each([
  [CODE_LIFETIME_MS - 60_000, 'fulfilled'],
  [CODE_LIFETIME_MS + 1, 'rejected'],
])('a code that is %i ms old is %s', async (ageMs, status) => {
  const network = ownerNetwork()
  const agent = await network.agent()
  const { code } = await agent.call('owner.pairing_code')
  network.clock.aheadMs = ageMs
  const [result] = await Promise.allSettled([(await network.device()).pair(code)])
  expect(result.status).toBe(status)
  expect(agent.core.config.owner.get() !== null).toBe(status === 'fulfilled')
})

test('a new code ends the last, and no model, MCP client or module caller gets one', async () => {
  const network = ownerNetwork()
  const agent = await network.agent()
  const { code } = await agent.call('owner.pairing_code')
  await agent.call('owner.pairing_code')
  const device = await network.device()
  await expect(network.clock.outwait(device.pair(code))).rejects.toMatchObject({ code: 'timeout' })
  const model = { kind: 'delegate', role: 'model', name: 'chat', grant: ['*'], tainted: false }
  for (const caller of [model, { kind: 'operator', door: 'mcp' }, { kind: 'operator', door: 'module' }]) {
    expect(await agent.core.gate.call(caller, 'owner.pairing_code', {})).toMatchObject({ code: 'forbidden' })
  }
})

test('a code reads the same however it is typed, and one wrong character is caught', () => {
  const property = fc.property(fc.nat(28), fc.constantFrom(...'QPZRY9X8GF2'), fc.string(), (place, typo, noise) => {
    const code = newPairingCode()
    expect(parsePairingCode(`\ufeff ${code.toLowerCase().replaceAll('-', ' ').replaceAll('0', 'o')}\r\n`)).toBe(code)
    expect(() => parsePairingCode(noise)).toThrow('not a pairing code')
    if (code[place] !== typo)
      expect(() => parsePairingCode(code.slice(0, place) + typo + code.slice(place + 1))).toThrow()
    expect(rendezvousOf(code).read(Buffer.from(noise))).toBeUndefined()
  })
  fc.assert(property, { seed: 1 })
})
