import { createHash } from 'node:crypto'
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as pause } from 'node:timers/promises'
import Database from 'better-sqlite3-multiple-ciphers'
import { expect, test } from 'vitest'
import { decode } from '../../src/networks/embedded/chain/ledger.ts'
import { testMachine } from '../support/processes.ts'
import { ownerOn } from '../support/running.ts'
import { moduleAgent, plainAgent } from './victims.ts'
import { contentOf, insist, PER_TX_LIMIT, stepsOf } from './workload.ts'

const KILLS = Number(process.env.KILLS ?? 5)
const SEED = process.env.KILL_SEED ?? '1'
const FUNDS = 10 ** 12
const SETTLE = { timeout: 120_000, interval: 200 }

let draws = 0
const random = (below) => createHash('sha256').update(`${SEED}/${draws++}`).digest().readUInt32BE() % below

test(`${KILLS} kills from seed ${SEED} lose no money, no answered call and no file`, {
  timeout: 240_000 + KILLS * 20_000,
}, async () => {
  // Proofs and blocks take a while, so that kills land inside them too.
  const machine = testMachine({ AGENT_LOCAL_PROOF_MS: '30', AGENT_LOCAL_BLOCK_MS: '30' })
  const owner = await ownerOn(machine)
  const env = {
    ...{ AGENT_OWNER: owner.address, AGENT_FUND: `${FUNDS}`, AGENT_OFFER: 'agent.echo=5,storage.read=3' },
    ...{ AGENT_PER_TX_LIMIT: `${PER_TX_LIMIT}`, AGENT_PER_PERIOD_LIMIT: `${FUNDS}` },
  }
  // One home has a passphrase, so its wallet is in memory and a kill may find its archive behind.
  const locked = { ...env, AGENT_PASSPHRASE: 'a passphrase for the kill test' }
  const [plainEnv, moduleEnv] = random(2) === 0 ? [locked, env] : [env, locked]
  const agents = await Promise.all([plainAgent(machine, plainEnv), moduleAgent(machine, moduleEnv)])
  const { address: unknownFile } = await insist(agents[0], 'storage.upload', { data: 'x' })
  await insist(agents[0], 'storage.remove', { address: unknownFile })
  const record = { unknownFile, payments: [], tasks: [], messages: [], files: [] }

  const done = {}
  const killed = {}
  let killing = true
  let failure: unknown
  const lanes = agents.flatMap((agent, index) =>
    Object.entries(stepsOf(agent, agents[1 - index], owner, record)).map(async ([kind, step]) => {
      for (let number = index; killing; number += 2) {
        if ((await step(number)) !== false) done[kind] = (done[kind] ?? 0) + 1
        await pause(['messages', 'uploads'].includes(kind) ? 100 : 0)
      }
    }),
  )
  const worked = Promise.all(lanes).catch((error) => (failure = error))
  const progress = (isEnough) => expect.poll(() => failure !== undefined || isEnough(), SETTLE).toBe(true)

  await progress(() => Object.keys(done).length === 6)
  const targets = agents.flatMap(({ kills }) => Object.entries(kills))
  for (let count = 0; count < KILLS && !failure; count++) {
    // Waiting for a step of one kind keeps the slower kinds going. With no wait, the last victim is still recovering.
    const kind = Object.keys(done).sort()[random(8)]
    const before = done[kind]
    if (kind) await progress(() => done[kind] > before)
    await pause(random(500))
    const [name, kill] = targets[count < targets.length ? count : random(targets.length)]
    await kill()
    killed[name] = (killed[name] ?? 0) + 1
  }
  killing = false
  await worked
  if (failure) throw failure

  await checkMoney(machine, agents, record.payments)
  for (const agent of agents) {
    for (const { buyer, ...task } of record.tasks.filter(({ buyer }) => buyer === agent.name)) {
      await expect.poll(() => insist(agent, 'agent.task_status', { task_id: task.task_id }), SETTLE).toMatchObject(task)
    }
    await checkMessages(agent, record.messages)
    await checkFiles(agent, record.files)
  }
  if (process.env.KILLS) console.log({ killed, done, payments: record.payments.length })
})

/** Every page of a list. */
async function all(agent, skill, field, nextParams, first = {}) {
  const items = []
  for (let params = first; params; ) {
    const page = await insist(agent, skill, { limit: 1000, ...params })
    items.push(...page[field])
    params = nextParams(page)
  }
  return items
}

async function checkMoney(machine, agents, payments) {
  const amounts = (side, { name }) => payments.filter((one) => one[side] === name).map(({ amount }) => amount)
  const sum = (numbers) => numbers.reduce((total, number) => total + number, 0)
  const balances = {}
  for (const agent of agents) {
    const booked = async () => {
      const lines = await all(agent, 'wallet.history', 'transactions', ({ next }) => next && { before: next })
      const moved = (way) => lines.filter(({ direction, state }) => direction === way && state !== 'denied')
      const listed = (way) => moved(way).map(({ state, amount }) => (state === 'executed' ? Number(amount) : state))
      return { in: listed('in').sort(), out: listed('out').sort() }
    }
    const [income, spent] = [[FUNDS, ...amounts('to', agent)], amounts('from', agent)]
    await expect.poll(booked, SETTLE).toEqual({ in: income.sort(), out: spent.sort() })
    const balance = sum(income) - sum(spent)
    expect(await insist(agent, 'wallet.balance')).toMatchObject({ balance: `${balance}`, pending: '0' })
    balances[agent.name] = balance
  }

  // The chain's own word, read past both agents.
  const chain = new Database(join(machine.env.AGENT_LOCAL_DIR, 'chain.db'), { readonly: true })
  const states = chain.prepare('SELECT note FROM notes ORDER BY rowid').pluck().all().map(decode)
  const waiting = chain.prepare('SELECT * FROM mempool').all()
  chain.close()
  // A wallet spreads its notes over many keys. The one whose files are in the clear names its own.
  const [open, locked] = agents[0].hasPassphrase ? agents.toReversed() : agents
  const folder = join(open.home, 'wallet')
  const walletFiles = readdirSync(folder).map((name) => readFileSync(join(folder, name), 'utf8'))
  const held = {}
  for (const { npk, balance } of new Map(states.map((note) => [note.id, note])).values()) {
    const { name } = walletFiles.some((text) => text.includes(npk)) ? open : locked
    held[name] = (held[name] ?? 0) + Number(balance)
  }
  expect({ held, waiting }).toEqual({ held: balances, waiting: [] })
}

/** A message whose call was cut off may have arrived too, but in its place and only once. */
async function checkMessages(agent, sent) {
  const next = ({ more, messages }) => more && { after: messages.at(-1).position }
  const inbox = () => all(agent, 'messaging.inbox', 'messages', next, { after: 0 })
  const missing = async () => {
    const arrived = new Set((await inbox()).map(({ message_id }) => message_id))
    return sent.filter(({ to, message_id }) => to === agent.name && !arrived.has(message_id))
  }
  await expect.poll(missing, SETTLE).toEqual([])
  const numbers = (await inbox()).map(({ message }) => Number(message))
  expect(numbers).toEqual([...new Set(numbers)].sort((a, b) => a - b))
}

async function checkFiles(agent, stored) {
  const listed = await all(
    agent,
    'storage.list',
    'objects',
    ({ next_cursor }) => next_cursor && { cursor: next_cursor },
  )
  const addresses = new Set(listed.map(({ address }) => address))
  expect(stored.filter(({ holder, address }) => holder === agent.name && !addresses.has(address))).toEqual([])
  for (const { address, label } of listed) {
    expect((await insist(agent, 'storage.read', { address })).data === contentOf(label), label).toBe(true)
  }
}
