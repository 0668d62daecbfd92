// Each feature through each interface, as a table of medians. `BENCH_ROWS` is a pattern for the names of the rows to run.
import assert from 'node:assert/strict'
import { randomBytes, randomUUID } from 'node:crypto'
import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { systemClock } from '../../src/base/async/clock.ts'
import { addressOf } from '../../src/base/values/address.ts'
import type { Json, JsonObject } from '../../src/base/values/json.ts'
import { LocalChain } from '../../src/networks/embedded/chain/chain.ts'
import { parseId } from '../../src/networks/logos/wallet/ids.ts'
import { Sequencer } from '../../src/networks/logos/wallet/sequencer.ts'
import { issueToken } from '../../test/support/token-issuer.ts'
import { DOOR_NAMES, type Doors, FUNDS, openDoors } from './doors.ts'
import { type Call, echo, Lab } from './lab.ts'
import { figure, inTurns, median, perSecond, timed, type Work } from './measure.ts'

const MIB = 1024 * 1024
const LARGE_TEXT = randomBytes(384 * 1024).toString('base64')
const MANY = 1000

const COPY_SKILL = `import { copyFileSync } from 'node:fs'
export default {
  name: 'file.copy',
  description: 'Gives back the file that it is sent.',
  input: { type: 'object' },
  takesFiles: true,
  givesFiles: true,
  run: (_, { files, outputFolder }) => copyFileSync(files[0].path, outputFolder + '/copy'),
}`

interface Feature {
  name: string
  rounds: number
  /** Runs once for each agent, before the row is timed. */
  prepare?(call: Call): Promise<unknown>
  use(call: Call): Promise<unknown>
  gateway?: Work
}

type Stage = { passphrase?: string; env?: NodeJS.ProcessEnv; features(lab: Lab, doors: Doors): Promise<Feature[]> }

const STAGES: Stage[] = [
  { features: async (lab, doors) => [...(await basics(lab, doors)), ...vault(doors), ...(await trade(lab, doors))] },
  { passphrase: 'a passphrase for the benchmark', features: withPassphrase },
  { env: { AGENT_LOCAL_LEZ_DIALECT: '0.4' }, features: tokens },
]

export const INTERFACE_HEADINGS = ['Median, ms', ...DOOR_NAMES, 'Gateway']

export async function* interfaces(): AsyncGenerator<string[]> {
  const wanted = new RegExp(process.env.BENCH_ROWS ?? '', 'i')
  for (const { passphrase, env = {}, features } of STAGES) {
    Object.assign(process.env, env)
    const lab = new Lab()
    try {
      const doors = await openDoors(lab, passphrase)
      for (const feature of await features(lab, doors)) if (wanted.test(feature.name)) yield await rowOf(feature, doors)
    } finally {
      await lab.close()
      for (const name of Object.keys(env)) delete process.env[name]
    }
  }
}

async function rowOf({ name, rounds, prepare, use, gateway }: Feature, { calls, agents }: Doors): Promise<string[]> {
  for (const call of agents) await prepare?.(call)
  const measures = Object.fromEntries(DOOR_NAMES.map((door) => [door, timed(() => use(calls[door]))]))
  const times = await inTurns<string>({ rounds }, { ...measures, ...(gateway && { Gateway: timed(gateway) }) })
  return [name, ...INTERFACE_HEADINGS.slice(1).map((door) => (times[door] ? figure(median(times[door])) : ''))]
}

async function basics(lab: Lab, { files, throughGateway }: Doors): Promise<Feature[]> {
  const skills = join(lab.dir, 'skills')
  mkdirSync(skills)
  writeFileSync(join(skills, 'copy.mjs'), COPY_SKILL)
  const { address } = await lab.up('free', ['--offer', 'agent.echo=0'])
  const copier = await lab.up('copier', ['--skills-dir', skills, '--offer', 'file.copy=0'])
  const hire = await throughGateway(address)
  const withFile = (bytes: number) => {
    const path = fileOf(files, bytes)
    return async (call: Call): Promise<void> => {
      const output = randomUUID()
      await call('agent.task', { agent_address: copier.address, skill: 'file.copy', files: [path], output })
      assert.equal(statSync(join(files, output, 'copy')).size, bytes)
      rmSync(join(files, output), { recursive: true })
    }
  }
  return [
    { name: '`meta.status`', rounds: 40, use: (call) => call('meta.status') },
    {
      name: 'Queue a message',
      rounds: 20,
      use: (call) => call('messaging.send', { recipient: address, message: 'hi' }),
    },
    { name: 'A free task', rounds: 20, use: (call) => echo(call, address), gateway: hire },
    {
      name: 'A free task, 512 KiB each way',
      rounds: 5,
      use: (call) => echo(call, address, LARGE_TEXT),
      gateway: () => hire(LARGE_TEXT),
    },
    { name: 'A task with a file of 1 KiB each way', rounds: 10, use: withFile(1024) },
    { name: 'A task with a file of 16 MiB each way', rounds: 5, use: withFile(16 * MIB) },
  ]
}

function vault({ files }: Doors): Feature[] {
  const [few, many] = [folderOf(files, 10), folderOf(files, MANY)]
  const folderTrip = (path: string) => async (call: Call) => {
    const copy = randomUUID()
    await roundTrip({ path }, { path: copy })(call)
    assert.equal(readdirSync(join(files, copy)).length, readdirSync(join(files, path)).length)
  }
  const searchIn = (path: string, name: string): Feature => ({
    name,
    rounds: 10,
    prepare: (call) => call('storage.upload', { path }),
    use: async (call) => listIn(await call('storage.search', { text: `${path}-7.` }), 'matches', 1),
  })
  return [
    { name: 'Upload, download and remove 5 bytes', rounds: 15, use: roundTrip({ data: 'hello' }, {}) },
    {
      name: 'Upload, download and remove 64 MiB',
      rounds: 5,
      use: roundTrip({ path: fileOf(files, 64 * MIB) }, { path: 'large-again' }),
    },
    { name: 'Upload, download and remove a folder of 10 files', rounds: 5, use: folderTrip(few) },
    { name: 'Upload, download and remove a folder of 1,000 files', rounds: 5, use: folderTrip(many) },
    searchIn(few, 'Search the names of 10 stored files'),
    searchIn(many, 'Search the names of 1,000 stored files'),
    {
      name: 'Search inside 20 stored texts',
      rounds: 10,
      prepare: (call) =>
        times(20, (index) => call('storage.upload', { label: 'note', data: `The word${index} here.` })),
      use: async (call) => listIn(await call('memory.search_files', { query: 'word7' }), 'files', 1),
    },
  ]
}

async function trade(lab: Lab, { throughGateway }: Doors): Promise<Feature[]> {
  const { address } = await lab.up('dear', ['--offer', 'agent.echo=1'])
  const hire = await throughGateway(address)
  const openTab = (call: Call): Promise<JsonObject> => call('tab.open', { agent_address: address, amount: 2 * MANY })
  const lists = (limit: number, prepare?: Feature['prepare']): Feature[] => [
    {
      name: `History, ${figure(limit)} lines and totals`,
      rounds: 10,
      prepare,
      use: async (call) => listIn(await call('wallet.history', { limit, totals: true }), 'transactions', limit),
    },
    {
      name: `Accounts, ${figure(limit)} purchases and totals`,
      rounds: 10,
      use: async (call) => listIn(await call('agent.accounts', { role: 'hired', limit }), 'tasks', limit),
    },
  ]
  const addContact = (call: Call, name: string): Promise<JsonObject> =>
    call('contacts.add', { name, address: addressOf(randomBytes(32)) })
  return [
    { name: 'Pay, on the simulated chain', rounds: 10, use: (call) => pay(call, 'wallet.send', address, 1) },
    { name: 'A paid task', rounds: 10, use: (call) => echo(call, address), gateway: hire },
    {
      name: 'Open and close a tab',
      rounds: 5,
      async use(call) {
        await openTab(call)
        assert.equal((await call('tab.close', { agent_address: address })).state, 'closed')
      },
    },
    { name: 'A task on a tab', rounds: 20, prepare: openTab, use: (call) => echo(call, address), gateway: hire },
    ...lists(10),
    ...lists(MANY, (call) => perSecond(MANY, 16, () => echo(call, address))),
    {
      name: 'Add and remove a contact',
      rounds: 10,
      async use(call) {
        const name = `guest ${randomBytes(6).toString('hex')}`
        await addContact(call, name)
        assert.equal((await call('contacts.remove', { name })).status, 'removed')
      },
    },
    {
      name: 'List 500 contacts',
      rounds: 10,
      prepare: (call) => times(500, (index) => addContact(call, `friend ${index}`)),
      use: async (call) => listIn(await call('contacts.list'), 'contacts', 500),
    },
  ]
}

async function withPassphrase(lab: Lab, { throughGateway }: Doors): Promise<Feature[]> {
  const { address } = await lab.up('dear', ['--offer', 'agent.echo=1'])
  const gateway = await throughGateway(address)
  return [
    { name: 'A paid task, from a home with a passphrase', rounds: 10, use: (call) => echo(call, address), gateway },
  ]
}

async function tokens(lab: Lab): Promise<Feature[]> {
  const chain = new LocalChain({ dir: lab.localDir, clock: systemClock, release: '0.4' })
  lab.atEnd(() => chain.close())
  const issuer = await issueToken(new Sequencer(chain.sequencer), () => sleep(100))
  const payee = await lab.up('payee')
  const holdingOf = async (call: Call): Promise<JsonObject> =>
    listIn(await call('token.balance'), 'balances', 1)[0] as JsonObject
  const listToken = (call: Call): Promise<unknown> =>
    call('meta.configure', { key: 'lez_tokens', value: issuer.listing })
  const prepare = async (call: Call): Promise<void> => {
    await listToken(call)
    await call('meta.configure', { key: 'asset_limits', value: { ACORN: { per_tx: FUNDS } } })
    await issuer.pay({ holding: parseId(String((await holdingOf(call)).holding)) }, BigInt(FUNDS))
  }
  await listToken(payee.call)
  return [
    { name: "A token's balance", rounds: 10, prepare, use: holdingOf },
    { name: 'Pay in a token', rounds: 5, use: (call) => pay(call, 'token.send', payee.address, '1 ACORN') },
  ]
}

function roundTrip(source: JsonObject, target: JsonObject): Feature['use'] {
  return async (call) => {
    const { address } = await call('storage.upload', { label: 'bench', ...source })
    await call('storage.download', { address, ...target })
    await call('storage.remove', { address })
  }
}

async function pay(call: Call, skill: string, recipient: string, amount: Json): Promise<void> {
  assert.equal((await call(skill, { recipient, amount })).status, 'executed')
}

function listIn(result: JsonObject, field: string, length: number): Json[] {
  const list = result[field]
  assert.ok(Array.isArray(list) && list.length === length, `Expected ${length} ${field} beside ${Object.keys(result)}.`)
  return list
}

async function times(count: number, work: (index: number) => Promise<unknown>): Promise<void> {
  let index = 0
  await perSecond(count, 8, () => work(index++))
}

/** Gives its name in the files folder. */
function fileOf(files: string, bytes: number): string {
  writeFileSync(join(files, `file-${bytes}`), randomBytes(bytes))
  return `file-${bytes}`
}

function folderOf(files: string, count: number): string {
  const name = `folder-${count}`
  mkdirSync(join(files, name))
  for (let index = 0; index < count; index++) {
    writeFileSync(join(files, name, `${name}-${index}.txt`), randomBytes(2048).toString('hex'))
  }
  return name
}
