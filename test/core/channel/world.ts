import { cpSync } from 'node:fs'
import { join } from 'node:path'
import * as z from 'zod'
import { restoredCell } from '../../../src/base/store/restored.ts'
import { Store } from '../../../src/base/store/store.ts'
import { startCore, stopCore } from '../../../src/core/gate/core.ts'
import { newIdentity, tempDir, testCore } from '../../support/core.ts'
import { memoryParcels, testChannel, testDelivery } from '../../support/messaging.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

/** Devices with a real channel on one network. Each records its `note` frames in its database and answers `ask`. */
export async function world({ clock = new VirtualClock(), wire = (_core, _channel) => ({}), ...options } = {}) {
  const delivery = testDelivery({ clock, ...options })
  const parcels = memoryParcels()
  const captured = await delivery.capture()

  async function device(
    name,
    { identity = newIdentity(), home = undefined, prepare = (_core) => {}, hasOneHome = false } = {},
  ) {
    const core = testCore({ clock, identity, home, store: home ? undefined : new Store(':memory:', clock) })
    prepare(core)
    const channel = testChannel(core, delivery, { name, parcels, hasOneHome })
    core.store.migrate('test', ['CREATE TABLE notes (body TEXT)'])
    channel.handle('note', z.unknown(), ({ body }) =>
      core.store.run('INSERT INTO notes VALUES (?)', JSON.stringify(body)),
    )
    channel.handle('ask', z.unknown(), ({ from, body }) => channel.send(from, 'note', body))
    const settled = []
    channel.settled.on((event) => settled.push(event))
    const extra = wire(core, channel)
    await startCore(core)
    return {
      core,
      channel,
      settled,
      identity,
      address: identity.address,
      ...extra,
      notes: () =>
        core.store.rows(z.any(), 'SELECT body FROM notes ORDER BY rowid').map(({ body }) => JSON.parse(body)),
      rows: (table) => core.store.count(`SELECT count(*) FROM ${table}`),
      stop: () => stopCore(core),
      kill() {
        core.store.abandon()
        return core.background.stop()
      },
      again: () => device(name, { identity, home, prepare }),
      /** Returns a function that starts a new home from the state of this moment. */
      backup() {
        const saved = join(tempDir(), 'agent.db')
        core.store.snapshot(saved)
        return ({ marked = true } = {}) => {
          const copy = tempDir()
          cpSync(saved, join(copy, 'agent.db'))
          const mark = (restored) =>
            marked && restoredCell(restored.store).set({ id: copy, atMs: clock.now(), from: 'backup' })
          return device(name, { identity, home: copy, prepare: mark })
        }
      },
    }
  }

  /** A device that can be stopped and started again. */
  const lasting = (name, more = {}) => device(name, { home: tempDir(), ...more })

  /** Lets time pass until `done`, and returns how much did. */
  async function until(done, { stepMs = 250, limitMs = 3_600_000 } = {}) {
    const startMs = clock.elapsedMs()
    await settle()
    while (!(await done())) {
      if (clock.elapsedMs() - startMs > limitMs) throw new Error(`Still not so: ${done}`)
      await clock.advance(stepMs)
    }
    return clock.elapsedMs() - startMs
  }

  /** Runs all that needs no timer. */
  async function settle() {
    for (let round = 0; round < 6; round++) await clock.advance(0)
  }

  async function acquaint(a, b) {
    const before = a.settled.length
    a.channel.send(b.address, 'unheeded', null)
    await until(() => a.settled.length > before)
  }

  return { clock, delivery, parcels, captured, device, lasting, until, settle, acquaint }
}

export const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index)
