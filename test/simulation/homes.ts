import * as z from 'zod'
import { MINUTE_MS } from '../../src/base/async/clock.ts'
import { forgetMarker } from '../../src/base/store/copy-marker.ts'
import { homeFiles } from '../../src/base/store/home.ts'
import { Store } from '../../src/base/store/store.ts'
import { actorProfileOf } from './actors.ts'
import { freezeDatabases, useDatabases } from './databases.ts'
import { readFolder, writeFolder } from './folders.ts'
import type { Machine } from './machine.ts'
import { tradesOf } from './trades.ts'
import { World } from './world.ts'

/** Each is a note of its own, so that some payments need notes joined first. */
export const NOTES = [20, 30, 45, 55, 150]
export const LIMITS = { per_tx_limit: 40, per_period_limit: 70 }
export const PERIOD_MS = MINUTE_MS

export function settingsOf(agent: Machine, owner: Machine) {
  const offers = Object.fromEntries(tradesOf(agent.name).map(({ skill, price }) => [skill, price]))
  const times = { period_seconds: PERIOD_MS / 1000, approval_seconds: 90, task_seconds: 120 }
  return { owner: owner.address, offers, ...LIMITS, ...times }
}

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
  writeFolder(dir, entries)
  return facts
}

async function prepare(name: string, dir: string, { release, acquainted }) {
  useDatabases(name)
  writeFolder(dir, [])
  const world = new World(name, dir, { release })
  const group = await world.timeline
    .run(settleIn(world, acquainted))
    .catch((error) => world.violate('health', error.stack))
  world.close()
  freezeDatabases()
  if (world.violations.length > 0)
    throw new Error(`The homes could not be made: ${world.timeline.trace.slice(-10).join('\n')}`)
  const entries = readFolder(dir)
  return { entries, facts: { release, group, startMs: world.timeline.elapsedMs(), profiles: world.profiles } }
}

/** Starts a new agent, and funds it. */
export async function setUpAgent({ owner, profiles, hasActors }: World, agent: Machine) {
  agent.firstStart = { settings: settingsOf(agent, owner) }
  await agent.start()
  for (const amount of NOTES) await agent.ask('wallet.fund', { amount })
  profiles[agent.name] = hasActors
    ? await actorProfileOf(agent)
    : agent.process.core.store.cell('wallet.profile', z.any()).get()
}

/** Returns the id of the group that acquainted homes share. */
async function settleIn(world: World, acquainted: boolean) {
  const { owner, agents, machines, timeline } = world
  await owner.start()
  for (const agent of agents) await setUpAgent(world, agent)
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
