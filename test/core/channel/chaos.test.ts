import { createHash } from 'node:crypto'
import { expect, test, vi } from 'vitest'
import { MINUTE_MS } from '../../../src/base/async/clock.ts'
import { range, world } from './world.ts'

/** The ciphertexts made under each MLS or HPKE key, by any device. Lanes have longer keys, and random nonces. */
const keyUses = vi.hoisted(() => new Map<string, Set<string>>())

vi.mock('../../../src/core/channel/mls/primitives.ts', async (original) => {
  const real = await original()
  const encrypt = (key, nonce, associated, plaintext) => {
    const ciphertext = real.encrypt(key, nonce, associated, plaintext)
    const name = Buffer.from(key).toString('hex')
    if (key.length === 16) keyUses.set(name, (keyUses.get(name) ?? new Set()).add(ciphertext.toString('hex', 0, 32)))
    return ciphertext
  }
  return { ...real, encrypt }
})

const seeds = range(Number(process.env.CHANNEL_SEEDS ?? 4))

test.each(seeds)('kills, partitions, expiry, parcels and a restore keep every promise (seed %i)', async (seed) => {
  keyUses.clear()
  let draws = 0
  const pick = (count) => createHash('sha256').update(`${seed}/${draws++}`).digest().readUInt32BE() % count
  const rateLimit = seed % 4 === 3 ? { messages: 100, periodMs: 10 * MINUTE_MS } : undefined
  const faults = { loss: 0.2, repeat: 0.2, reorder: 0.2 }
  const { lasting, delivery, clock, until } = await world({ seed, faults, rateLimit })
  const sides = [await lasting('0'), await lasting('1'), await lasting('2')]
  const restore = { at: 20 + pick(30), run: undefined }
  const promised = []
  for (const step of range(70)) {
    const from = pick(3)
    const to = (from + 1 + pick(2)) % 3
    const options = [{}, {}, {}, { lingerMs: 100 }, { expiresAtMs: clock.now() + 2000 }][pick(5)]
    const note = { from, step, padding: pick(15) === 0 ? 'x'.repeat(step % 2 ? 70_000 : 140_000) : '' }
    sides[from].channel.send(sides[to].address, 'note', note, options)
    await sides[from].core.store.durable()
    // What the restored side sent or received around its backup is lost with its disk.
    if (!options.expiresAtMs && (step > restore.at + 5 || (from !== 0 && to !== 0))) promised.push({ to, step })
    for (const _ of range(pick(6))) await new Promise(setImmediate)
    if (step === restore.at) restore.run = sides[0].backup()
    if (step === restore.at + 5) {
      await sides[0].kill()
      sides[0] = await restore.run()
    } else if (pick(6) === 0) {
      const victim = pick(3)
      await sides[victim].kill()
      sides[victim] = await sides[victim].again()
    }
    const cut = String(pick(8))
    if (step % 5 === 0) delivery.blocks = (a, b) => a === cut || b === cut
    await clock.advance([0, 0, 200, 3000][pick(4)])
  }
  delivery.blocks = () => false
  const idle = () => sides.every((side) => side.rows('channel_outbox') + side.rows('channel_packets') === 0)
  await until(idle, { stepMs: MINUTE_MS, limitMs: 48 * 60 * MINUTE_MS })
  for (const [index, side] of sides.entries()) {
    const notes = side.notes()
    for (const from of range(3)) {
      const steps = notes.filter((note) => note.from === from).map(({ step }) => step)
      expect(steps).toEqual([...new Set(steps)].sort((a, b) => a - b))
    }
    expect(promised.filter(({ to, step }) => to === index && !notes.some((note) => note.step === step))).toEqual([])
  }
  expect(keyUses.size).toBeGreaterThan(20)
  expect([...keyUses.values()].filter((uses) => uses.size > 1)).toEqual([])
})
