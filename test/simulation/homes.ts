import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import * as z from 'zod'
import { MINUTE_MS } from '../../src/base/async/clock.ts'
import { forgetMarker } from '../../src/base/store/copy-marker.ts'
import { homeFiles } from '../../src/base/store/home.ts'
import { Store } from '../../src/base/store/store.ts'
import { freezeDatabases, useDatabases } from './databases.ts'
import { tradesOf } from './trades.ts'
import { World } from './world.ts'

/** Each is a note of its own, so that some payments need notes joined first. */
export const NOTES = [20, 30, 45, 55, 150]
export const LIMITS = { per_tx_limit: 40, per_period_limit: 70 }
export const PERIOD_MS = MINUTE_MS

const prepared = new Map()

/**
 * Fills `dir` with funded homes and their chain, and says what a world needs to go on from there. Making them costs
 * more than a run does, so each kind is made once, always alike.
 */
export async function copyHomes(dir: string, kind: { release: string; acquainted: boolean }) {
  const name = JSON.stringify(kind)
  if (!prepared.has(name)) prepared.set(name, await prepare(name, dir, kind))
  const { entries, facts } = prepared.get(name)
  useDatabases(name)
  empty(dir)
  for (const { path, content } of entries) {
    if (content) writeFileSync(path, content, { mode: 0o600 })
    else mkdirSync(path, { mode: 0o700 })
  }
  return facts
}

async function prepare(name: string, dir: string, { release, acquainted }) {
  useDatabases(name)
  empty(dir)
  const world = new World(name, dir, { release })
  const group = await world.timeline.run(settleIn(world, acquainted))
  world.close()
  freezeDatabases()
  if (world.violations.length > 0) throw new Error(`The homes could not be made: ${world.violations[0].detail}`)
  const entries = readdirSync(dir, { recursive: true, withFileTypes: true }).map((entry) => {
    const path = join(entry.parentPath, entry.name)
    return { path, content: entry.isFile() ? readFileSync(path) : undefined }
  })
  return { entries, facts: { release, group, startMs: world.timeline.elapsedMs(), profiles: world.profiles } }
}

/** Returns the id of the group that acquainted homes share. */
async function settleIn({ owner, agents, machines, profiles, timeline }: World, acquainted: boolean) {
  await owner.start()
  for (const agent of agents) {
    const offers = Object.fromEntries(tradesOf(agent.name).map(({ skill, price }) => [skill, price]))
    const times = { period_seconds: PERIOD_MS / 1000, approval_seconds: 90, task_seconds: 120 }
    await agent.start({ settings: { owner: owner.address, offers, ...LIMITS, ...times } })
    for (const amount of NOTES) await agent.ask('wallet.fund', { amount })
    profiles[agent.name] = agent.process.core.store.cell('wallet.profile', z.any()).get()
  }
  let group: string | undefined
  if (acquainted) {
    for (const { address } of agents) await owner.ask('device.pending', { agent: address })
    const members = [owner.address, agents[1].address]
    group = (await agents[0].ask('messaging.create_group', { members })).group_id
    await timeline.sleep(5000)
    for (const member of [owner, agents[1]]) await member.ask('messaging.join', { group_id: group })
    for (const agent of agents) await agent.ask('agent.discover')
  }
  await timeline.sleep(10_000)
  for (const machine of machines) await machine.process.stop()
  // Each run gets copies of these homes, which stand for homes that have stayed in place.
  for (const { home } of machines) {
    const store = new Store(homeFiles(home).database, timeline)
    forgetMarker(store)
    store.close()
  }
  return group
}

function empty(dir: string) {
  rmSync(dir, { recursive: true, force: true })
  mkdirSync(dir)
}
