import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { openHome } from '../../src/agent/home.ts'
import { HOUR_MS } from '../../src/base/async/clock.ts'
import { addressOf } from '../../src/base/values/address.ts'
import type { JsonObject } from '../../src/base/values/json.ts'
import { type Core, stopCore } from '../../src/core/gate/core.ts'
import { Directory } from '../../src/features/tasks/discovery/directory.ts'
import { verifyCard } from '../../src/features/tasks/protocol/card.ts'
import { Catalogue } from '../../src/features/vault/catalogue.ts'
import { type AgentProcess, echo, Lab } from './lab.ts'
import { inTurns, median, type Row, ratioRow, timed, type Work } from './measure.ts'

const TARGET = { atMost: 1.5 }

/** Each agent is a process with a relay of its own, and offers a skill, so it announces itself. */
export async function manyAgents(): Promise<Row[]> {
  // Each turn has a new network, so that the larger one's idle agents never slow the smaller.
  const taskMsAmong = (agents: number) => async (): Promise<number> => {
    const lab = new Lab()
    try {
      const buyer = await lab.agent('buyer')
      const sellers: AgentProcess[] = []
      while (sellers.length < agents - 1)
        sellers.push(await lab.up(`seller-${sellers.length}`, ['--offer', 'agent.echo=0']))
      await sleep(15_000)
      // As many sellers are hired at either size, spread over the whole network.
      let turn = 0
      const next = (): string => String(sellers[Math.floor(((turn++ % 9) * sellers.length) / 9)]?.address)
      const { task } = await inTurns({ rounds: 900, warmUp: 1800 }, { task: timed(() => echo(buyer.call, next())) })
      return median(task)
    } finally {
      await lab.close()
    }
  }
  const { few, many } = await inTurns({ rounds: 5, warmUp: 0 }, { few: taskMsAmong(10), many: taskMsAmong(100) })
  return [
    ratioRow({ work: 'One task among 100 agents', ours: many, against: 'among 10', baseline: few, target: TARGET }),
  ]
}

/** The rows are written straight into a stopped agent's database, through the product's own tables. */
async function filled(lab: Lab, name: string, fill: (core: Core) => void): Promise<AgentProcess> {
  const { core } = await openHome({ home: join(lab.dir, name), role: 'agent', connection: { localDir: lab.localDir } })
  fill(core)
  await stopCore(core)
  return lab.up(name)
}

async function compare(work: string, size: number, small: Work, large: Work): Promise<Row> {
  const times = await inTurns({ rounds: 200 }, { small: timed(small), large: timed(large) })
  return ratioRow({
    work: `${work} ${size.toLocaleString('en')}`,
    ours: times.large,
    against: `with ${(size / 10).toLocaleString('en')}`,
    baseline: times.small,
    target: TARGET,
  })
}

export async function manyCards(lab: Lab): Promise<Row[]> {
  const seller = await lab.up('seller', ['--offer', 'agent.echo=0'])
  const { card, profile } = await verifyCard(await seller.call('agent.card'), Date.now())
  const knowing = (cards: number): Promise<AgentProcess> =>
    filled(lab, `knows-${cards}`, (core) => {
      const directory = new Directory(core)
      const sighting = { atMs: Date.now(), onlineUntilMs: Date.now() + HOUR_MS, topic: 'other' }
      for (let index = 0; index < cards; index++) {
        const skills = profile.skills.map((offer) => ({ ...offer, id: `skill.${index % 10}`, price: `${index}` }))
        directory.remember({ card, profile: { ...profile, address: addressOf(randomBytes(32)), skills } }, sighting)
      }
    })
  const [small, large] = [await knowing(1000), await knowing(10_000)]
  const search = (agent: AgentProcess) => async (): Promise<void> => {
    const { agents } = await agent.call('agent.discover', { skill: 'skill.7', limit: 20, wait_seconds: 0 })
    assert.equal((agents as JsonObject[]).length, 20)
  }
  const hire = (agent: AgentProcess) => () => echo(agent.call, seller.address)
  return [
    await compare('A search of known cards,', 10_000, search(small), search(large)),
    await compare('One task, with known cards:', 10_000, hire(small), hire(large)),
  ]
}

export async function manyFiles(lab: Lab): Promise<Row[]> {
  const holding = (entries: number): Promise<AgentProcess> =>
    filled(lab, `holds-${entries}`, ({ store }) => {
      const catalogue = new Catalogue(store)
      for (let index = 0; index < entries; index++) {
        const name = randomBytes(26).toString('hex')
        const times = { stored_at: Date.now(), renew_at: Date.now() + HOUR_MS }
        catalogue.add({
          kind: 'own',
          address: name,
          cid: name,
          party: '',
          name,
          label: `file ${index}`,
          size: 1,
          key: randomBytes(16),
          ...times,
        })
      }
    })
  const [small, large] = [await holding(10_000), await holding(100_000)]
  const use = (agent: AgentProcess) => async (): Promise<void> => {
    const { address } = await agent.call('storage.upload', { label: 'note', data: 'hello' })
    assert.equal((await agent.call('storage.download', { address })).data, 'hello')
    await agent.call('storage.list')
  }
  return [await compare('Upload, download and list, with vault entries:', 100_000, use(small), use(large))]
}
